#include <math.h>

#include "cli/diff/diff_output.h"
#include "text/text.h"
#include "text/units.h"

enum {
    NAME_WIDTH = 22,
    PATH_WIDTH = 36,
    LONGEST_PATH = 8, /* Functions. */
};

static const char *sign_of(double value)
{
    return value < 0 ? "-" : value > 0 ? "+" : "";
}

static struct nsp_text format_signed(double amount, bool is_count)
{
    struct nsp_text text;
    snprintf(text.text, sizeof text.text, "%s%.30s", sign_of(round(amount)),
             nsp_format_amount(fabs(amount), is_count).text);
    return text;
}

struct nsp_text nsp_format_delta(double ns)
{
    return format_signed(ns, false);
}

struct nsp_text nsp_format_growth(double old, double delta)
{
    struct nsp_text text = {""};
    double percent = old > 0 ? 100 * delta / old : 0;
    if (percent >= 900)
        snprintf(text.text, sizeof text.text, "%.0fx", fmin(percent / 100 + 1, 1e15));
    else if (old > 0)
        snprintf(text.text, sizeof text.text, "%s%.*f%%", sign_of(percent), fabs(percent) < 9.95,
                 fabs(percent));
    return text;
}

static void print_heading(const struct nsp_diff *diff)
{
    bool exact = diff->comparison->conditions.exact, of_samples = diff->view->summary->of_samples;
    const struct nsp_column columns[] = {
        {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_BOLD},
        {.title = of_samples ? "samples" : "calls"},
        {.title = "elapsed", .drop_order = 1},
        {.title = exact ? "instructions" : "self times"},
        {.title = "and in waits"},
        {.title = "trace", .kind = NSP_COLUMN_PATH, .wanted_width = NAME_WIDTH},
    };
    const struct nsp_terminal *terminal = &diff->view->terminal;
    struct nsp_table *table = nsp_table_create(terminal, columns, NSP_LENGTH(columns));
    for (size_t side = 0; side < NSP_SIDES; side++) {
        const struct nsp_trace *trace = diff->comparison->traces[side];
        nsp_table_add(table, side == NSP_OLD ? "old" : "new");
        nsp_table_add(
            table,
            nsp_format_count(of_samples ? trace->summary.samples : trace->summary.calls).text);
        nsp_table_add(table, nsp_format_time(trace->summary.duration_ns).text);
        nsp_table_add(table, nsp_format_amount(diff->comparison->whole_ns[side], exact).text);
        double waits_ns = diff->comparison->waits_ns[side];
        nsp_table_add(table, waits_ns > 0 ? nsp_format_time(waits_ns).text : "");
        nsp_table_add(table, trace->path);
    }
    nsp_table_finish(table);
    nsp_view_print_notices(diff->view, diff->notices, true);
    nsp_terminal_blank_line(terminal);
}

/* How often each plain and each typed name is among the functions. */
static struct nsp_map count_names(const struct nsp_diff *diff)
{
    struct nsp_map counts = {0};
    const struct nsp_pairing *functions = &diff->comparison->functions;
    for (size_t i = 0; i < 2 * functions->count; i++) {
        NSP_AUTO_FREE char *name = nsp_diff_name(diff, &functions->subjects[i / 2], i % 2);
        uint64_t key = nsp_map_key_of(name) + i % 2;
        nsp_map_put(&counts, key, nsp_map_get(&counts, key) + 1);
    }
    return counts;
}

/* With as much as tells it from its namesakes. The caller frees it. */
static char *describe_function(const struct nsp_diff *diff, const struct nsp_map *counts,
                               const struct nsp_compared *subject)
{
    char *name = nsp_diff_name(diff, subject, false);
    if (nsp_map_get(counts, nsp_map_key_of(name)) <= 1)
        return name;
    free(name);
    name = nsp_diff_name(diff, subject, true);
    const char *file =
        nsp_trace_source_name(diff->comparison->traces[subject->side], subject->function);
    if (nsp_map_get(counts, nsp_map_key_of(name) + 1) > 1)
        nsp_text_append(&name, " ", "[%s]", *file ? file : nsp_diff_module(diff, subject));
    return name;
}

/* The end of the path, with a function's calls to itself counted. The caller frees it. */
static char *describe_path(const struct nsp_diff *diff, const struct nsp_map *names, size_t index)
{
    const struct nsp_compared *subjects = diff->rows->subjects;
    char *path = NULL;
    for (size_t shown = 0; index != NSP_NO_PARENT; shown++) {
        const struct nsp_compared *last = &subjects[index];
        size_t repeats = 0;
        for (; index != NSP_NO_PARENT && subjects[index].function == last->function &&
               subjects[index].side == last->side;
             index = subjects[index].parent)
            repeats++;
        bool too_long = shown == LONGEST_PATH && !diff->view->all;
        char *start = too_long ? nsp_strdup("...") : describe_function(diff, names, last);
        if (repeats > 1 && !too_long)
            nsp_text_append(&start, " ", "x%zu", repeats);
        if (path)
            nsp_text_append(&start, " > ", "%s", path);
        free(path);
        path = start;
        if (too_long)
            break;
    }
    return path;
}

static enum nsp_style style_of(const struct nsp_change *change)
{
    if (!nsp_is_real(change->verdict))
        return NSP_STYLE_DIM;
    return change->real_ns > 0   ? NSP_STYLE_WARNING
           : change->real_ns < 0 ? NSP_STYLE_ACCENT
                                 : NSP_STYLE_PLAIN;
}

static uint64_t count_of(const struct nsp_diff *diff, const struct nsp_observation *seen)
{
    return diff->view->summary->of_samples ? seen->parts[diff->part].samples : seen->calls;
}

static void add_counts(const struct nsp_diff *diff, struct nsp_table *table,
                       const struct nsp_pair *pair)
{
    uint64_t old = count_of(diff, &pair->sides[NSP_OLD]),
             new = count_of(diff, &pair->sides[NSP_NEW]);
    NSP_AUTO_FREE char *change =
        nsp_format("%c%s", new < old ? '-' : '+',
                   nsp_format_count(NSP_MAX(old, new) - NSP_MIN(old, new)).text);
    nsp_table_add(table, nsp_format_count(old).text);
    nsp_table_add(table, old == new ? "" : change);
}

static void add_row(const struct nsp_diff *diff, struct nsp_table *table,
                    const struct nsp_map *names, size_t index)
{
    const struct nsp_pair *pair = &diff->rows->pairs[index];
    const struct nsp_change *change = &pair->changes[diff->part];
    double delta = change->ns[NSP_NEW] - change->ns[NSP_OLD];
    bool exact = diff->comparison->conditions.exact;
    bool in_both = pair->sides[NSP_OLD].present && pair->sides[NSP_NEW].present;
    /* A difference within the noise is shown, but dim. */
    enum nsp_style style = fabs(delta) > change->noise_ns ? style_of(change) : NSP_STYLE_DIM;
    nsp_table_add_styled(table, style_of(change), nsp_diff_verdict_name(diff, change->verdict));
    nsp_table_add_styled(table, style, change->timed ? format_signed(delta, exact).text : "");
    nsp_table_add_styled(table, style,
                         in_both ? nsp_format_growth(change->ns[NSP_OLD], delta).text : "");
    nsp_table_add_bound(table, change->noise_ns, false);
    for (size_t side = 0; side < NSP_SIDES; side++)
        nsp_table_add(table, !pair->sides[side].present ? ""
                             : change->timed ? nsp_format_amount(change->ns[side], exact).text
                                             : "-");
    add_counts(diff, table, pair);
    NSP_AUTO_FREE char *name = diff->by_path
                                   ? describe_path(diff, names, index)
                                   : describe_function(diff, names, &diff->rows->subjects[index]);
    nsp_table_add(table, name);
}

static void print_rows(const struct nsp_diff *diff, const struct nsp_map *names, size_t shown)
{
    const struct nsp_column columns[] = {
        {.title = "change", .kind = NSP_COLUMN_TEXT},
        NSP_CHANGE_COLUMNS(diff->part == NSP_PART_SELF ? "self" : "total"),
        {.title = diff->view->summary->of_samples ? "samples" : "calls"},
        {.kind = NSP_COLUMN_TEXT, .joined = true},
        {.title = diff->by_path ? "path" : "function",
         .kind = diff->by_path ? NSP_COLUMN_PATH : NSP_COLUMN_NAME,
         .wanted_width = diff->by_path ? PATH_WIDTH : NAME_WIDTH},
    };
    struct nsp_table *table = nsp_table_create(&diff->view->terminal, columns, NSP_LENGTH(columns));
    for (size_t i = 0; i < shown; i++)
        add_row(diff, table, names, diff->order.items[i]);
    nsp_table_finish(table);
    if (shown)
        nsp_terminal_blank_line(&diff->view->terminal);
}

static void print_changes(const struct nsp_diff *diff, const struct nsp_map *names)
{
    const struct nsp_terminal *terminal = &diff->view->terminal;
    size_t counts[NSP_VERDICTS] = {0}, real = 0;
    NSP_EACH (index, &diff->order) {
        enum nsp_verdict verdict = diff->rows->pairs[*index].changes[diff->part].verdict;
        counts[verdict]++;
        real += nsp_is_real(verdict);
    }
    size_t wanted = diff->view->all || diff->comparison->chooses ? diff->order.count : real;
    size_t shown = diff->view->all ? wanted : NSP_MIN(wanted, diff->top);
    print_rows(diff, names, shown);

    bool exact = diff->comparison->conditions.exact;
    const struct nsp_change *on_cpu = &diff->comparison->on_cpu;
    if (on_cpu->real_ns != 0)
        nsp_terminal_say(terminal, style_of(on_cpu),
                         "The whole run is %s: %s (%s) on CPUs, with a noise of %s.",
                         nsp_verdict_name(on_cpu->verdict), nsp_format_delta(on_cpu->real_ns).text,
                         nsp_format_growth(on_cpu->ns[NSP_OLD], on_cpu->real_ns).text,
                         nsp_format_time(on_cpu->noise_ns).text);
    NSP_AUTO_FREE char *tally = NULL;
    for (enum nsp_verdict verdict = NSP_VERDICT_SLOWER; verdict < NSP_VERDICTS; verdict++) {
        bool by_calls = verdict == NSP_VERDICT_MORE_CALLS || verdict == NSP_VERDICT_FEWER_CALLS;
        bool by_count = exact && verdict <= NSP_VERDICT_FASTER;
        if (counts[verdict])
            nsp_text_append(&tally, ", ", "%s %s%s%s", nsp_format_count(counts[verdict]).text,
                            by_calls || by_count ? "with " : "",
                            nsp_diff_verdict_name(diff, verdict), by_count ? " instructions" : "");
    }
    if (counts[NSP_VERDICT_SAME] || !tally)
        nsp_text_append(&tally, ", ", "%s the same%s",
                        nsp_format_count(counts[NSP_VERDICT_SAME]).text,
                        exact ? "" : " within noise");
    nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "%s%s: %s.%s",
                     real || on_cpu->real_ns != 0 ? "" : "No real change. ",
                     diff->by_path ? "Paths" : "Functions", tally,
                     shown < diff->order.count ? " --all lists every one." : "");
    if (diff->by_path && counts[NSP_VERDICT_UNMATCHED])
        nsp_terminal_say(
            terminal, NSP_STYLE_PLAIN,
            "A path is unmatched if folding (record --max-paths) or stripped code may hide it.");
}

void nsp_diff_count_unnamed(char **list, size_t count)
{
    if (count > NSP_NAMED_REGRESSIONS)
        nsp_text_append(list, " ", "and %s more",
                        nsp_format_count(count - NSP_NAMED_REGRESSIONS).text);
}

void nsp_diff_print_outcome(const struct nsp_terminal *terminal, double threshold_percent,
                            const char *failures)
{
    if (failures)
        nsp_terminal_say(terminal, NSP_STYLE_WARNING, "Failed --fail-above %g%%: %s.",
                         threshold_percent, failures);
    else
        nsp_terminal_say(terminal, NSP_STYLE_BOLD, "Passed --fail-above %g%%.", threshold_percent);
}

/* With the growth that its row shows, and with what counts of that if it is not all. */
static void append_rise(char **list, const struct nsp_diff *diff, const struct nsp_map *names,
                        size_t index)
{
    const struct nsp_comparison *comparison = diff->comparison;
    const struct nsp_pair *pair = &comparison->functions.pairs[index];
    const struct nsp_change *change =
        &pair->changes[comparison->chooses ? NSP_PART_TOTAL : NSP_PART_SELF];
    double old_ns = change->ns[NSP_OLD];
    struct nsp_text shown = nsp_format_growth(old_ns, change->ns[NSP_NEW] - old_ns),
                    real = nsp_format_growth(old_ns, change->real_ns);
    NSP_AUTO_FREE char *name =
        describe_function(diff, names, &comparison->functions.subjects[index]);
    nsp_text_append(list, ", ", "%s %s", name,
                    *shown.text ? shown.text : nsp_diff_verdict_name(diff, change->verdict));
    if (change->real_ns > 0 && strcmp(shown.text, real.text) != 0)
        nsp_text_append(list, " ", "(%s %s)",
                        change->verdict == NSP_VERDICT_SLOWER ? "its own change is"
                                                              : "its extra calls are worth",
                        real.text);
}

static void append_rises(char **list, const struct nsp_diff *diff, const struct nsp_map *names,
                         const struct nsp_pair_indices *indices)
{
    for (size_t i = 0; i < NSP_MIN(indices->count, NSP_NAMED_REGRESSIONS); i++)
        append_rise(list, diff, names, indices->items[i]);
    nsp_diff_count_unnamed(list, indices->count);
}

static void print_check(const struct nsp_diff *diff, const struct nsp_map *names)
{
    const struct nsp_terminal *terminal = &diff->view->terminal;
    const struct nsp_regressions *regressions = diff->regressions;
    const struct nsp_comparison *comparison = diff->comparison;
    NSP_AUTO_FREE char *list = NULL;
    NSP_AUTO_FREE char *undecided = NULL;
    if (regressions->of_whole)
        nsp_text_append(&list, ", ", "the whole run %s in real changes",
                        nsp_format_growth(comparison->whole_ns[NSP_OLD], regressions->net_ns).text);
    const double *cpu_ns = comparison->on_cpu.ns;
    if (regressions->whole_undecided)
        nsp_text_append(&undecided, ", ", "the whole run %s",
                        nsp_format_growth(cpu_ns[NSP_OLD], cpu_ns[NSP_NEW] - cpu_ns[NSP_OLD]).text);
    append_rises(&list, diff, names, &regressions->functions);
    append_rises(&undecided, diff, names, &regressions->undecided);
    if (list || !undecided)
        nsp_diff_print_outcome(terminal, diff->threshold_percent, list);
    else
        nsp_terminal_say(terminal, NSP_STYLE_WARNING,
                         "Undecided at --fail-above %g%%: %s cannot be told from noise. Record "
                         "longer runs, or on a quieter machine.",
                         diff->threshold_percent, undecided);
}

void nsp_diff_print(const struct nsp_diff *diff)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map names = count_names(diff);
    print_heading(diff);
    print_changes(diff, &names);
    nsp_view_print_notices(diff->view, diff->notices, false);
    if (diff->regressions)
        print_check(diff, &names);
}
