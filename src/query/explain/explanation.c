#include "query/explain/explanation.h"

#include <math.h>

#include "analysis/histogram.h"
#include "text/text.h"

enum {
    MOST_HELD_BYTES = 48 << 20, /* Of slow instances. Past that, they take a pass of their own. */
    MOST_LOCKS_SOUGHT = 4,
};

/* A cause is notable if it has this share of the extra time, or is in this share of instances. */
#define NOTABLE_TIME 0.03
#define NOTABLE_INSTANCES 0.1
#define NOTABLE_SCHEDULING 0.25 /* Of the extra time. Some preemption is part of any noise. */
#define NOTABLE_SCALING 0.1     /* Of a usual time. */

#define MOVING_SHARE 0.95
#define FEWEST_MOVES 10
#define LONGEST_WAIT_TO_MOVE_NS 1e6

/* What running code suffers unseen, and through no fault of its own. */
#define BUSY_CORE_SLOWDOWN 1.5
#define INTERRUPTS_PER_NS 1e-6
#define INTERRUPT_NS 25000
#define CACHE_MISSES_NS 250 /* In any instance. */
#define CALLS_PER_BLOCK 128 /* A hook that starts a new block of records takes... */
#define NEW_BLOCK_NS 2000   /* ...this much longer. */
#define FEWEST_STALLS 3     /* Fewer could be the host's, in code that has... */
#define EXPOSED_SHARE 0.05  /* ...this share of the time. */

/* Durations in steps. Slow ones are `slow` or more, and typical ones in [`low`, `high`). */
struct groups {
    uint64_t instances, others;
    uint64_t slow, low, high;
    double median;
};

struct inquiry {
    struct nsp_trace *trace;
    const struct nsp_question *question;
    struct nsp_explanation *explanation;
    double steps_per_ns;
    struct groups groups;
    struct nsp_places places;

    /* What a pass gathers. */
    struct nsp_histogram durations;
    struct nsp_jury *jury;
    struct nsp_value_samples *samples;
    struct NSP_VECTOR(struct nsp_instance) held; /* Slow ones, until the typical are known. */
    size_t held_bytes;
    uint64_t seen, slow, typical;
    double slow_ns, typical_ns; /* Sums. */
};

static void release_held(struct inquiry *inquiry)
{
    NSP_EACH (instance, &inquiry->held)
        nsp_instance_deinit(instance);
    NSP_RELEASE(&inquiry->held);
}

static void end_inquiry(struct inquiry *inquiry)
{
    release_held(inquiry);
    nsp_histogram_deinit(&inquiry->durations);
    nsp_jury_destroy(inquiry->jury);
    nsp_value_samples_destroy(inquiry->samples);
    nsp_places_deinit(&inquiry->places);
}

/* The bin of the sample that has `rank` below it. */
static const struct nsp_bin *bin_at(const struct nsp_bins *bins, uint64_t rank)
{
    const struct nsp_bin *bin = bins->items;
    for (; bin < &NSP_LAST(bins) && rank >= bin->count; bin++)
        rank -= bin->count;
    return bin;
}

static struct groups divide(const struct inquiry *inquiry, const struct nsp_histogram *durations)
{
    const struct nsp_question *question = inquiry->question;
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(durations, NSP_FINEST_BINS);
    struct groups groups = {0};
    NSP_EACH (bin, &bins)
        groups.instances += bin->count;
    if (!groups.instances)
        return groups;
    const struct nsp_bin *middle = bin_at(&bins, (groups.instances - 1) / 2);
    groups.median = middle->sum / (double)middle->count;
    if (question->percentile > 0) {
        double above = floor((double)groups.instances * (100 - question->percentile) / 100 + 1e-6);
        uint64_t first = bin_at(&bins, groups.instances - (uint64_t)fmax(above, 1))->first;
        groups.slow =
            NSP_MAX(first, (uint64_t)fmin(groups.median * NSP_LEAST_SLOWDOWN + 1, 0x1p63));
    } else {
        groups.slow =
            (uint64_t)fmin((double)question->above_ns * inquiry->steps_per_ns + 1.001, 0x1p63);
    }
    NSP_EACH (bin, &bins)
        groups.others += bin->first < groups.slow ? bin->count : 0;
    groups.low = bin_at(&bins, groups.others / 4)->first;
    groups.high = bin_at(&bins, groups.others * 3 / 4 - (groups.others > 1))->end;
    return groups;
}

static struct groups divide_stored(const struct inquiry *inquiry)
{
    const struct nsp_subject *subject = &inquiry->explanation->subject;
    NSP_CLEANUP(nsp_histogram_deinit) struct nsp_histogram durations = {0};
    NSP_AUTO_VECTOR struct nsp_function_rows rows =
        nsp_summary_functions(inquiry->trace->whole, inquiry->question->times);
    NSP_EACH (row, &rows)
        if (subject->functions && subject->functions[row->function] && row->durations)
            nsp_histogram_merge(&durations, row->durations, &(size_t){0});
    return divide(inquiry, &durations);
}

static uint64_t steps_of(const struct inquiry *inquiry, const struct nsp_instance *instance)
{
    return nsp_ns_of_steps(instance->duration_ns, inquiry->steps_per_ns);
}

static void count_instance(void *context, const struct nsp_instance *instance)
{
    struct inquiry *inquiry = context;
    inquiry->seen++;
    nsp_histogram_add(&inquiry->durations, steps_of(inquiry, instance), &(size_t){0});
}

static void hold_slow(struct inquiry *inquiry, const struct nsp_instance *instance)
{
    struct nsp_worst_case *slowest = &inquiry->explanation->slowest;
    if (!inquiry->slow++ || instance->duration_ns > slowest->duration_ns)
        *slowest = nsp_worst_case_of(instance);
    inquiry->slow_ns += (double)instance->duration_ns;
    inquiry->held_bytes += sizeof *instance + instance->entries.count * sizeof(struct nsp_entry) +
                           instance->words.count * sizeof(uint64_t) +
                           instance->results.count * sizeof(struct nsp_datum);
    if (inquiry->held_bytes <= MOST_HELD_BYTES)
        NSP_PUSH(&inquiry->held, nsp_instance_copy(instance));
}

static void sort_instance(void *context, const struct nsp_instance *instance)
{
    struct inquiry *inquiry = context;
    uint64_t steps = steps_of(inquiry, instance);
    count_instance(inquiry, instance);
    if (steps >= inquiry->groups.slow) {
        hold_slow(inquiry, instance);
        return;
    }
    nsp_value_samples_add(inquiry->samples, instance, false, NSP_NO_BLAME);
    if (steps < inquiry->groups.low || steps >= inquiry->groups.high)
        return;
    inquiry->typical++;
    inquiry->typical_ns += (double)instance->duration_ns;
    nsp_jury_add_typical(inquiry->jury, instance);
}

static void judge_if_slow(void *context, const struct nsp_instance *instance)
{
    struct inquiry *inquiry = context;
    if (steps_of(inquiry, instance) < inquiry->groups.slow)
        return;
    double extra_ns = (double)instance->duration_ns - inquiry->explanation->typical_ns;
    nsp_value_samples_add(inquiry->samples, instance, true,
                          nsp_jury_judge(inquiry->jury, instance, extra_ns));
}

static struct nsp_error *run_pass(struct inquiry *inquiry,
                                  void (*take)(void *, const struct nsp_instance *))
{
    struct nsp_instance_walk walk = {.places = take == count_instance ? NULL : &inquiry->places,
                                     .times = inquiry->question->times,
                                     .take = take,
                                     .context = inquiry};
    NSP_TRY(nsp_walk_instances(inquiry->trace, &inquiry->explanation->subject, &walk));
    inquiry->explanation->incomplete = walk.incomplete;
    inquiry->explanation->warm_up = walk.warm_up;
    inquiry->explanation->rejected = walk.rejected;
    return NULL;
}

static struct nsp_error *sort_instances(struct inquiry *inquiry)
{
    release_held(inquiry);
    nsp_histogram_deinit(&inquiry->durations);
    nsp_jury_destroy(inquiry->jury);
    nsp_value_samples_destroy(inquiry->samples);
    inquiry->jury =
        nsp_jury_create(&inquiry->places, nsp_catalog_faults(inquiry->trace->whole->catalog),
                        inquiry->explanation->thinned);
    inquiry->samples = nsp_value_samples_create(inquiry->trace->whole->catalog, &inquiry->places);
    inquiry->held_bytes = inquiry->seen = inquiry->slow = inquiry->typical = 0;
    inquiry->slow_ns = inquiry->typical_ns = 0;
    return run_pass(inquiry, sort_instance);
}

/* The stored durations save a pass, unless they prove to be of other calls than the timeline
 * yields, as under recursion. For a thinned timeline they alone know the short calls. */
static struct nsp_error *gather(struct inquiry *inquiry)
{
    const struct nsp_trace *trace = inquiry->trace;
    bool only_stored_tell = trace->whole->catalog->omitted.min_ns;
    if (!trace->filter_text && !inquiry->question->query->given)
        inquiry->groups = divide_stored(inquiry);
    if (inquiry->groups.instances) {
        NSP_TRY(sort_instances(inquiry));
        if (only_stored_tell || inquiry->seen == inquiry->groups.instances)
            return NULL;
    } else {
        NSP_TRY(run_pass(inquiry, count_instance));
    }
    inquiry->groups = divide(inquiry, &inquiry->durations);
    return inquiry->groups.instances ? sort_instances(inquiry) : NULL;
}

static enum nsp_verdict sum_up(const struct inquiry *inquiry)
{
    struct nsp_explanation *explanation = inquiry->explanation;
    const struct groups *groups = &inquiry->groups;
    explanation->instances = groups->instances;
    explanation->median_ns = groups->median / inquiry->steps_per_ns;
    explanation->slow = inquiry->slow;
    explanation->typical = inquiry->typical;
    explanation->threshold_ns = inquiry->question->percentile > 0
                                    ? (double)groups->slow / inquiry->steps_per_ns
                                    : (double)inquiry->question->above_ns;
    explanation->slow_ns = inquiry->slow ? inquiry->slow_ns / (double)inquiry->slow : 0;
    /* Thinning may have left only the longer of the typical ones. */
    bool all_typical = (double)groups->low / inquiry->steps_per_ns >=
                       (double)inquiry->trace->whole->catalog->omitted.min_ns;
    explanation->typical_ns = inquiry->typical && all_typical
                                  ? inquiry->typical_ns / (double)inquiry->typical
                                  : explanation->median_ns;
    if (groups->instances < NSP_FEWEST_INSTANCES)
        return NSP_TOO_FEW;
    if (!inquiry->slow)
        return NSP_NONE_SLOW;
    return groups->instances < inquiry->slow + NSP_FEWEST_OTHERS ? NSP_TOO_FEW_OTHERS
                                                                 : NSP_EXPLAINED;
}

/* Whether code that merely ran longer could owe that to the machine, or to the hooks. */
static bool could_be_noise(const struct nsp_explanation *explanation, const struct nsp_blame *blame)
{
    double affected = (double)blame->instances, all = (double)explanation->instances;
    double usual_ns = blame->usual_measure / affected;
    if (blame->measure < BUSY_CORE_SLOWDOWN * blame->usual_measure)
        return true;
    double extra_ns = blame->their_extra_ns;
    if (usual_ns >= EXPOSED_SHARE * explanation->typical_ns && explanation->slow > 2) {
        if (blame->instances < FEWEST_STALLS && 2 * blame->instances < explanation->slow)
            return true;
        extra_ns -= blame->worst.extra_ns;
    }
    double interrupts = fmin(affected, FEWEST_STALLS + all * usual_ns * INTERRUPTS_PER_NS);
    double new_blocks = fmin(affected, all * blame->calls / affected / CALLS_PER_BLOCK);
    return extra_ns <= blame->error_ns + affected * CACHE_MISSES_NS + interrupts * INTERRUPT_NS +
                           new_blocks * NEW_BLOCK_NS;
}

static bool stands_out(const struct nsp_explanation *explanation, const struct nsp_blame *blame)
{
    double slow = (double)explanation->slow;
    double extra_ns = slow * (explanation->slow_ns - explanation->typical_ns);
    if (!blame->instances || (blame->extra_ns < NOTABLE_TIME * extra_ns &&
                              (double)blame->instances < NOTABLE_INSTANCES * slow))
        return false;
    if (blame->kind == NSP_CAUSE_PREEMPTED && blame->extra_ns < NOTABLE_SCHEDULING * extra_ns)
        return (double)blame->instances >= NOTABLE_INSTANCES * slow &&
               blame->extra_ns >= NOTABLE_TIME * extra_ns;
    return blame->kind != NSP_CAUSE_LONGER || !could_be_noise(explanation, blame);
}

static char *name_callers(const struct inquiry *inquiry, uint32_t place)
{
    const struct nsp_place *places = inquiry->places.items;
    char *path = NULL;
    while (place && places[place].function != NSP_NO_FUNCTION) {
        place = places[place].parent;
        NSP_AUTO_FREE char *inner = path;
        path =
            nsp_subject_place_name(&inquiry->explanation->subject, inquiry->trace, &places[place]);
        if (inner)
            nsp_text_append(&path, " > ", "%s", inner);
    }
    return path;
}

/* A thread that changes its affinity is blocked while it is moved. An ordinary wait may end on
 * another CPU too, but not every time, and takes longer. */
static bool waits_to_move(const struct nsp_blame *blame, const char *name)
{
    return blame->kind == NSP_CAUSE_BLOCKED && blame->moving_waits >= MOVING_SHARE * blame->waits &&
           (strstr(name, "setaffinity") ||
            (blame->waits >= FEWEST_MOVES &&
             blame->measure <= blame->waits * LONGEST_WAIT_TO_MOVE_NS));
}

static void add_cause(const struct inquiry *inquiry, const struct nsp_blame *blame, uint32_t number)
{
    struct nsp_explanation *explanation = inquiry->explanation;
    const struct nsp_place *place = &inquiry->places.items[blame->worst.place];
    double affected = (double)blame->instances;
    struct nsp_cause cause = {
        .kind = blame->kind,
        .place = *place,
        .name = nsp_subject_place_name(&explanation->subject, inquiry->trace, place),
        .callers = name_callers(inquiry, blame->worst.place),
        .extra_ns = blame->extra_ns / (double)explanation->slow,
        .instances = blame->instances,
        .their_extra_ns = blame->their_extra_ns / affected,
        .measure = blame->measure / affected,
        .usual_measure = blame->usual_measure / affected,
        .is_scaled = blame->scaled_ns > NOTABLE_SCALING * blame->usual_measure,
        .may_be_overhead = blame->their_extra_ns <= blame->error_ns,
        .worst = blame->worst};
    if (waits_to_move(blame, cause.name)) {
        cause.kind = NSP_CAUSE_MIGRATED;
        cause.measure = blame->moving_waits / affected;
        cause.usual_measure *= blame->moving_waits / blame->measure;
        cause.worst.wait = (struct nsp_stretch){0};
    }
    NSP_EACH (telltale, &explanation->telltales)
        if (!cause.telltale && telltale->blame == number)
            cause.telltale = telltale;
    explanation->unexplained_ns -= cause.extra_ns;
    NSP_PUSH(&explanation->causes, cause);
}

/* Where the waits to move name a function, the migrations' other costs go with them. */
static void merge_migrations(struct nsp_explanation *explanation)
{
    struct nsp_cause *anywhere = NULL, *named = NULL;
    NSP_EACH (cause, &explanation->causes)
        if (cause->kind == NSP_CAUSE_MIGRATED)
            *(cause->worst.place || anywhere ? &named : &anywhere) = cause;
    if (!anywhere || !named)
        return;
    named->extra_ns += anywhere->extra_ns;
    named->instances = NSP_MAX(named->instances, anywhere->instances);
    named->their_extra_ns = named->extra_ns * (double)explanation->slow / (double)named->instances;
    free(anywhere->name);
    *anywhere = explanation->causes.items[--explanation->causes.count];
}

static int by_falling_extra(const void *left, const void *right)
{
    const struct nsp_cause *a = left, *b = right;
    return a->extra_ns != b->extra_ns ? NSP_COMPARE(b->extra_ns, a->extra_ns)
                                      : strcmp(a->name, b->name);
}

static struct nsp_error *find_causes(struct inquiry *inquiry)
{
    struct nsp_explanation *explanation = inquiry->explanation;
    if (inquiry->held_bytes > MOST_HELD_BYTES)
        NSP_TRY(run_pass(inquiry, judge_if_slow));
    else
        NSP_EACH (instance, &inquiry->held)
            judge_if_slow(inquiry, instance);
    explanation->telltales = nsp_find_telltales(inquiry->samples);
    explanation->unexplained_ns = explanation->slow_ns - explanation->typical_ns;
    const struct nsp_blames *blames = nsp_jury_blames(inquiry->jury);
    for (uint32_t i = 0; i < blames->count; i++)
        if (stands_out(explanation, &blames->items[i]))
            add_cause(inquiry, &blames->items[i], i);
    merge_migrations(explanation);
    NSP_SORT(&explanation->causes, by_falling_extra);

    size_t sought = 0;
    NSP_EACH (cause, &explanation->causes)
        if (cause->worst.wait.end_ns && sought++ < MOST_LOCKS_SOUGHT)
            NSP_TRY(nsp_find_lock(inquiry->trace, cause->worst.stretch.start_ns, cause->worst.wait,
                                  &cause->lock));
    if (!explanation->causes.count && !explanation->telltales.count)
        explanation->verdict = NSP_NOTHING_STANDS_OUT;
    return NULL;
}

struct nsp_error *nsp_explain(struct nsp_trace *trace, const struct nsp_question *question,
                              struct nsp_explanation *out)
{
    *out = (struct nsp_explanation){.thinned = trace->whole->catalog->omitted.min_ns ||
                                               trace->focus.sieve.least_steps};
    NSP_TRY(nsp_subject_init(&out->subject, trace, question->name, question->query));
    NSP_TRY(nsp_subject_keep_only(&out->subject, trace, &question->functions));
    out->from_ns =
        nsp_ns_of_steps(nsp_subject_allow_for_budget(&out->subject, trace), trace->whole->step_ns);
    NSP_CLEANUP(end_inquiry)
    struct inquiry inquiry = {.trace = trace,
                              .question = question,
                              .explanation = out,
                              .steps_per_ns = 1 / trace->whole->step_ns};
    nsp_places_init(&inquiry.places, out->subject.function);
    NSP_TRY(gather(&inquiry));
    out->verdict = sum_up(&inquiry);
    return out->verdict == NSP_EXPLAINED ? find_causes(&inquiry) : NULL;
}

void nsp_explanation_deinit(struct nsp_explanation *explanation)
{
    NSP_EACH (cause, &explanation->causes) {
        free(cause->name);
        free(cause->callers);
    }
    NSP_RELEASE(&explanation->causes);
    NSP_RELEASE(&explanation->telltales);
    nsp_subject_deinit(&explanation->subject);
}
