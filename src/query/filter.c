#include "query/filter.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "analysis/ranks.h"
#include "query/trace.h"
#include "text/names.h"
#include "text/near_names.h"
#include "text/text.h"
#include "text/units.h"

struct nsp_filter *nsp_filter_create(void)
{
    return nsp_alloc(1, sizeof(struct nsp_filter));
}

void nsp_filter_deinit(struct nsp_filter *filter)
{
    nsp_globs_deinit(&filter->threads);
    nsp_globs_deinit(&filter->functions);
    nsp_globs_deinit(&filter->excluded);
    nsp_globs_deinit(&filter->under);
    NSP_RELEASE(&filter->pids);
    NSP_RELEASE(&filter->ranks);
    free(filter->text);
    free(filter->text_of_threads);
}

void nsp_filter_destroy(struct nsp_filter *filter)
{
    if (filter)
        nsp_filter_deinit(filter);
    free(filter);
}

static struct nsp_error *parse_moment(const char *text, struct nsp_moment *moment)
{
    struct nsp_moment parsed = {.given = true, .before_end = text[0] == '-'};
    NSP_TRY(nsp_parse_duration(text + parsed.before_end, &parsed.ns));
    *moment = parsed;
    return NULL;
}

static struct nsp_error *parse_positive(const char *text, uint64_t *count)
{
    uint64_t parsed = 0;
    NSP_TRY(nsp_parse_count(text, &parsed));
    if (!parsed)
        return nsp_error_create("must be at least 1");
    *count = parsed;
    return NULL;
}

static struct nsp_error *parse_ranks(const char *text, struct nsp_filter *filter)
{
    size_t before = filter->ranks.count;
    for (char *at = (char *)text; isdigit((unsigned char)*at); at++) {
        struct nsp_rank_range range = {.first = strtoull(at, &at, 10)};
        range.last =
            *at == '-' && isdigit((unsigned char)at[1]) ? strtoull(at + 1, &at, 10) : range.first;
        NSP_PUSH(&filter->ranks, range);
        if (range.first <= range.last && !*at)
            return NULL;
        if (range.first > range.last || *at != ',')
            break;
    }
    filter->ranks.count = before;
    return nsp_error_create("'%s' is not a list of ranks, such as 0,4-7", text);
}

static struct nsp_error *take_option(struct nsp_filter *filter, const char *option,
                                     const char *value)
{
    const struct {
        const char *option;
        struct nsp_globs *globs;
    } lists[] = {{"thread", &filter->threads},
                 {"function", &filter->functions},
                 {"exclude", &filter->excluded},
                 {"under", &filter->under}};
    for (size_t i = 0; i < NSP_LENGTH(lists); i++)
        if (!strcmp(option, lists[i].option))
            return nsp_globs_add(lists[i].globs, value);
    if (!strcmp(option, "from") || !strcmp(option, "to"))
        return parse_moment(value, strcmp(option, "to") != 0 ? &filter->from : &filter->to);
    if (!strcmp(option, "min-time"))
        return nsp_parse_duration(value, &filter->min_ns);
    if (!strcmp(option, "depth"))
        return parse_positive(value, &filter->depth);
    if (!strcmp(option, "rank"))
        return parse_ranks(value, filter);
    if (strcmp(option, "pid") != 0)
        return nsp_error_create("there is no filter '%s'", option);
    uint64_t pid = 0;
    NSP_TRY(parse_positive(value, &pid));
    NSP_PUSH(&filter->pids, pid);
    return NULL;
}

static void add_text(struct nsp_filter *filter, const char *option, const char *value)
{
    NSP_AUTO_FREE char *word = nsp_shell_quote(value);
    nsp_text_append(&filter->text, " ", "--%s %s", option, word);
    static const char *const of_threads[] = {"from", "to", "thread", "pid", "rank"};
    for (size_t i = 0; i < NSP_LENGTH(of_threads); i++)
        if (!strcmp(option, of_threads[i]))
            nsp_text_append(&filter->text_of_threads, " ", "--%s %s", option, word);
}

struct nsp_error *nsp_filter_add(struct nsp_filter *filter, const char *option, const char *value)
{
    NSP_TRY(take_option(filter, option, value));
    add_text(filter, option, value);
    return NULL;
}

struct nsp_error *nsp_filter_add_root(struct nsp_filter *filter, const char *glob)
{
    NSP_TRY(nsp_globs_add(&filter->under, glob));
    filter->under_is_root = true;
    add_text(filter, "root", glob);
    return NULL;
}

static char *describe_miss(struct nsp_trace *trace, const char *option, const char *sought,
                           const char *glob)
{
    struct nsp_near_names near = {.glob = glob};
    for (uint32_t i = 0; i < trace->whole->catalog->functions.count; i++)
        nsp_near_names_offer(&near, nsp_trace_name(trace, i));
    NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near);
    if (trace->whole->catalog->has_samples && !strcmp(sought, NSP_ANY_FUNCTION))
        sought = "function that was seen to run";
    return nsp_format("%s '%s' matches no %s in %s%s", option, glob, sought, trace->path,
                      suggestion);
}

struct nsp_error *nsp_match_functions(struct nsp_trace *trace, const char *option,
                                      const char *sought, struct nsp_globs *globs, bool *matches,
                                      struct nsp_strings *warnings)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    bool any = false;
    NSP_EACH (glob, globs)
        glob->matched = false;
    for (size_t i = 0; globs->count && i < catalog->functions.count; i++) {
        NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
        const char *symbol = catalog->functions.items[i].symbol;
        nsp_add_spellings(&spellings, symbol, globs->typed);
        if (nsp_is_probe(&catalog->functions.items[i]))
            NSP_PUSH(&spellings, nsp_strdup(symbol + nsp_provider_length(symbol)));
        any |= matches[i] = nsp_globs_match(globs, &spellings);
    }
    NSP_EACH (glob, globs) {
        NSP_AUTO_FREE char *miss =
            glob->matched ? NULL : describe_miss(trace, option, sought, glob->text);
        if (!any)
            return nsp_error_create("%s", miss);
        if (miss)
            NSP_PUSH(warnings, nsp_strdup(miss));
    }
    return NULL;
}

/* Consumes `err`, which may be NULL. */
static struct nsp_error *excuse(struct nsp_focus *focus, bool lenient, struct nsp_error *err)
{
    if (!err || !lenient)
        return err;
    NSP_PUSH(&focus->warnings, nsp_strdup(err->message));
    nsp_error_destroy(err);
    return NULL;
}

/* A transaction need not nest with calls, so nothing can be said to run beneath it. */
static struct nsp_error *check_roots(const struct nsp_catalog *catalog, const char *option,
                                     const struct nsp_globs *globs)
{
    NSP_EACH (glob, globs) {
        bool names_call = false, names_probe = false;
        NSP_EACH (function, &catalog->functions)
            names_probe |=
                nsp_is_probe(function) &&
                (nsp_glob_matches(glob->text, function->symbol) ||
                 (function->transaction && nsp_glob_matches(glob->text, function->transaction)));
        for (size_t i = 0; names_probe && !names_call && i < catalog->functions.count; i++)
            names_call = !nsp_is_probe(&catalog->functions.items[i]) &&
                         nsp_glob_names(glob->text, catalog->functions.items[i].symbol);
        if (names_probe && !names_call)
            return nsp_error_create("%s takes a function, and '%s' is a probe or a transaction of "
                                    "probes; 'txn --show 1' prints the command that replays one",
                                    option, glob->text);
    }
    return NULL;
}

static struct nsp_error *focus_on_functions(struct nsp_focus *focus, struct nsp_trace *trace,
                                            struct nsp_filter *filter)
{
    const struct {
        const char *option;
        struct nsp_globs *globs;
        uint8_t role;
        bool if_matched, lenient;
    } lists[] = {{"-f", &filter->functions, NSP_ROLE_HIDDEN, false, filter->lenient},
                 {"-x", &filter->excluded, NSP_ROLE_HIDDEN, true, true},
                 {filter->under_is_root ? "--root" : "--under", &filter->under, NSP_ROLE_ROOT, true,
                  filter->lenient}};
    size_t count = focus->sieve.function_count;
    NSP_TRY(
        check_roots(trace->whole->catalog, lists[NSP_LENGTH(lists) - 1].option, &filter->under));
    for (size_t list = 0; list < NSP_LENGTH(lists); list++) {
        if (!lists[list].globs->count)
            continue;
        NSP_AUTO_FREE bool *matches = nsp_alloc(count, sizeof *matches);
        NSP_TRY(excuse(focus, lists[list].lenient,
                       nsp_match_functions(trace, lists[list].option, NSP_ANY_FUNCTION,
                                           lists[list].globs, matches, &focus->warnings)));
        for (uint32_t i = 0; i < count; i++)
            if (matches[i] == lists[list].if_matched)
                nsp_scope_give_role(&focus->sieve.scope, i, lists[list].role);
    }
    focus->sieve.scope.rooted = filter->under.count;
    focus->sieve.scope.depth = filter->depth;
    return NULL;
}

static struct nsp_error *refuse_thread(const struct nsp_trace *trace, const char *glob)
{
    struct nsp_near_names near = {.glob = glob};
    NSP_EACH (thread, &trace->whole->threads)
        nsp_near_names_offer(&near, thread->name);
    NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near);
    return nsp_error_create("%s has no thread %s%s", trace->path, glob,
                            *suggestion ? suggestion : "; info --all lists its threads");
}

static bool is_of_chosen_rank(const struct nsp_filter *filter,
                              const struct nsp_trace_thread *thread)
{
    NSP_EACH (range, &filter->ranks)
        if (thread->has_rank && thread->rank >= range->first && thread->rank <= range->last)
            return true;
    return !filter->ranks.count;
}

static struct nsp_error *check_ranks(struct nsp_focus *focus, const struct nsp_trace *trace,
                                     const struct nsp_filter *filter, bool lenient)
{
    NSP_AUTO_VECTOR struct nsp_numbers ranks = {0};
    NSP_EACH (thread, &trace->whole->threads)
        if (thread->has_rank && filter->ranks.count)
            NSP_PUSH(&ranks, thread->rank);
    NSP_AUTO_FREE char *present = ranks.count ? nsp_ranks_text(&ranks) : nsp_strdup("no ranks");
    NSP_EACH (range, &filter->ranks) {
        bool found = false;
        NSP_EACH (rank, &ranks)
            found |= *rank >= range->first && *rank <= range->last;
        if (!found)
            NSP_TRY(excuse(focus, lenient,
                           nsp_error_create("%s has no thread of rank %" PRIu64 "; it has %s",
                                            trace->path, range->first, present)));
    }
    return NULL;
}

static bool is_chosen(struct nsp_filter *filter, const struct nsp_trace_thread *thread,
                      bool *pids_found)
{
    bool by_pid = !filter->pids.count;
    for (size_t i = 0; i < filter->pids.count; i++)
        if (filter->pids.items[i] == thread->pid)
            by_pid = pids_found[i] = true;
    NSP_AUTO_FREE char *tid = nsp_format("%" PRIu32, thread->tid);
    struct nsp_strings spellings = {
        (char *[]){tid, thread->name, (char *)nsp_thread_own_name(thread)}, 3, 3};
    return (nsp_globs_match(&filter->threads, &spellings) || !filter->threads.count) && by_pid &&
           is_of_chosen_rank(filter, thread);
}

static struct nsp_error *focus_on_threads(struct nsp_focus *focus, const struct nsp_trace *trace,
                                          struct nsp_filter *filter)
{
    NSP_AUTO_FREE bool *pids_found = nsp_alloc(filter->pids.count, sizeof *pids_found);
    NSP_EACH (glob, &filter->threads)
        glob->matched = false;
    NSP_EACH (thread, &trace->whole->threads)
        if (is_chosen(filter, &trace->whole->catalog->threads.items[thread->number], pids_found))
            NSP_PUSH(&focus->threads, thread->number);
    bool lenient = filter->lenient || focus->threads.count;
    NSP_EACH (glob, &filter->threads)
        if (!glob->matched)
            NSP_TRY(excuse(focus, lenient, refuse_thread(trace, glob->text)));
    for (size_t i = 0; i < filter->pids.count; i++)
        if (!pids_found[i])
            NSP_TRY(excuse(focus, lenient,
                           nsp_error_create("%s has no process %" PRIu64
                                            "; info --all lists its threads",
                                            trace->path, filter->pids.items[i])));
    NSP_TRY(check_ranks(focus, trace, filter, lenient));
    if (!lenient && (filter->pids.count || filter->ranks.count))
        return nsp_error_create("%s has no such thread in that process", trace->path);
    return NULL;
}

static double ns_of(struct nsp_moment moment, double end_ns)
{
    return moment.before_end ? fmax(end_ns - (double)moment.ns, 0) : (double)moment.ns;
}

/* A death may be noticed long after it, as when a core is dumped. */
static double last_activity_ns(const struct nsp_summary *whole)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map last_steps = {0};
    NSP_EACH (death, &whole->catalog->deaths)
        nsp_map_put(&last_steps, death->track, NSP_MAX(death->last_step, 1));
    uint64_t latest = 0;
    NSP_EACH (thread, &whole->catalog->threads) {
        uint64_t last_step = nsp_map_get(&last_steps, thread->track);
        latest = NSP_MAX(latest, last_step ? last_step : thread->end_step);
    }
    return (double)latest * whole->step_ns;
}

static struct nsp_error *focus_on_time(struct nsp_focus *focus, const struct nsp_trace *trace,
                                       const struct nsp_filter *filter)
{
    const struct nsp_summary *whole = trace->whole;
    double end_ns = whole->start_ns, active_ns = last_activity_ns(whole);
    NSP_EACH (thread, &whole->threads)
        end_ns = fmax(end_ns, thread->end_ns);
    double from_ns = filter->from.given ? ns_of(filter->from, active_ns) : 0;
    double to_ns = filter->to.given ? ns_of(filter->to, active_ns) : INFINITY;
    focus->from = nsp_trace_step_at(trace, from_ns);
    focus->to = nsp_trace_step_at(trace, to_ns);
    focus->sieve.least_steps =
        (uint64_t)fmin(ceil((double)filter->min_ns / whole->catalog->clock.step_ns), 0x1p62);
    if (from_ns >= to_ns)
        return nsp_error_create("the time range is empty: --from must come before --to");
    if (from_ns <= end_ns && to_ns > whole->start_ns)
        return NULL;
    return excuse(focus, filter->lenient,
                  nsp_error_create("the time range lies outside %s, whose calls are from %s to %s",
                                   trace->path, nsp_format_time(whole->start_ns).text,
                                   nsp_format_time(end_ns).text));
}

struct nsp_error *nsp_focus_init(struct nsp_focus *focus, struct nsp_trace *trace,
                                 struct nsp_filter *filter)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    struct nsp_filter everything = {0};
    filter = filter ? filter : &everything;
    *focus = (struct nsp_focus){.sieve.function_count = catalog->functions.count};
    nsp_hook_costs_init(&focus->sieve.costs, &catalog->overhead, catalog->clock.step_ns);
    NSP_TRY(focus_on_time(focus, trace, filter));
    NSP_TRY(focus_on_threads(focus, trace, filter));
    return focus_on_functions(focus, trace, filter);
}

bool *nsp_focus_thread_set(const struct nsp_trace *trace, const struct nsp_focus *focus)
{
    bool *chosen = nsp_alloc(trace->whole->threads.count, sizeof *chosen);
    NSP_EACH (number, &focus->threads)
        chosen[*number] = true;
    return chosen;
}

void nsp_focus_deinit(struct nsp_focus *focus)
{
    NSP_RELEASE(&focus->sieve.scope.roles);
    NSP_RELEASE(&focus->threads);
    nsp_strings_release(&focus->warnings);
}
