#include "query/explain/survey.h"

#include <math.h>
#include <pthread.h>

#include "analysis/joined/joined.h"
#include "base/parallel.h"
#include "query/explain/draws.h"
#include "query/explain/sampled_inquiry.h"
#include "query/refocus.h"
#include "query/time_spans.h"

/* The worst tail gets this many times the share of an ordinary function, and the Nth an Nth. */
#define MOST_FAVOUR 400.0
#define FEWEST_DRAWS 1.5

enum {
    FEW_EVENTS = 16000000, /* In a trace that may as well be read twice. */
    /* If fewer than one in RARELY of so many calls are nested, their stored durations will do. */
    MANY_CALLS = 20000,
    RARELY = 2000,
};

struct subject {
    struct nsp_census_subject census;
    struct nsp_explanation *explanation;
    uint64_t end_step; /* When a budget unpatched it, or UINT64_MAX. */
    uint64_t calls;
    double favour;
    double events; /* About what reading all of its calls takes. */
    double allowance;
    double coverage; /* The part of its calls that its histogram has, until a census. */
};

struct nsp_surveying {
    struct nsp_trace *trace;
    struct nsp_survey_request request;
    struct nsp_survey *survey;
    struct NSP_VECTOR(struct subject) subjects; /* Beside the explanations. */

    /* Of those that were traced until the same step. */
    struct NSP_VECTOR(struct subject *) round;
    struct nsp_landmarks *landmarks;
    struct nsp_census census;
    size_t next;            /* Atomic. */
    pthread_mutex_t naming; /* Guards the trace's names. */
};

static double events_in(const struct nsp_trace *trace, const struct nsp_figures *figures)
{
    const struct nsp_summary *whole = trace->whole;
    double hook_ns = whole->catalog->overhead.timed_ns;
    double events = hook_ns > 0
                        ? figures->overhead_ns / hook_ns
                        : figures->total_ns * (double)whole->events / (whole->traced_ns + 1);
    return events + (2 + NSP_SPECIMEN_EVENTS) * (double)figures->calls;
}

static bool is_timed(const struct nsp_trace *trace, const struct nsp_function_row *row)
{
    const struct nsp_trace_function *function =
        &trace->whole->catalog->functions.items[row->function];
    return !function->counted && !nsp_is_probe(function);
}

static bool has_cuts(const struct nsp_trace *trace)
{
    NSP_EACH (function, &trace->whole->catalog->functions)
        if (function->unpatched_step)
            return true;
    return false;
}

/* One for each name. Returns their numbers by their names. */
static struct nsp_map name_subjects(struct nsp_surveying *surveying)
{
    struct nsp_map by_name = {0};
    NSP_RESERVE(&surveying->survey->explanations,
                surveying->request.wanted->count); /* So that none moves. */
    NSP_RESERVE(&surveying->subjects, surveying->request.wanted->count);
    NSP_EACH (row, surveying->request.wanted) {
        const char *name = nsp_trace_name(surveying->trace, row->function);
        if (!is_timed(surveying->trace, row) || row->figures.of_samples ||
            nsp_map_get(&by_name, nsp_map_key_of(name)))
            continue;
        NSP_PUSH(&surveying->survey->explanations,
                 {.subject = {.name = name, .function = NSP_NO_FUNCTION}});
        NSP_PUSH(&surveying->subjects, {.explanation = &NSP_LAST(&surveying->survey->explanations),
                                        .end_step = UINT64_MAX,
                                        .favour = 1,
                                        .coverage = 1});
        nsp_map_put(&by_name, nsp_map_key_of(name), surveying->subjects.count);
    }
    return by_name;
}

/* Their histograms are the stored ones, for now. */
static void find_subjects(struct nsp_surveying *surveying)
{
    struct nsp_trace *trace = surveying->trace;
    const struct nsp_survey_request *request = &surveying->request;
    struct nsp_survey *survey = surveying->survey;
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map by_name = name_subjects(surveying);
    NSP_EACH (row, request->rows) {
        uint64_t number =
            is_timed(trace, row)
                ? nsp_map_get(&by_name, nsp_map_key_of(nsp_trace_name(trace, row->function)))
                : 0;
        if (!number)
            continue;
        survey->numbers[row->function] = (uint32_t)number;
        struct subject *subject = &surveying->subjects.items[number - 1];
        uint32_t *first = &subject->explanation->subject.function;
        *first = NSP_MIN(*first, row->function);
        subject->calls += row->figures.calls;
        subject->events += events_in(trace, &row->figures);
        uint64_t cut = trace->whole->catalog->functions.items[row->function].unpatched_step;
        subject->end_step = cut ? NSP_MIN(cut, subject->end_step) : subject->end_step;
        subject->census.counts_all |= row->may_recurse || *first != row->function;
        if (row->durations)
            nsp_histogram_merge(&subject->census.durations, row->durations, &(size_t){0});
    }
    for (size_t i = request->tails->count; i-- > 0;) {
        uint32_t number = survey->numbers[request->tails->items[i].row->function];
        if (number)
            surveying->subjects.items[number - 1].favour = 1 + MOST_FAVOUR / (double)(i + 1);
    }
}

static bool is_small(const struct nsp_trace *trace)
{
    return trace->whole->events < FEW_EVENTS;
}

/* Whether the stored durations could be of other calls than a census finds, recursion apart. */
static bool doubts_stored_durations(const struct nsp_trace *trace)
{
    return is_small(trace) || trace->filter_text || has_cuts(trace) ||
           trace->whole->timeline_stopped || trace->whole->state != NSP_TRACE_COMPLETE ||
           trace->whole->catalog->omitted.min_ns || nsp_summary_joined(trace->whole);
}

/* The call tree tells a recursive function's outermost calls from the others, but for the paths
 * that it folds. Where it has most of them, that is the better guess of their durations. */
static void guess_from_tree(struct nsp_surveying *surveying)
{
    const struct nsp_trie *tree = &surveying->trace->tree;
    bool doubts_all = doubts_stored_durations(surveying->trace);
    size_t functions = surveying->trace->whole->catalog->functions.count;
    NSP_AUTO_FREE struct {
        uint32_t parent, number;
    } *links = nsp_alloc(tree->nodes.count, sizeof *links);
    NSP_AUTO_FREE struct guess {
        uint64_t calls, nested;
        struct nsp_histogram outermost;
    } *guesses = nsp_alloc(surveying->subjects.count, sizeof *guesses);
    for (size_t i = NSP_TRIE_ROOT + 1; i < tree->nodes.count; i++) {
        const struct nsp_node *node = &tree->nodes.items[i];
        uint32_t number =
            node->function < functions ? surveying->survey->numbers[node->function] : 0;
        uint32_t at = links[i].parent = node->parent;
        links[i].number = number;
        if (!number || !surveying->subjects.items[number - 1].census.counts_all)
            continue;
        while (at != NSP_TRIE_ROOT && links[at].number != number)
            at = links[at].parent;
        guesses[number - 1].calls += node->calls;
        if (at != NSP_TRIE_ROOT || node->flags & NSP_NODE_RECURSIVE)
            guesses[number - 1].nested += node->calls;
        if (at == NSP_TRIE_ROOT)
            nsp_histogram_merge(&guesses[number - 1].outermost, &node->durations, &(size_t){0});
    }
    NSP_EACH (subject, &surveying->subjects) {
        struct guess *guess = &guesses[subject - surveying->subjects.items];
        bool is_covered = 2 * guess->calls > subject->calls;
        if (is_covered && subject->calls > MANY_CALLS && guess->nested < guess->calls / RARELY &&
            !doubts_all)
            subject->census.counts_all = false;
        if (!is_covered || !subject->census.counts_all ||
            nsp_histogram_is_empty(&guess->outermost)) {
            nsp_histogram_deinit(&guess->outermost);
            continue;
        }
        nsp_histogram_deinit(&subject->census.durations);
        subject->census.durations = guess->outermost;
        subject->coverage = fmin((double)guess->calls / (double)subject->calls, 1);
    }
}

/* What one function does not need goes to the others. */
static void share_budget(struct nsp_surveying *surveying)
{
    double budget = surveying->request.events, enough = 0, too_much = budget;
    while (too_much - enough > 1 + enough / 16) {
        double share = (enough + too_much) / 2, events = 0;
        NSP_EACH (subject, &surveying->subjects)
            events += fmin(subject->events, share * subject->favour);
        *(events <= budget ? &enough : &too_much) = share;
    }
    NSP_EACH (subject, &surveying->subjects)
        subject->allowance =
            subject->events <= enough * subject->favour ? INFINITY : enough * subject->favour + 1;
}

static bool has_values(const struct nsp_catalog *catalog)
{
    NSP_EACH (function, &catalog->functions)
        if (function->signature.parameters.count || function->signature.results.count)
            return true;
    return false;
}

static struct nsp_scan_guest begin_census(struct nsp_surveying *surveying,
                                          struct subject *const *subjects, size_t count,
                                          struct nsp_landmarks *landmarks)
{
    struct nsp_trace *trace = surveying->trace;
    size_t functions = trace->whole->catalog->functions.count;
    struct nsp_census *census = &surveying->census;
    *census = (struct nsp_census){
        .trace = trace, .times = surveying->request.times, .landmarks = landmarks};
    NSP_AUTO_FREE uint32_t *renumbered = nsp_alloc(surveying->subjects.count + 1, sizeof(uint32_t));
    for (size_t i = 0; i < count; i++) {
        nsp_draws_plan(&subjects[i]->census, subjects[i]->coverage, subjects[i]->allowance / 2,
                       FEWEST_DRAWS + log2(subjects[i]->favour));
        NSP_PUSH(&census->subjects, &subjects[i]->census);
        renumbered[subjects[i] - surveying->subjects.items + 1] = (uint32_t)i + 1;
    }
    census->subject_of = nsp_alloc(functions, sizeof *census->subject_of);
    for (size_t i = 0; i < functions; i++)
        census->subject_of[i] = renumbered[surveying->survey->numbers[i]];
    return nsp_census_begin(census);
}

/* The stored durations may prove to be of other calls, as under recursion. Returns whether it takes
 * another census. */
static bool regroup(const struct nsp_surveying *surveying, struct subject *subject)
{
    struct nsp_census_subject *census = &subject->census;
    if (!census->counts_all) {
        census->cohorts.instances -= NSP_MIN(census->nested, census->cohorts.instances);
        return false;
    }
    if (nsp_stored_cohorts_hold(surveying->trace, &census->cohorts, census->seen))
        return false;
    if (!nsp_draws_regroup(census))
        return false;
    if (census->wants_firsts)
        nsp_draws_make_do(census, surveying->request.times);
    return !census->wants_firsts;
}

static void explain_subjects(void *item)
{
    struct nsp_surveying *surveying = *(struct nsp_surveying **)item;
    struct nsp_specimen_reader *reader =
        nsp_specimen_reader_create(surveying->trace, surveying->landmarks);
    for (size_t next; (next = __atomic_fetch_add(&surveying->next, 1, __ATOMIC_RELAXED)) <
                      surveying->round.count;) {
        struct subject *subject = surveying->round.items[next];
        NSP_CLEANUP(nsp_inquiry_deinit)
        struct nsp_inquiry inquiry = {.trace = surveying->trace,
                                      .question = &surveying->survey->question,
                                      .explanation = subject->explanation,
                                      .cohorts = subject->census.cohorts};
        nsp_inquiry_begin(&inquiry);
        if (nsp_inquire_of_sample(&inquiry, &subject->census, reader, subject->allowance / 4)) {
            pthread_mutex_lock(&surveying->naming);
            nsp_inquiry_conclude(&inquiry);
            pthread_mutex_unlock(&surveying->naming);
        }
        nsp_census_forget(&subject->census);
    }
    nsp_specimen_reader_destroy(reader);
}

/* Of those that were traced until `end_step`. */
static struct nsp_scan_guest begin_round(struct nsp_surveying *surveying, uint64_t end_step)
{
    struct nsp_trace *trace = surveying->trace;
    uint64_t from_ns =
        nsp_ns_of_steps(nsp_allow_for_budget(trace, end_step), trace->whole->step_ns);
    bool any_values = has_values(trace->whole->catalog);
    bool counts_all = doubts_stored_durations(trace);
    NSP_EACH (subject, &surveying->subjects)
        if (subject->end_step == end_step) {
            subject->census.counts_all |= counts_all;
            subject->explanation->from_ns = from_ns;
            subject->census.wants_firsts = subject->census.counts_all && !is_small(trace);
            subject->census.has_values = any_values;
            NSP_PUSH(&surveying->round, subject);
        }
    surveying->landmarks = nsp_alloc(trace->whole->threads.count, sizeof *surveying->landmarks);
    return begin_census(surveying, surveying->round.items, surveying->round.count,
                        surveying->landmarks);
}

static struct nsp_error *finish_round(struct nsp_surveying *surveying)
{
    struct nsp_trace *trace = surveying->trace;
    nsp_census_finish(&surveying->census);
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct subject *) again = {0};
    NSP_EACH (subject, &surveying->round)
        if (regroup(surveying, *subject))
            NSP_PUSH(&again, *subject);
    if (again.count) {
        begin_census(surveying, again.items, again.count, NULL);
        nsp_census_finish(&surveying->census);
    }

    struct nsp_surveying *workers[NSP_MOST_WORKERS];
    size_t count = nsp_parallel_pieces(surveying->round.count, 1);
    for (size_t i = 0; i < count; i++)
        workers[i] = surveying;
    surveying->next = 0;
    nsp_parallel_run(explain_subjects, (void *)workers, count, sizeof(void *));
    for (size_t i = 0; i < trace->whole->threads.count; i++)
        NSP_RELEASE(&surveying->landmarks[i]);
    free(surveying->landmarks);
    NSP_RELEASE(&surveying->round);
    return nsp_trace_refocus(trace, surveying->request.filter);
}

/* The next step after `after` at which tracing ended for some subject, or 0. */
static uint64_t next_end(const struct nsp_surveying *surveying, uint64_t after)
{
    uint64_t next = 0;
    NSP_EACH (subject, &surveying->subjects)
        if (subject->end_step > after && (!next || subject->end_step < next))
            next = subject->end_step;
    return next;
}

static int by_falling_favour(const void *left, const void *right)
{
    const struct subject *a = left, *b = right;
    return a->favour != b->favour ? NSP_COMPARE(b->favour, a->favour)
                                  : NSP_COMPARE(a->explanation, b->explanation);
}

/* A search reads every thread for as long as the call took, so they have a budget too. */
static struct nsp_error *find_locks(struct nsp_surveying *surveying)
{
    const struct nsp_summary *whole = surveying->trace->whole;
    double left = surveying->request.events;
    NSP_SORT(&surveying->subjects, by_falling_favour);
    NSP_EACH (subject, &surveying->subjects) {
        double events = 0;
        NSP_EACH (cause, &subject->explanation->causes) {
            struct nsp_time_span span = {cause->worst.stretch.start_ns, cause->worst.wait.end_ns};
            if (span.to_ns && nsp_may_take_lock(surveying->trace, cause->place.function))
                events += nsp_trace_share_of(surveying->trace, span) * (double)whole->events;
        }
        if (events <= left) {
            left -= events;
            NSP_TRY(nsp_explanation_find_locks(subject->explanation, surveying->trace));
        }
    }
    return NULL;
}

struct nsp_scan_guest nsp_survey_begin(struct nsp_survey *survey, struct nsp_trace *trace,
                                       struct nsp_survey_request request)
{
    struct nsp_surveying *surveying = nsp_alloc(1, sizeof *surveying);
    *survey = (struct nsp_survey){
        .question = {.percentile = NSP_DEFAULT_PERCENTILE, .times = request.times},
        .numbers = nsp_alloc(trace->whole->catalog->functions.count, sizeof *survey->numbers),
        .surveying = surveying};
    *surveying = (struct nsp_surveying){
        .trace = trace, .request = request, .survey = survey, .naming = PTHREAD_MUTEX_INITIALIZER};
    find_subjects(surveying);
    /* Its durations are corrected, and a thinned timeline needs the stored ones. */
    if (!is_small(trace) && request.times == NSP_TIMES_CORRECTED &&
        !trace->whole->catalog->omitted.min_ns)
        guess_from_tree(surveying);
    share_budget(surveying);
    /* Allowing for a budget changes the focus, which a host must keep. */
    return has_cuts(trace) || !surveying->subjects.count ? (struct nsp_scan_guest){0}
                                                         : begin_round(surveying, UINT64_MAX);
}

struct nsp_error *nsp_survey_finish(struct nsp_survey *survey)
{
    struct nsp_surveying *surveying = survey->surveying;
    if (surveying->census.pass)
        NSP_TRY(finish_round(surveying));
    else
        for (uint64_t end_step = 0; (end_step = next_end(surveying, end_step));) {
            begin_round(surveying, end_step);
            NSP_TRY(finish_round(surveying));
        }
    return find_locks(surveying);
}

const struct nsp_explanation *nsp_survey_of(const struct nsp_survey *survey, uint32_t function)
{
    uint32_t number = survey->numbers ? survey->numbers[function] : 0;
    return number ? &survey->explanations.items[number - 1] : NULL;
}

void nsp_survey_deinit(struct nsp_survey *survey)
{
    if (survey->surveying) {
        NSP_EACH (subject, &survey->surveying->subjects)
            nsp_census_forget(&subject->census);
        NSP_RELEASE(&survey->surveying->subjects);
        free(survey->surveying);
    }
    NSP_EACH (explanation, &survey->explanations)
        nsp_explanation_deinit(explanation);
    NSP_RELEASE(&survey->explanations);
    free(survey->numbers);
}
