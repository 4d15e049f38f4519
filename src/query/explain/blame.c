#include "query/explain/blame.h"

#include <math.h>

#define IN_STEP 1.5 /* A callee multiplied by at most this times its caller just follows it. */
#define DOMINANT_SHARE 0.7 /* Of a new path's time, for the blame to pass down to a callee. */
#define LOOP_TURN_NS 250   /* The most that a caller's loop, or a counted leaf, adds to a call. */
#define LOOP_CALLS 2       /* The most calls in a turn of such a loop. */
#define COLD_CACHE_NS 1e5  /* The most that a migration slows the code after it. */
#define LARGE_PART 0.1     /* Of an instance's extra time. */
#define SLOW_FAULT 2.0     /* The most that a page fault is held to take, in plain ones. */

#define NOBODY UINT32_MAX

struct usual {
    double calls, running_ns, blocked_ns, error_ns, faults;
};

/* How an entry of the slow instance differs from the typical ones'. */
struct difference {
    struct usual usual;
    uint32_t parent;
    uint32_t origin;          /* The entry whose extra calls bring on this one's, or NOBODY. */
    uint32_t busiest_child;   /* Of those that are origins, by extra calls; or NOBODY. */
    double factor;            /* Of its calls; infinite on a new path. */
    double often_ns, long_ns; /* The extra running time: due to more calls, and the rest. */
    double fault_ns;          /* Taken out of those two. */
    double subtree_often_ns, children_extra_calls;
    double often_error_ns; /* What the extra hooks leave in doubt. */
};

/* What one instance adds to a blame. */
struct charge {
    uint32_t blame, place;
    double ns, place_ns; /* The second is the most from one place. */
    double measure, usual_measure, calls, error_ns, waits, moving_waits, scaled_ns;
};

struct nsp_jury {
    const struct nsp_places *places;
    const struct nsp_trace_counter *faults;
    bool thinned;

    /* Sums over the typical instances. */
    double typical;
    struct NSP_VECTOR(struct usual) by_place;
    double preempted_ns, moving_ns, migrations;

    struct nsp_blames blames;
    struct nsp_map blame_numbers; /* From 1. */

    /* For the instance in hand. */
    struct NSP_VECTOR(struct difference) differences;
    struct NSP_VECTOR(uint32_t) entry_of_place;
    struct NSP_VECTOR(struct charge) charges;
    struct NSP_VECTOR(uint32_t) charge_of_blame; /* Stale unless that charge names the blame. */
};

struct nsp_jury *nsp_jury_create(const struct nsp_places *places,
                                 const struct nsp_trace_counter *faults, bool thinned)
{
    struct nsp_jury *jury = nsp_alloc(1, sizeof *jury);
    *jury = (struct nsp_jury){.places = places, .faults = faults, .thinned = thinned};
    return jury;
}

void nsp_jury_destroy(struct nsp_jury *jury)
{
    if (!jury)
        return;
    NSP_RELEASE(&jury->by_place);
    NSP_RELEASE(&jury->blames);
    nsp_map_deinit(&jury->blame_numbers);
    NSP_RELEASE(&jury->differences);
    NSP_RELEASE(&jury->entry_of_place);
    NSP_RELEASE(&jury->charges);
    NSP_RELEASE(&jury->charge_of_blame);
    free(jury);
}

static void cover_places(struct nsp_jury *jury)
{
    while (jury->by_place.count < jury->places->count) {
        NSP_PUSH(&jury->by_place, {0});
        NSP_PUSH(&jury->entry_of_place, 0);
    }
}

void nsp_jury_add_typical(struct nsp_jury *jury, const struct nsp_instance *instance, double count)
{
    cover_places(jury);
    NSP_EACH (entry, &instance->entries) {
        struct usual *sums = &jury->by_place.items[entry->place];
        sums->calls += count * (double)(int64_t)entry->calls;
        sums->running_ns += count * (double)entry->running_ns;
        sums->blocked_ns += count * (double)(int64_t)entry->blocked_ns;
        sums->error_ns += count * (double)(int64_t)entry->error_ns;
        sums->faults += count * entry->faults;
    }
    jury->typical += count;
    jury->preempted_ns += count * (double)(int64_t)instance->preempted_ns;
    jury->moving_ns += count * (double)(int64_t)instance->moving_ns;
    jury->migrations += count * (double)(int64_t)instance->migrations;
}

static double mean(const struct nsp_jury *jury, double sum)
{
    return jury->typical > 0 ? fmax(sum, 0) / jury->typical : 0;
}

static const struct nsp_place *place_of(const struct nsp_jury *jury, const struct nsp_entry *entry)
{
    return &jury->places->items[entry->place];
}

/* Faults that merely come with more calls stay with those. One sample more than usual means
 * nothing: of instances that fault alike, some must get it. */
static void take_fault_time(const struct nsp_jury *jury, const struct nsp_entry *entry,
                            struct difference *difference)
{
    if (!entry->faults || !jury->faults)
        return;
    bool is_new = isinf(difference->factor);
    double extra =
        entry->faults - difference->usual.faults * (is_new ? 1 : fmax(difference->factor, 1));
    extra -= jury->faults->period > 1 ? (double)jury->faults->period : 0;
    double *ns = is_new ? &difference->often_ns : &difference->long_ns;
    difference->fault_ns = fmin(*ns, fmax(extra, 0) * SLOW_FAULT * (double)jury->faults->fault_ns);
    *ns -= difference->fault_ns;
}

static struct difference differ(const struct nsp_jury *jury, const struct nsp_entry *entry)
{
    const struct usual *sums = &jury->by_place.items[entry->place];
    struct usual usual = {mean(jury, sums->calls), mean(jury, sums->running_ns),
                          mean(jury, sums->blocked_ns), mean(jury, sums->error_ns),
                          mean(jury, sums->faults)};
    struct difference difference = {.usual = usual,
                                    .parent =
                                        jury->entry_of_place.items[place_of(jury, entry)->parent],
                                    .origin = NOBODY,
                                    .busiest_child = NOBODY,
                                    .factor = 1};
    double extra_ns = fmax((double)entry->running_ns - usual.running_ns, 0);
    if (!jury->thinned && place_of(jury, entry)->kind != NSP_PLACE_PROBE)
        difference.factor =
            usual.calls < NSP_RARE_CALLS ? INFINITY : (double)entry->calls / usual.calls;
    if (isinf(difference.factor))
        difference.often_ns = extra_ns;
    else if (difference.factor > 1)
        difference.often_ns = fmin(extra_ns, usual.running_ns * (difference.factor - 1));
    difference.long_ns = extra_ns - difference.often_ns;
    take_fault_time(jury, entry, &difference);
    difference.subtree_often_ns = difference.often_ns;
    difference.often_error_ns = fmax((double)entry->error_ns - usual.error_ns, 0);
    return difference;
}

static void find_differences(struct nsp_jury *jury, const struct nsp_instance *slow)
{
    cover_places(jury);
    jury->differences.count = 0;
    NSP_EACH (entry, &slow->entries) {
        jury->entry_of_place.items[entry->place] = (uint32_t)jury->differences.count;
        NSP_PUSH(&jury->differences, differ(jury, entry));
    }
    struct difference *all = jury->differences.items;
    for (size_t i = jury->differences.count; i-- > 1;)
        all[all[i].parent].subtree_often_ns += all[i].subtree_often_ns;
}

/* Extra calls are blamed where they start to multiply. Along a new path that is the deepest call
 * that holds most of the time, short of the body of a loop. */
static bool follows_caller(const struct nsp_jury *jury, const struct nsp_instance *slow,
                           uint32_t at)
{
    const struct difference *own = &jury->differences.items[at];
    const struct difference *caller = &jury->differences.items[own->parent];
    if (!at || caller->origin == NOBODY)
        return false;
    if (!isinf(caller->factor))
        return own->factor <= IN_STEP * caller->factor;
    return caller->origin != own->parent ||
           slow->entries.items[at].calls > slow->entries.items[own->parent].calls ||
           own->subtree_often_ns <= DOMINANT_SHARE * caller->subtree_often_ns;
}

static double extra_calls(const struct nsp_jury *jury, const struct nsp_instance *slow, uint32_t at)
{
    return (double)slow->entries.items[at].calls - jury->differences.items[at].usual.calls;
}

static void find_origins(struct nsp_jury *jury, const struct nsp_instance *slow)
{
    struct difference *all = jury->differences.items;
    for (uint32_t i = 0; i < jury->differences.count; i++) {
        struct difference *caller = &all[all[i].parent];
        if (all[i].factor <= 1)
            continue;
        all[i].origin = follows_caller(jury, slow, i) ? caller->origin : i;
        if (!i || all[i].origin != i)
            continue;
        caller->children_extra_calls += extra_calls(jury, slow, i);
        if (caller->busiest_child == NOBODY ||
            extra_calls(jury, slow, i) > extra_calls(jury, slow, caller->busiest_child))
            caller->busiest_child = i;
    }
}

/* The loop that makes the extra calls runs longer too, and has the time of counted leaves. One that
 * calls many things, such as an interpreter's, keeps its time. */
static void blame_loops_on_their_calls(struct nsp_jury *jury, const struct nsp_instance *slow)
{
    NSP_EACH (caller, &jury->differences) {
        if (caller->busiest_child == NOBODY)
            continue;
        struct difference *child = &jury->differences.items[caller->busiest_child];
        double turns = extra_calls(jury, slow, caller->busiest_child);
        if (child->factor < IN_STEP || caller->long_ns > LOOP_TURN_NS * turns ||
            caller->children_extra_calls > LOOP_CALLS * turns)
            continue;
        child->often_ns += caller->long_ns;
        child->often_error_ns += caller->often_error_ns;
        caller->long_ns = caller->often_error_ns = 0;
    }
}

static uint32_t blame_for(struct nsp_jury *jury, enum nsp_cause_kind kind, uint32_t place)
{
    uint32_t function = jury->places->items[place].function;
    uint64_t site = function == NSP_NO_FUNCTION ? UINT64_C(1) << 32 | place : function;
    uint64_t key = site * NSP_CAUSE_KINDS + kind, number = nsp_map_get(&jury->blame_numbers, key);
    if (!number) {
        NSP_PUSH(&jury->blames, {.kind = kind, .worst.place = place});
        NSP_PUSH(&jury->charge_of_blame, 0);
        nsp_map_put(&jury->blame_numbers, key, number = jury->blames.count);
    }
    return (uint32_t)number - 1;
}

static void charge(struct nsp_jury *jury, enum nsp_cause_kind kind, struct charge more)
{
    if (more.ns <= 0)
        return;
    uint32_t blame = blame_for(jury, kind, more.place), *at = &jury->charge_of_blame.items[blame];
    if (*at >= jury->charges.count || jury->charges.items[*at].blame != blame) {
        *at = (uint32_t)jury->charges.count;
        NSP_PUSH(&jury->charges, {.blame = blame});
    }
    struct charge *sum = &jury->charges.items[*at];
    if (more.ns > sum->place_ns) {
        sum->place = more.place;
        sum->place_ns = more.ns;
    }
    sum->ns += more.ns;
    sum->measure += more.measure;
    sum->usual_measure += more.usual_measure;
    sum->scaled_ns += more.scaled_ns;
    sum->calls += more.calls;
    sum->error_ns += more.error_ns;
    sum->waits += more.waits;
    sum->moving_waits += more.moving_waits;
}

static void charge_entry(struct nsp_jury *jury, const struct nsp_entry *entry,
                         const struct difference *difference)
{
    double calls = (double)entry->calls,
           running_ns = (double)entry->running_ns - difference->fault_ns;
    double blocked_ns = (double)entry->blocked_ns;
    const struct usual *usual = &difference->usual;
    charge(jury, NSP_CAUSE_LONGER,
           (struct charge){.place = entry->place,
                           .ns = difference->long_ns,
                           .measure = running_ns,
                           .usual_measure = running_ns - difference->long_ns,
                           .scaled_ns = running_ns - difference->long_ns - usual->running_ns,
                           .calls = calls,
                           .error_ns = (double)entry->error_ns + usual->error_ns});
    charge(jury, NSP_CAUSE_MORE_OFTEN,
           (struct charge){.place = entry->place,
                           .ns = difference->often_ns,
                           .measure = calls,
                           .usual_measure = usual->calls,
                           .error_ns = difference->often_error_ns});
    charge(jury, NSP_CAUSE_PAGE_FAULTS,
           (struct charge){.place = entry->place,
                           .ns = difference->fault_ns,
                           .measure = entry->faults,
                           .usual_measure = usual->faults});
    bool suspended = place_of(jury, entry)->kind == NSP_PLACE_SUSPENSION;
    charge(jury, suspended ? NSP_CAUSE_SUSPENDED : NSP_CAUSE_BLOCKED,
           (struct charge){.place = entry->place,
                           .ns = blocked_ns - usual->blocked_ns,
                           .measure = blocked_ns,
                           .usual_measure = usual->blocked_ns,
                           .waits = entry->waits,
                           .moving_waits = entry->moving_waits});
}

/* Takes the extra running time away from the entries, if cold caches could account for all of it.
 */
static double take_cold_cache_time(struct nsp_jury *jury, const struct nsp_instance *slow)
{
    double ns = 0, moves = (double)slow->migrations - mean(jury, jury->migrations);
    NSP_EACH (difference, &jury->differences)
        ns += difference->long_ns;
    if (moves < 1 - NSP_RARE_CALLS || ns > moves * COLD_CACHE_NS)
        return 0;
    NSP_EACH (difference, &jury->differences)
        difference->long_ns = 0;
    return ns;
}

static void charge_scheduler(struct nsp_jury *jury, const struct nsp_instance *slow)
{
    double preempted_ns = (double)slow->preempted_ns, usual_ns = mean(jury, jury->preempted_ns);
    charge(jury, NSP_CAUSE_PREEMPTED,
           (struct charge){
               .ns = preempted_ns - usual_ns, .measure = preempted_ns, .usual_measure = usual_ns});
    double moving_ns = fmax((double)slow->moving_ns - mean(jury, jury->moving_ns), 0);
    charge(jury, NSP_CAUSE_MIGRATED,
           (struct charge){.ns = moving_ns + take_cold_cache_time(jury, slow),
                           .measure = (double)slow->migrations,
                           .usual_measure = mean(jury, jury->migrations)});
}

static void draw_up_charges(struct nsp_jury *jury, const struct nsp_instance *slow)
{
    find_differences(jury, slow);
    find_origins(jury, slow);
    blame_loops_on_their_calls(jury, slow);
    struct difference *all = jury->differences.items;
    for (uint32_t i = 0; i < jury->differences.count; i++)
        if (all[i].origin != NOBODY && all[i].origin != i) {
            all[all[i].origin].often_ns += all[i].often_ns;
            all[all[i].origin].often_error_ns += all[i].often_error_ns;
            all[i].often_ns = 0;
        }
    jury->charges.count = 0;
    charge_scheduler(jury, slow);
    for (size_t i = 0; i < slow->entries.count; i++)
        charge_entry(jury, &slow->entries.items[i], &all[i]);
}

struct nsp_worst_case nsp_worst_case_of(const struct nsp_instance *instance)
{
    return (struct nsp_worst_case){.stretch = instance->stretch,
                                   .last_thread = instance->last_thread,
                                   .duration_ns = instance->duration_ns,
                                   .events = nsp_instance_events(instance)};
}

static void add_charge(struct nsp_jury *jury, const struct nsp_instance *slow,
                       const struct charge *charge, double extra_ns, struct nsp_weight weight)
{
    struct nsp_blame *blame = &jury->blames.items[charge->blame];
    blame->extra_ns += weight.time * charge->ns;
    if (charge->ns < LARGE_PART * extra_ns)
        return;
    blame->instances += weight.count;
    blame->their_extra_ns += weight.count * charge->ns;
    blame->measure += weight.count * charge->measure;
    blame->usual_measure += weight.count * charge->usual_measure;
    blame->scaled_ns += weight.count * charge->scaled_ns;
    blame->calls += weight.count * charge->calls;
    blame->error_ns += weight.count * charge->error_ns;
    blame->waits += weight.count * charge->waits;
    blame->moving_waits += weight.count * charge->moving_waits;
    if (charge->ns <= blame->worst.extra_ns)
        return;
    blame->worst = nsp_worst_case_of(slow);
    blame->worst.extra_ns = charge->ns;
    blame->worst.place = charge->place;
    if (blame->kind == NSP_CAUSE_BLOCKED && slow->longest_wait_place == charge->place)
        blame->worst.wait = slow->longest_wait;
}

uint32_t nsp_jury_judge(struct nsp_jury *jury, const struct nsp_instance *slow, double extra_ns,
                        struct nsp_weight weight)
{
    if (extra_ns <= 0)
        return NSP_NO_BLAME;
    draw_up_charges(jury, slow);
    double charged_ns = 0;
    NSP_EACH (each, &jury->charges)
        charged_ns += each->ns;
    const struct charge *largest = NULL;
    NSP_EACH (each, &jury->charges) {
        /* What the instance saved elsewhere is shared out, so the parts never exceed the whole. */
        each->ns *= fmin(extra_ns / charged_ns, 1);
        add_charge(jury, slow, each, extra_ns, weight);
        if (!largest || each->ns > largest->ns)
            largest = each;
    }
    return largest ? largest->blame : NSP_NO_BLAME;
}

const struct nsp_blames *nsp_jury_blames(const struct nsp_jury *jury)
{
    return &jury->blames;
}
