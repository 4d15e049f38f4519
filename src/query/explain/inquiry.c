#include "query/explain/inquiry.h"

#include <math.h>

#include "text/text.h"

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

void nsp_inquiry_begin(struct nsp_inquiry *inquiry)
{
    const struct nsp_trace *trace = inquiry->trace;
    const struct nsp_catalog *catalog = trace->whole->catalog;
    nsp_inquiry_deinit(inquiry);
    inquiry->explanation->thinned = catalog->omitted.min_ns || trace->focus.sieve.least_steps;
    nsp_places_init(&inquiry->places, inquiry->explanation->subject.function);
    inquiry->jury = nsp_jury_create(&inquiry->places, nsp_catalog_faults(catalog),
                                    inquiry->explanation->thinned);
    inquiry->samples = nsp_value_samples_create(catalog, &inquiry->places);
    inquiry->slow = inquiry->typical = 0;
    inquiry->slow_ns = inquiry->typical_ns = 0;
}

void nsp_inquiry_deinit(struct nsp_inquiry *inquiry)
{
    nsp_jury_destroy(inquiry->jury);
    nsp_value_samples_destroy(inquiry->samples);
    nsp_places_deinit(&inquiry->places);
}

void nsp_inquiry_count_slow(struct nsp_inquiry *inquiry, struct nsp_worst_case instance)
{
    struct nsp_worst_case *slowest = &inquiry->explanation->slowest;
    if (!inquiry->slow++ || instance.duration_ns > slowest->duration_ns)
        *slowest = instance;
    inquiry->slow_ns += (double)instance.duration_ns;
}

void nsp_inquiry_take_other(struct nsp_inquiry *inquiry, const struct nsp_instance *instance,
                            double count, size_t value_samples)
{
    for (size_t i = 0; i < value_samples; i++)
        nsp_value_samples_add(inquiry->samples, instance, false, NSP_NO_BLAME);
    if (nsp_cohort_of(&inquiry->cohorts, instance->steps) != NSP_TYPICAL)
        return;
    inquiry->typical++;
    inquiry->typical_ns += (double)instance->duration_ns;
    nsp_jury_add_typical(inquiry->jury, instance, count);
}

static enum nsp_outcome verdict_of(const struct nsp_inquiry *inquiry)
{
    const struct nsp_cohorts *cohorts = &inquiry->cohorts;
    if (cohorts->instances < NSP_FEWEST_INSTANCES)
        return NSP_TOO_FEW;
    if (!inquiry->slow)
        return NSP_NONE_SLOW;
    return cohorts->instances < inquiry->slow + NSP_FEWEST_OTHERS ? NSP_TOO_FEW_OTHERS
                                                                  : NSP_EXPLAINED;
}

bool nsp_inquiry_sum_up(const struct nsp_inquiry *inquiry)
{
    double steps_per_ns = 1 / inquiry->trace->whole->step_ns;
    struct nsp_explanation *explanation = inquiry->explanation;
    const struct nsp_cohorts *cohorts = &inquiry->cohorts;
    explanation->instances = cohorts->instances;
    explanation->median_ns = cohorts->median / steps_per_ns;
    explanation->slow = inquiry->slow;
    explanation->typical = inquiry->typical;
    /* A duration is rounded to the nearest step before it is compared. */
    explanation->threshold_ns = inquiry->question->percentile > 0
                                    ? fmax((double)cohorts->slow - 0.5, 0) / steps_per_ns
                                    : (double)inquiry->question->above_ns;
    explanation->slow_ns = inquiry->slow ? inquiry->slow_ns / (double)inquiry->slow : 0;
    /* Thinning may have left only the longer of the typical ones. */
    bool all_typical = (double)cohorts->low / steps_per_ns >=
                       (double)inquiry->trace->whole->catalog->omitted.min_ns;
    explanation->typical_ns = inquiry->typical && all_typical
                                  ? inquiry->typical_ns / (double)inquiry->typical
                                  : explanation->median_ns;
    explanation->verdict = verdict_of(inquiry);
    return explanation->verdict == NSP_EXPLAINED;
}

void nsp_inquiry_judge(struct nsp_inquiry *inquiry, const struct nsp_instance *slow,
                       struct nsp_weight weight, size_t value_samples)
{
    double extra_ns = (double)slow->duration_ns - inquiry->explanation->typical_ns;
    uint32_t blame = nsp_jury_judge(inquiry->jury, slow, extra_ns, weight);
    for (size_t i = 0; i < value_samples; i++)
        nsp_value_samples_add(inquiry->samples, slow, true, blame);
}

/* Whether code that merely ran longer could owe that to the machine, or to the hooks. */
static bool could_be_noise(const struct nsp_explanation *explanation, const struct nsp_blame *blame)
{
    double affected = blame->instances, all = (double)explanation->instances;
    double usual_ns = blame->usual_measure / affected;
    if (blame->measure < BUSY_CORE_SLOWDOWN * blame->usual_measure)
        return true;
    double extra_ns = blame->their_extra_ns;
    if (usual_ns >= EXPOSED_SHARE * explanation->typical_ns && explanation->slow > 2) {
        if (blame->instances < FEWEST_STALLS && 2 * affected < (double)explanation->slow)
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
    if (blame->instances <= 0 ||
        (blame->extra_ns < NOTABLE_TIME * extra_ns && blame->instances < NOTABLE_INSTANCES * slow))
        return false;
    if (blame->kind == NSP_CAUSE_PREEMPTED && blame->extra_ns < NOTABLE_SCHEDULING * extra_ns)
        return blame->instances >= NOTABLE_INSTANCES * slow &&
               blame->extra_ns >= NOTABLE_TIME * extra_ns;
    return blame->kind != NSP_CAUSE_LONGER || !could_be_noise(explanation, blame);
}

static char *name_callers(const struct nsp_inquiry *inquiry, uint32_t place)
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

static void add_cause(const struct nsp_inquiry *inquiry, const struct nsp_blame *blame,
                      uint32_t number)
{
    struct nsp_explanation *explanation = inquiry->explanation;
    const struct nsp_place *place = &inquiry->places.items[blame->worst.place];
    double affected = blame->instances;
    struct nsp_cause cause = {
        .kind = blame->kind,
        .place = *place,
        .name = nsp_subject_place_name(&explanation->subject, inquiry->trace, place),
        .callers = name_callers(inquiry, blame->worst.place),
        .extra_ns = blame->extra_ns / (double)explanation->slow,
        .instances = (uint64_t)fmax(round(affected), 1),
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

void nsp_inquiry_conclude(const struct nsp_inquiry *inquiry)
{
    struct nsp_explanation *explanation = inquiry->explanation;
    explanation->telltales = nsp_find_telltales(inquiry->samples);
    explanation->unexplained_ns = explanation->slow_ns - explanation->typical_ns;
    const struct nsp_blames *blames = nsp_jury_blames(inquiry->jury);
    for (uint32_t i = 0; i < blames->count; i++)
        if (stands_out(explanation, &blames->items[i]))
            add_cause(inquiry, &blames->items[i], i);
    merge_migrations(explanation);
    NSP_SORT(&explanation->causes, by_falling_extra);
    if (!explanation->causes.count && !explanation->telltales.count)
        explanation->verdict = NSP_NOTHING_STANDS_OUT;
}
