#include <inttypes.h>
#include <math.h>

#include "cli/command.h"
#include "cli/explain/explain_output.h"
#include "cli/output/notices.h"
#include "text/text.h"
#include "text/units.h"

enum {
    MOST_CAUSES = 5,
    MOST_VALUES = 3,
    INDENT = 2,
    FEW_SLOW = 3,
    /* A replay of more events than this hides the calls under such a part of the instance. */
    REPLAY_DETAIL = 100,
};

/* Shares of the extra time. */
#define NOTABLE_REST 0.05
#define LEAST_SHOWN 0.01

struct page {
    const struct nsp_view *view;
    const struct nsp_terminal *terminal;
    const struct nsp_explanation *explanation;
    const char *noun; /* For an instance. */
};

#define SAY(page, ...) nsp_terminal_say((page)->terminal, NSP_STYLE_PLAIN, __VA_ARGS__)
#define TIME(ns) nsp_format_time((double)(ns)).text
#define COUNT(count) nsp_format_count(count).text

char *nsp_explain_replay_command(const struct nsp_view *view,
                                 const struct nsp_explanation *explanation,
                                 const struct nsp_cause *cause)
{
    const struct nsp_worst_case *instance = cause ? &cause->worst : &explanation->slowest;
    const struct nsp_stretch *stretch = &instance->stretch;
    const struct nsp_thread_row *threads = view->trace->whole->threads.items;
    char *command = nsp_strdup("nanospan replay");
    if (strcmp(view->path, NSP_DEFAULT_TRACE) != 0) {
        NSP_AUTO_FREE char *path = nsp_shell_quote(view->path);
        nsp_text_append(&command, " ", "%s", path);
    }
    if (view->trace->whole->threads.count > 1)
        nsp_text_append(&command, " ", "--thread %" PRIu32, threads[stretch->thread].tid);
    if (instance->last_thread != stretch->thread)
        nsp_text_append(&command, " ", "--thread %" PRIu32, threads[instance->last_thread].tid);
    if (cause && cause->lock.knowledge == NSP_LOCK_HOLDER)
        nsp_text_append(&command, " ", "--thread %" PRIu32, threads[cause->lock.thread].tid);
    nsp_text_append(&command, " ", "--from %" PRIu64 "ns --to %" PRIu64 "ns", stretch->start_ns,
                    stretch->end_ns + 1);
    /* That would hide the extra calls of a loop, or the probes of a segment. */
    bool wants_all =
        cause && (cause->place.function == NSP_NO_FUNCTION ||
                  (cause->kind == NSP_CAUSE_MORE_OFTEN && cause->measure > REPLAY_DETAIL));
    if (instance->events > REPLAY_DETAIL && !wants_all)
        nsp_text_append(&command, " ", "-t %" PRIu64 "ns", instance->duration_ns / REPLAY_DETAIL);
    return command;
}

/* A paragraph under a cause's heading. */
NSP_PRINTF(2, 3) static void detail(const struct page *page, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *text = nsp_vformat(format, args);
    va_end(args);
    SAY(page, "%*s%s", INDENT, "", text);
}

static void print_replay(const struct page *page, const struct nsp_cause *cause)
{
    NSP_AUTO_FREE char *command = nsp_explain_replay_command(page->view, page->explanation, cause);
    nsp_terminal_line(page->terminal, NSP_STYLE_ACCENT, "%*s%s", 2 * INDENT, "", command);
}

static const char *function_name(const struct page *page, uint32_t function)
{
    return nsp_trace_name(page->view->trace, function);
}

/* A mean count, as an adverb. */
static struct nsp_text times_of(double count)
{
    struct nsp_text text = {"never"};
    uint64_t whole = (uint64_t)fmin(round(count), 0x1p62);
    if (count > 0 && count < 0.05)
        strcpy(text.text, "hardly ever");
    else if (count < 10 && fabs(count - (double)whole) >= 0.05)
        snprintf(text.text, sizeof text.text, "%.1f times", count);
    else if (whole == 1)
        strcpy(text.text, "once");
    else if (whole)
        snprintf(text.text, sizeof text.text, "%.25s times", COUNT(whole));
    return text;
}

static char *headline(const struct page *page, const struct nsp_cause *cause)
{
    bool is_segment = cause->place.function == NSP_NO_FUNCTION;
    const char *the = is_segment ? "the segment " : "", *name = cause->name;
    switch (cause->kind) {
    case NSP_CAUSE_LONGER:
        if (is_segment)
            return nsp_format("The segment %s took longer", name);
        return nsp_format("%s took longer in its own code", name);
    case NSP_CAUSE_MORE_OFTEN:
        if (cause->usual_measure < NSP_RARE_CALLS)
            return nsp_format("They ran %s%s, which typical %ss do not", the, name, page->noun);
        return nsp_format("They ran %s%s more often", the, name);
    case NSP_CAUSE_PAGE_FAULTS:
        return nsp_format("They took page faults in %s%s", the, name);
    case NSP_CAUSE_BLOCKED:
        return nsp_format("They were blocked in %s%s", the, name);
    case NSP_CAUSE_SUSPENDED:
        return nsp_format("They waited while suspended, in %s", name);
    case NSP_CAUSE_PREEMPTED:
        return nsp_strdup("They were preempted, while other threads had the CPU");
    default:
        return cause->worst.place ? nsp_format("They were moved to another CPU in %s%s", the, name)
                                  : nsp_strdup("They were moved to another CPU");
    }
}

static char *figures(const struct page *page, const struct nsp_cause *cause)
{
    static const char *const verbs[NSP_CAUSE_KINDS] = {
        [NSP_CAUSE_LONGER] = "it ran for",        [NSP_CAUSE_MORE_OFTEN] = "it ran",
        [NSP_CAUSE_PAGE_FAULTS] = "it faulted",   [NSP_CAUSE_BLOCKED] = "the wait was",
        [NSP_CAUSE_SUSPENDED] = "the wait was",   [NSP_CAUSE_PREEMPTED] = "the wait for a CPU was",
        [NSP_CAUSE_MIGRATED] = "the thread moved"};
    const char *verb = verbs[cause->kind];
    if (nsp_cause_is_counted(cause->kind))
        return nsp_format("%s %s (typically %s), which added %s", verb,
                          times_of(cause->measure).text, times_of(cause->usual_measure).text,
                          TIME(cause->their_extra_ns));
    if (page->explanation->thinned && cause->usual_measure <= 0)
        return nsp_format("%s %s", verb, TIME(cause->measure));
    const char *scale = !cause->is_scaled                          ? ""
                        : cause->place.function == NSP_NO_FUNCTION ? " for as many passes"
                                                                   : " for as many calls";
    return nsp_format("%s %s (typically %s%s)", verb, TIME(cause->measure),
                      TIME(cause->usual_measure), scale);
}

static char *describe_value(const struct page *page, const struct nsp_telltale *telltale)
{
    static const char *const relations[] = {
        [NSP_EQUALS] = "", [NSP_AT_LEAST] = "at least ", [NSP_AT_MOST] = "at most "};
    return nsp_format("%s of %s was %s%s in %s of the slow %ss, and in %s of the others",
                      telltale->parameter ? telltale->parameter : "the result",
                      function_name(page, telltale->function), relations[telltale->relation],
                      telltale->datum.text, nsp_format_share(telltale->slow_share, 1).text,
                      page->noun, nsp_format_share(telltale->other_share, 1).text);
}

static void print_holder(const struct page *page, const struct nsp_lock *lock)
{
    const struct nsp_thread_row *thread = &page->view->trace->whole->threads.items[lock->thread];
    NSP_AUTO_FREE char *text =
        nsp_format("In the worst case, thread %" PRIu32 " (%s) held the lock at %#" PRIx64
                   " for %s of the wait",
                   thread->tid, thread->name, lock->address, TIME(lock->held_ns));
    if (lock->releaser != NSP_NO_FUNCTION)
        nsp_text_append(&text, ", ", "in %s", function_name(page, lock->releaser));
    if (lock->busy_function != NSP_NO_FUNCTION)
        nsp_text_append(&text, ", ", "and spent %s of that in %s", TIME(lock->busy_ns),
                        function_name(page, lock->busy_function));
    detail(page, "%s.", text);
}

static bool is_in_library(const struct page *page, uint32_t function)
{
    const struct nsp_trace *trace = page->view->trace;
    return function != NSP_NO_FUNCTION &&
           strstr(nsp_trace_module_name(trace,
                                        trace->whole->catalog->functions.items[function].module),
                  ".so");
}

/* Whether it is a wait that could be traced further down. */
static bool lacks_call(const struct page *page, const struct nsp_cause *cause)
{
    return cause->kind == NSP_CAUSE_BLOCKED && !cause->lock.knowledge &&
           !is_in_library(page, cause->place.function);
}

static void print_wait(const struct page *page, const struct nsp_cause *cause)
{
    const struct nsp_lock *lock = &cause->lock;
    if (lock->knowledge == NSP_LOCK_HOLDER)
        print_holder(page, lock);
    else if (lock->knowledge == NSP_LOCK_NO_HOLDER)
        detail(page,
               "The lock is at %#" PRIx64 ". To see who held it, record the arguments of the "
               "call that releases it too.",
               lock->address);
    else if (lock->knowledge == NSP_LOCK_NO_ADDRESS)
        detail(page, "To see who held the lock: nanospan record --libcalls --args '*lock' ...");
    bool is_told = false;
    for (const struct nsp_cause *above = page->explanation->causes.items; above < cause; above++)
        is_told |= lacks_call(page, above);
    if (lacks_call(page, cause) && !is_told)
        detail(page, "To see in which lock or system call: nanospan record --libcalls ...");
}

static void print_faults(const struct page *page)
{
    const struct nsp_trace_counter *faults = nsp_catalog_faults(page->view->trace->whole->catalog);
    detail(page, "The time is an estimate: a plain fault took %s here.", TIME(faults->fault_ns));
    if (faults->period > 1)
        detail(page,
               "One fault in %s was seen. To see all: nanospan record --counters page-faults ...",
               COUNT(faults->period));
}

static void print_cause(const struct page *page, size_t rank, const struct nsp_cause *cause)
{
    const struct nsp_explanation *explanation = page->explanation;
    NSP_AUTO_FREE char *title = headline(page, cause);
    nsp_terminal_blank_line(page->terminal);
    nsp_terminal_say(
        page->terminal, NSP_STYLE_BOLD, "%zu. %s: %s of the extra time.", rank, title,
        nsp_format_share(cause->extra_ns, explanation->slow_ns - explanation->typical_ns).text);
    NSP_AUTO_FREE char *amounts = figures(page, cause);
    if (cause->instances < explanation->slow)
        detail(page, "In %s of the %s slow %ss, %s.", COUNT(cause->instances),
               COUNT(explanation->slow), page->noun, amounts);
    else
        detail(page, "In %s slow %s, %s.", explanation->slow > 1 ? "every" : "the", page->noun,
               amounts);
    if (cause->may_be_overhead)
        detail(page, "The calls are so short that this time may be tracing overhead.");
    if (cause->callers)
        detail(page, "It was called from %s.", cause->callers);
    if (cause->place.kind == NSP_PLACE_LEAF)
        detail(page, "It was counted and not timed, so the time is what its caller gained.");
    if (cause->telltale) {
        NSP_AUTO_FREE char *value = describe_value(page, cause->telltale);
        detail(page, "A value goes with this: %s.", value);
    }
    if (cause->kind == NSP_CAUSE_BLOCKED)
        print_wait(page, cause);
    if (cause->kind == NSP_CAUSE_PAGE_FAULTS)
        print_faults(page);
    detail(page, "The worst such %s took %s:", page->noun, TIME(cause->worst.duration_ns));
    print_replay(page, cause);
}

static void print_other_values(const struct page *page, size_t causes_shown)
{
    const struct nsp_explanation *explanation = page->explanation;
    size_t shown = 0;
    NSP_EACH (telltale, &explanation->telltales) {
        bool told = false;
        for (size_t i = 0; i < causes_shown; i++)
            told |= explanation->causes.items[i].telltale == telltale;
        if (told || (shown == MOST_VALUES && !page->view->all))
            continue;
        if (!shown++) {
            nsp_terminal_blank_line(page->terminal);
            SAY(page, "Values that go with slowness:");
        }
        NSP_AUTO_FREE char *value = describe_value(page, telltale);
        detail(page, "%s.", value);
    }
}

static void print_slowest(const struct page *page)
{
    SAY(page, "The slowest %s took %s:", page->noun, TIME(page->explanation->slowest.duration_ns));
    print_replay(page, NULL);
}

static size_t causes_worth_showing(const struct nsp_explanation *explanation)
{
    double least_ns = LEAST_SHOWN * (explanation->slow_ns - explanation->typical_ns);
    size_t shown = NSP_MIN(explanation->causes.count, MOST_CAUSES);
    while (shown > 1 && explanation->causes.items[shown - 1].extra_ns < least_ns &&
           2 * explanation->causes.items[shown - 1].instances < explanation->slow)
        shown--;
    return shown;
}

static void print_causes(const struct page *page)
{
    const struct nsp_explanation *explanation = page->explanation;
    size_t count = explanation->causes.count;
    size_t shown = page->view->all ? count : causes_worth_showing(explanation);
    bool slowest_shown = false;
    for (size_t i = 0; i < shown; i++) {
        print_cause(page, i + 1, &explanation->causes.items[i]);
        slowest_shown |=
            NSP_LEAST_SLOWDOWN * (double)explanation->causes.items[i].worst.duration_ns >=
            (double)explanation->slowest.duration_ns;
    }
    print_other_values(page, shown);

    double extra_ns = explanation->slow_ns - explanation->typical_ns;
    bool has_rest = explanation->unexplained_ns >= NOTABLE_REST * extra_ns;
    if (shown < count || has_rest || !slowest_shown)
        nsp_terminal_blank_line(page->terminal);
    if (shown < count)
        SAY(page, "--all shows %s smaller cause%s.", COUNT(count - shown),
            nsp_plural(count - shown));
    if (!count)
        SAY(page, "No cause stands out. The extra time is spread thinly, or is no more than "
                  "interrupts, the host and tracing itself could add.");
    else if (has_rest)
        SAY(page, "The other %s is spread thinly, or could be noise.",
            nsp_format_share(explanation->unexplained_ns, extra_ns).text);
    if (!slowest_shown)
        print_slowest(page);
}

static void print_sample(const struct page *page)
{
    const struct nsp_explanation *explanation = page->explanation;
    NSP_AUTO_FREE char *parts =
        explanation->partly_read
            ? nsp_format(" Of those, %s %s read only in parts.", COUNT(explanation->partly_read),
                         explanation->partly_read == 1 ? "was" : "were")
            : NULL;
    nsp_terminal_say(
        page->terminal, NSP_STYLE_DIM,
        "The causes are estimated from a sample: %s of the slow %ss, and %s of %s typical ones.%s",
        COUNT(explanation->slow_read), page->noun, COUNT(explanation->typical_read),
        COUNT(explanation->typical), parts ? parts : "");
}

static void print_comparison(const struct page *page)
{
    const struct nsp_explanation *explanation = page->explanation;
    SAY(page, "%s: %s of %s %ss %s slow, above %s. %s %s, which is %s more than the typical %s.",
        explanation->subject.name, COUNT(explanation->slow), COUNT(explanation->instances),
        page->noun, explanation->slow == 1 ? "is" : "are", TIME(explanation->threshold_ns),
        explanation->slow == 1 ? "It took" : "On average they took", TIME(explanation->slow_ns),
        TIME(explanation->slow_ns - explanation->typical_ns), TIME(explanation->typical_ns));
    if (explanation->is_sampled)
        print_sample(page);
    if (explanation->slow < FEW_SLOW)
        SAY(page, "So few show what happened, but not that it is a pattern.");
}

static void print_verdict(const struct page *page, const struct nsp_question *question)
{
    const struct nsp_explanation *explanation = page->explanation;
    const char *name = explanation->subject.name;
    switch (explanation->verdict) {
    case NSP_TOO_FEW:
        SAY(page, "%s has %s whole %s%s here, too few to tell slow from typical: that takes %d.",
            name, COUNT(explanation->instances), page->noun, nsp_plural(explanation->instances),
            NSP_FEWEST_INSTANCES);
        break;
    case NSP_TOO_FEW_OTHERS:
        SAY(page,
            "%s: %s of %s %ss are above %s, which leaves too few to compare them with. The "
            "median is %s; raise --above.",
            name, COUNT(explanation->slow), COUNT(explanation->instances), page->noun,
            TIME(explanation->threshold_ns), TIME(explanation->median_ns));
        break;
    case NSP_NONE_SLOW:
        SAY(page, "Nothing stands out: none of the %s %ss of %s is above %s%s. The median is %s.",
            COUNT(explanation->instances), page->noun, name, TIME(explanation->threshold_ns),
            question->percentile > 0 ? ", so they are all much alike" : "",
            TIME(explanation->median_ns));
        break;
    default:
        print_comparison(page);
        print_causes(page);
    }
}

/* Running time is blamed on the innermost code that was traced, which may be far from the truth. */
static void print_untraced_code(const struct page *page)
{
    const struct nsp_catalog *catalog = page->view->trace->whole->catalog;
    bool ran_longer = false, has_functions = false, has_libraries = false;
    NSP_EACH (cause, &page->explanation->causes)
        ran_longer |= cause->kind == NSP_CAUSE_LONGER;
    for (uint32_t i = 0; ran_longer && !has_libraries && i < catalog->functions.count; i++) {
        bool is_function = !nsp_is_probe(&catalog->functions.items[i]);
        has_functions |= is_function;
        has_libraries |= is_function && is_in_library(page, i);
    }
    if (ran_longer && !has_libraries)
        nsp_terminal_say(page->terminal, NSP_STYLE_DIM, "%s",
                         has_functions
                             ? "Running time includes that of library and system calls; "
                               "record --libcalls shows them apart."
                             : "To see which code ran in a segment, record functions too: "
                               "-f GLOB, or --libcalls for all.");
}

static void print_blind_spots(const struct page *page)
{
    const struct nsp_explanation *explanation = page->explanation;
    const struct nsp_terminal *terminal = page->terminal;
    if (explanation->incomplete)
        nsp_terminal_say(terminal, NSP_STYLE_DIM, "Left out %s %s%s whose start or end is missing.",
                         COUNT(explanation->incomplete), page->noun,
                         nsp_plural(explanation->incomplete));
    if (explanation->warm_up)
        nsp_terminal_say(terminal, NSP_STYLE_DIM, "Skipped %s as warm-up.",
                         COUNT(explanation->warm_up));
    if (explanation->from_ns)
        nsp_terminal_say(
            terminal, NSP_STYLE_DIM,
            "Left out the first %s, when tracing was over its budget; --from 1ns keeps it.",
            nsp_format_time((double)explanation->from_ns).text);
    if (explanation->rejected)
        nsp_terminal_say(terminal, NSP_STYLE_DIM, "Left out %s by --where.",
                         COUNT(explanation->rejected));
    print_untraced_code(page);
    if (explanation->thinned)
        nsp_terminal_say(
            terminal, NSP_STYLE_DIM,
            "With short calls missing, a function's own code includes its short callees, "
            "and extra calls cannot be told from longer ones.");
    if (!page->view->trace->whole->catalog->scheduling)
        nsp_terminal_say(
            terminal, NSP_STYLE_DIM,
            "The trace does not say when threads were off their CPUs, so waits look like running.");
}

void nsp_explain_print_findings(const struct nsp_view *view, const struct nsp_question *question,
                                const struct nsp_explanation *explanation)
{
    struct page page = {view, &view->terminal, explanation,
                        explanation->subject.is_transaction ? "transaction" : "call"};
    print_verdict(&page, question);
    nsp_terminal_blank_line(page.terminal);
    print_blind_spots(&page);
}

void nsp_explain_print(const struct nsp_view *view, const struct nsp_question *question,
                       const struct nsp_explanation *explanation)
{
    nsp_view_print_heading(view);
    nsp_explain_print_findings(view, question, explanation);
    nsp_notices_print(view, NSP_NOTICE_REMARK);
}
