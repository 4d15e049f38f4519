#include "analysis/noise.h"

#include <math.h>

/* The machine's part. Ratios are natural logarithms, so 0.03 is about 3%. */
#define LEAST_DRIFT 0.03 /* Allowed however still the peers stood. */
#define BLIND_DRIFT 0.08 /* Allowed with no peer, or for a single call. */
#define SCATTERS 2.5     /* Of the peers about their drift. */
#define STEADY_REACH 0.15
#define FICKLE_REACH 1.5
#define CROWDED_DRIFT 0.2 /* Of fickle code, where other work shares its caches. */
#define UNKNOWN_FICKLENESS 0.1
#define CACHE_MISS_NS 60.0    /* Where the peers swing, any call may gain or lose one. */
#define MISPREDICTION_NS 30.0 /* The CPU's predictors may settle differently in each run. */
#define PEER_NS 200e3
#define PEER_SHARE 0.002

/* A function's own parts. */
#define UNSHARED_HOOK_ERROR 0.6 /* Of its bound: the rest is the same in both runs. */
#define DEVIATIONS 3.0
#define MOST_SHARED_SPREAD 0.25 /* The same calls mostly differ in the same way. */
#define STALL_MARGIN 1.05       /* A histogram gives their lengths only roughly. */
#define SEEN_STALL_NS 150e3
#define UNSEEN_STALL_NS 1e6

/* The scheduler's. */
#define NEARLY_ALL 0.9
#define REFILL_SHARE 0.01 /* Of the time preempted: what cold caches then cost. */
#define WAIT_DRIFT 0.05
#define WAKE_UP_NS 50e3
#define CROWDED_WAKE_UP_NS 500e3
#define LONGEST_PREEMPTION_NS 20e6
#define STRAY_BLOCKS 8.0 /* Any code may meet a few, as for a page from the disk. */

/* Of samples. */
#define FALSE_ALARMS 0.01 /* By the sampling alone, in all the rows of a comparison. */
#define PEER_SAMPLES 100

enum {
    FEWEST_PEERS = 3, /* To speak for the whole run. */
    MOST_PEERS = 64,
    ENOUGH_CALLS = 8, /* For their durations to show stalls and variation. */
};

/* One side of a pair, for one part of its time. */
struct reading {
    double cpu_ns, wait_ns;
    double stalls_ns; /* In its calls, and so maybe in its callees; not known to be off the CPU. */
};

/* A function with enough time to show how the machine's speed changed. */
struct peer {
    const struct nsp_pair *pair;
    double weight, ratio;
};

struct survey {
    struct nsp_conditions conditions;
    struct NSP_VECTOR(struct peer) peers; /* By rising ratio. */
    double cpu_ns[NSP_SIDES];
    double lost_ns[NSP_SIDES]; /* To preemption, as far as is known. */
    double blocks[NSP_SIDES];
    double movable_ns[NSP_SIDES]; /* In calls that only this side timed. */
};

static bool is_compared(const struct nsp_pair *pair)
{
    return !pair->unmatched && pair->sides[NSP_OLD].timed && pair->sides[NSP_NEW].timed;
}

static double calls_of(const struct nsp_observation *seen)
{
    return (double)NSP_MAX(seen->calls, 1);
}

static double share_of(const struct nsp_observation *seen, enum nsp_part part)
{
    double total_ns = seen->parts[NSP_PART_TOTAL].wall_ns;
    return total_ns > 0 ? fmin(seen->parts[part].wall_ns / total_ns, 1) : 1;
}

static struct reading read_side(const struct survey *survey, const struct nsp_pair *pair,
                                size_t side, enum nsp_part part)
{
    const struct nsp_observation *seen = &pair->sides[side];
    const struct nsp_timing *timing = &seen->parts[part], *total = &seen->parts[NSP_PART_TOTAL];
    if (!survey->conditions.knows_off_cpu)
        return (struct reading){.cpu_ns = timing->wall_ns, .stalls_ns = seen->shape.stalls_ns};
    /* The longest calls are taken to be off the CPU as much as the other stalls are, but any one
     * stall may have been on it. */
    const struct nsp_shape *shape = &seen->shape;
    double stalls_ns = fmax(shape->stalls_ns - total->off_cpu_ns, 0);
    double worst_ns = shape->worst_stalls_ns * stalls_ns / fmax(shape->stalls_ns, 1);
    return (struct reading){.cpu_ns = timing->wall_ns - timing->off_cpu_ns,
                            .wait_ns = timing->blocked_ns,
                            .stalls_ns = fmin(stalls_ns, fmax(worst_ns, shape->longest_stall_ns))};
}

/* From 0 to 1. Code that waits for memory swings with what else the machine does, and shows itself
 * by calls that are short or unlike each other. */
static double fickleness_of(const struct survey *survey, const struct nsp_pair *pair,
                            enum nsp_part part)
{
    double fickleness = 0;
    for (size_t side = 0; side < NSP_SIDES; side++) {
        const struct nsp_observation *seen = &pair->sides[side];
        double cpu_ns = read_side(survey, pair, side, part).cpu_ns;
        fickleness = fmax(fickleness, 3 * seen->parts[part].hook_error_ns / (cpu_ns + 1));
        fickleness = fmax(fickleness,
                          seen->calls < ENOUGH_CALLS ? UNKNOWN_FICKLENESS : seen->shape.variation);
    }
    return fmin(fickleness, 1);
}

/* The furthest that the machine alone is believed to move it. */
static double reach_of(const struct survey *survey, const struct nsp_pair *pair, enum nsp_part part)
{
    return STEADY_REACH + FICKLE_REACH * fickleness_of(survey, pair, part);
}

static double own_stalls(const struct nsp_observation *seen, struct reading self)
{
    return fmin(self.stalls_ns * share_of(seen, NSP_PART_SELF), self.cpu_ns);
}

static double clamp(double value, double reach)
{
    return fmin(fmax(value, -reach), reach);
}

static void add_peer(struct survey *survey, const struct nsp_pair *pair)
{
    double least_ns = INFINITY, each_ns[NSP_SIDES];
    for (size_t side = 0; side < NSP_SIDES; side++) {
        struct reading reading = read_side(survey, pair, side, NSP_PART_SELF);
        double ns = reading.cpu_ns - own_stalls(&pair->sides[side], reading);
        if (ns < fmax(PEER_NS, PEER_SHARE * survey->cpu_ns[side]) ||
            ns < PEER_SAMPLES * survey->conditions.periods_ns[side])
            return;
        least_ns = fmin(least_ns, ns);
        each_ns[side] = ns / calls_of(&pair->sides[side]);
    }
    double ratio = log(each_ns[NSP_NEW] / each_ns[NSP_OLD]);
    NSP_PUSH(&survey->peers, {pair, least_ns, clamp(ratio, reach_of(survey, pair, NSP_PART_SELF))});
}

static int by_falling_weight(const void *left, const void *right)
{
    const struct peer *a = left, *b = right;
    return a->weight != b->weight ? NSP_COMPARE(b->weight, a->weight)
                                  : NSP_COMPARE(a->pair, b->pair);
}

static int by_rising_ratio(const void *left, const void *right)
{
    const struct peer *a = left, *b = right;
    return NSP_COMPARE(a->ratio, b->ratio);
}

static void add_to_sums(struct survey *survey, const struct nsp_pair *pair, size_t side)
{
    const struct nsp_observation *seen = &pair->sides[side], *other = &pair->sides[!side];
    struct reading reading = read_side(survey, pair, side, NSP_PART_SELF);
    survey->cpu_ns[side] += reading.cpu_ns;
    survey->blocks[side] += seen->parts[NSP_PART_SELF].blocks;
    if (survey->conditions.knows_off_cpu)
        survey->lost_ns[side] += seen->parts[NSP_PART_SELF].off_cpu_ns - reading.wait_ns;
    else
        survey->lost_ns[side] += own_stalls(seen, reading);
    double shared = other->timed ? fmin(calls_of(other) / calls_of(seen), 1) : 0;
    survey->movable_ns[side] += (reading.cpu_ns + reading.wait_ns) * (1 - shared);
}

static void take_survey(struct survey *survey, const struct nsp_pair *pairs, size_t count)
{
    for (size_t i = 0; i < count * NSP_SIDES; i++)
        add_to_sums(survey, &pairs[i / NSP_SIDES], i % NSP_SIDES);
    for (size_t i = 0; i < count; i++)
        if (is_compared(&pairs[i]))
            add_peer(survey, &pairs[i]);
    NSP_SORT(&survey->peers, by_falling_weight);
    survey->peers.count = NSP_MIN(survey->peers.count, MOST_PEERS);
    NSP_SORT(&survey->peers, by_rising_ratio);
}

struct consensus {
    double drift, scatter;
    size_t peers;
};

/* No function is its own peer, so one that dominates the run cannot excuse its own change.
 */
static struct consensus consult_peers(const struct survey *survey, const struct nsp_pair *left_out)
{
    struct consensus others = {0};
    double votes = 0, weights = 0;
    NSP_EACH (peer, &survey->peers) {
        if (peer->pair == left_out)
            continue;
        others.peers++;
        votes += sqrt(peer->weight);
        weights += peer->weight;
    }
    double votes_left = votes / 2;
    NSP_EACH (peer, &survey->peers) {
        if (peer->pair != left_out && votes_left > 0) {
            votes_left -= sqrt(peer->weight);
            others.drift = peer->ratio;
        }
    }
    NSP_EACH (peer, &survey->peers)
        if (peer->pair != left_out)
            others.scatter += pow(peer->ratio - others.drift, 2) * peer->weight / weights;
    others.scatter = sqrt(others.scatter);
    return others;
}

/* The time that the run lost to other work, as a part of its own. */
static double crowding_of(const struct survey *survey, size_t side)
{
    double ran_ns =
        survey->cpu_ns[side] - (survey->conditions.knows_off_cpu ? 0 : survey->lost_ns[side]);
    return survey->lost_ns[side] / fmax(ran_ns, 1);
}

/* What the machine may have added to the side that took `more`, to which `moved_ns` came too. */
static double machine_noise(const struct survey *survey, const struct nsp_pair *pair,
                            enum nsp_part part, struct consensus others, size_t more,
                            double moved_ns)
{
    double calls = fmin(calls_of(&pair->sides[NSP_OLD]), calls_of(&pair->sides[NSP_NEW]));
    double blind = BLIND_DRIFT * fmax(1 / (1 + (double)others.peers), 1 / sqrt(calls));
    double drift = fmax(more == NSP_NEW ? others.drift : -others.drift, 0);
    double ratio = drift + hypot(hypot(LEAST_DRIFT, blind), SCATTERS * others.scatter);
    ratio += CROWDED_DRIFT * fmin(crowding_of(survey, more), 1) * fickleness_of(survey, pair, part);
    ratio = fmin(ratio, reach_of(survey, pair, part));
    struct reading less = read_side(survey, pair, !more, part);
    double work_ns = less.cpu_ns + moved_ns + (survey->conditions.concurrent ? less.wait_ns : 0);
    return expm1(ratio) * work_ns + calls * fmax(CACHE_MISS_NS * fmin(ratio, 1), MISPREDICTION_NS);
}

/* How much longer the side's calls would have taken, were each like its median one. */
static double median_rise(const struct nsp_pair *pair, size_t side)
{
    const struct nsp_observation *a = &pair->sides[side], *b = &pair->sides[!side];
    return (double)a->calls * a->shape.median_ns - (double)b->calls * b->shape.median_ns;
}

/* Whether so many blocks mean that its median call has one. */
static bool is_the_rule(const struct nsp_observation *seen, double blocks)
{
    return seen->calls >= ENOUGH_CALLS && blocks >= NEARLY_ALL * (double)seen->calls;
}

/* What late wake-ups may have added to the blocks that both sides have, which grew by `rise_ns`. */
static double shared_blocks_noise(const struct survey *survey, const struct nsp_pair *pair,
                                  size_t side, double blocks, double rise_ns)
{
    const struct nsp_observation *seen = &pair->sides[side];
    double crowding = fmin(crowding_of(survey, side), 1), calls = calls_of(seen);
    /* A few wake-ups come very late, and leave the median call as it was. */
    if (is_the_rule(seen, blocks))
        return fmax(rise_ns - fmax(median_rise(pair, side), 0), 0) +
               calls * seen->shape.median_doubt_ns + LONGEST_PREEMPTION_NS / calls +
               blocks * (WAKE_UP_NS + crowding * CROWDED_WAKE_UP_NS);
    /* A thread that it waits for passes on its own late wake-ups. */
    if (survey->conditions.concurrent)
        blocks = fmin(survey->blocks[NSP_OLD], survey->blocks[NSP_NEW]);
    return LONGEST_PREEMPTION_NS + blocks * (WAKE_UP_NS + CROWDED_WAKE_UP_NS);
}

/* What chance may have added to the side's blocked time. The number of blocks hardly depends on the
 * machine, so those that the other side lacks are real however late they woke. */
static double wait_noise(const struct survey *survey, const struct nsp_pair *pair, size_t side,
                         enum nsp_part part)
{
    const struct nsp_timing *own = &pair->sides[side].parts[part],
                            *other = &pair->sides[!side].parts[part];
    double rise_ns = own->blocked_ns - other->blocked_ns;
    if (rise_ns <= 0 || own->blocks <= 0)
        return fmax(rise_ns, 0);
    double shared = fmin(own->blocks, other->blocks), extra = own->blocks - shared;
    double extra_ns = fmin(own->blocked_ns * extra / own->blocks, rise_ns);
    double stray = STRAY_BLOCKS + DEVIATIONS * sqrt(shared);
    double ns = fmin(extra_ns * stray / fmax(extra, stray),
                     LONGEST_PREEMPTION_NS + (shared > 0 ? other->blocked_ns : 0));
    if (shared > 0)
        ns += fmin(shared_blocks_noise(survey, pair, side, shared, rise_ns - extra_ns),
                   own->blocked_ns - extra_ns);
    if (survey->conditions.concurrent) {
        ns += survey->lost_ns[side];
        /* Threads may contend for a lock in one run and miss each other in the next. */
        if (!is_the_rule(&pair->sides[side], extra))
            ns += fmin(extra_ns, survey->cpu_ns[side] + other->blocked_ns);
    }
    return fmin(ns + WAIT_DRIFT * other->blocked_ns, own->blocked_ns);
}

/* What the scheduler may have added to the side's time without its showing. */
static double scheduler_noise(const struct survey *survey, const struct nsp_pair *pair, size_t side,
                              enum nsp_part part)
{
    const struct nsp_observation *seen = &pair->sides[side];
    struct reading reading = read_side(survey, pair, side, part);
    double crowding = crowding_of(survey, side);
    bool shows_stalls = seen->calls >= ENOUGH_CALLS &&
                        seen->shape.median_ns < UNSEEN_STALL_NS / 4 &&
                        share_of(seen, part) > NEARLY_ALL;
    const struct nsp_timing *timing = &seen->parts[part];
    double ns = shows_stalls ? SEEN_STALL_NS : UNSEEN_STALL_NS;
    if (survey->conditions.knows_off_cpu)
        return ns + REFILL_SHARE * (timing->off_cpu_ns - reading.wait_ns) +
               wait_noise(survey, pair, side, part) +
               (reading.wait_ns > 0 ? timing->waited_error_ns : 0);
    if (!shows_stalls)
        ns +=
            fmin(2 * crowding, 1) * reading.cpu_ns + fmin(10 * crowding, 1) * LONGEST_PREEMPTION_NS;
    return ns + fmax(timing->error_ns - timing->hook_error_ns, 0);
}

/* Of the tracer, and of the spread between calls. */
static double measuring_noise(const struct nsp_pair *pair, enum nsp_part part, double lesser_ns)
{
    const struct nsp_observation *before = &pair->sides[NSP_OLD], *after = &pair->sides[NSP_NEW];
    double hooks_ns = UNSHARED_HOOK_ERROR *
                      fmax(before->parts[part].hook_error_ns, after->parts[part].hook_error_ns);
    double spread_ns = DEVIATIONS * hypot(before->shape.deviation_ns * share_of(before, part),
                                          after->shape.deviation_ns * share_of(after, part));
    if (before->calls == after->calls)
        spread_ns = fmin(spread_ns, MOST_SHARED_SPREAD * lesser_ns);
    return hypot(hooks_ns, spread_ns) + before->parts[part].off_cpu_doubt_ns +
           after->parts[part].off_cpu_doubt_ns;
}

static double time_of(struct reading reading)
{
    return reading.cpu_ns + reading.wait_ns;
}

/* How much of the difference, by which side `more` exceeds the other, every way of looking at it
 * agrees on. */
static double firm_difference(const struct survey *survey, const struct nsp_pair *pair,
                              enum nsp_part part, size_t more)
{
    const struct nsp_observation *a = &pair->sides[more], *b = &pair->sides[!more];
    struct reading high = read_side(survey, pair, more, part),
                   low = read_side(survey, pair, !more, part);
    double ns = time_of(high) - time_of(low);
    double stalls_ns = fmax(high.stalls_ns - low.stalls_ns, 0);
    /* Where preemptions are among them, one may have struck a callee before and the caller now. */
    if (!survey->conditions.knows_off_cpu)
        stalls_ns =
            fmax(stalls_ns, fmin(high.stalls_ns, high.cpu_ns) - fmin(low.stalls_ns, low.cpu_ns));
    double firm_ns = ns - STALL_MARGIN * stalls_ns;

    /* A function that spins until a deadline gets less of the CPU when it is preempted. */
    double wall_ns = a->parts[part].wall_ns - b->parts[part].wall_ns;
    double median_ns = median_rise(pair, more), wait_ns = fmax(high.wait_ns - low.wait_ns, 0);
    firm_ns = fmin(firm_ns, fmax(2 * fmax(wall_ns, median_ns), wait_ns));

    /* How much of a long call lies in the range is chance, but not how long it took in all. */
    if (survey->conditions.cut && NSP_MIN(a->calls, b->calls) < ENOUGH_CALLS)
        firm_ns = b->shape.median_ns > 0 ? fmin(firm_ns, median_ns) : 0;
    return fmax(firm_ns, 0);
}

/* The part of the difference, by which side `more` exceeds the other, that is no new time. The
 * pair's total is judged before its self time. */
static double moved_time(const struct survey *survey, const struct nsp_pair *pair,
                         enum nsp_part part, size_t more)
{
    double high_ns = time_of(read_side(survey, pair, more, part)),
           low_ns = time_of(read_side(survey, pair, !more, part)), ns = 0;
    if (survey->conditions.sampled)
        ns = high_ns * fmax(1 - calls_of(&pair->sides[!more]) / calls_of(&pair->sides[more]), 0);
    if (part == NSP_PART_SELF) {
        /* A callee that is inlined, or no longer timed, hands its time to its caller, whose total
         * stays as it was, within its own noise. */
        const struct nsp_change *total = &pair->changes[NSP_PART_TOTAL];
        double callees_ns = total->ns[!more] - low_ns;
        double fall_ns = callees_ns - (total->ns[more] - high_ns) + total->noise_ns;
        ns += fmax(fmin(fmin(fall_ns, callees_ns), survey->movable_ns[!more]), 0);
    }
    return fmin(ns, high_ns - low_ns);
}

static enum nsp_verdict verdict_by_calls(const struct survey *survey, const struct nsp_pair *pair)
{
    const struct nsp_observation *before = &pair->sides[NSP_OLD], *after = &pair->sides[NSP_NEW];
    if (pair->unmatched)
        return NSP_VERDICT_UNMATCHED;
    if (survey->conditions.sampled && pair->ran_in_both)
        return NSP_VERDICT_SAME;
    if (!before->present || !after->present)
        return after->present ? NSP_VERDICT_ADDED : NSP_VERDICT_REMOVED;
    if (before->calls == after->calls)
        return NSP_VERDICT_SAME;
    return after->calls > before->calls ? NSP_VERDICT_MORE_CALLS : NSP_VERDICT_FEWER_CALLS;
}

/* Counts are exact, so extra calls cost what the others do, unless the times say otherwise. */
static double worth_of_calls(const struct nsp_pair *pair, const struct nsp_change *change,
                             double drift)
{
    double old_calls = calls_of(&pair->sides[NSP_OLD]), new_calls = calls_of(&pair->sides[NSP_NEW]);
    double worth_ns = (new_calls - old_calls) * change->ns[NSP_OLD] / old_calls;
    double measured_ns = change->ns[NSP_NEW] / exp(drift) - change->ns[NSP_OLD];
    return worth_ns * measured_ns > 0 ? clamp(worth_ns, 2 * fabs(measured_ns)) : 0;
}

static struct nsp_change judge(const struct survey *survey, const struct nsp_pair *pair,
                               enum nsp_part part)
{
    struct nsp_change change = {.verdict = verdict_by_calls(survey, pair), .timed = true};
    for (size_t side = 0; side < NSP_SIDES; side++) {
        if (pair->sides[side].present && !pair->sides[side].timed)
            return (struct nsp_change){.verdict = change.verdict};
        struct reading reading = read_side(survey, pair, side, part);
        change.ns[side] = time_of(reading);
        change.waits |= reading.wait_ns > reading.cpu_ns;
    }
    double difference_ns = change.ns[NSP_NEW] - change.ns[NSP_OLD];
    size_t more = difference_ns > 0 ? NSP_NEW : NSP_OLD;
    if (pair->unmatched)
        return change;
    if (!is_compared(pair)) {
        change.moved_ns = change.verdict == NSP_VERDICT_SAME ? difference_ns : 0;
        change.noise_ns = fabs(change.moved_ns) + scheduler_noise(survey, pair, more, part);
        change.real_ns = fabs(difference_ns) > change.noise_ns ? difference_ns : 0;
        return change;
    }

    struct consensus others = consult_peers(survey, pair);
    double moved_ns = moved_time(survey, pair, part, more);
    double machine_ns = machine_noise(survey, pair, part, others, more, moved_ns);
    double firm_ns = fmax(firm_difference(survey, pair, part, more) - moved_ns, 0);
    change.moved_ns = copysign(moved_ns, difference_ns);
    change.noise_ns = fabs(difference_ns) - firm_ns + scheduler_noise(survey, pair, more, part) +
                      hypot(machine_ns, measuring_noise(pair, part, change.ns[!more] + moved_ns));
    if (fabs(difference_ns) > change.noise_ns) {
        change.verdict = more == NSP_NEW ? NSP_VERDICT_SLOWER : NSP_VERDICT_FASTER;
        change.real_ns = difference_ns - change.moved_ns;
    } else if (!survey->conditions.sampled) {
        change.real_ns =
            worth_of_calls(pair, &change, clamp(others.drift, reach_of(survey, pair, part)));
    }
    return change;
}

static struct nsp_change judge_exactly(const struct survey *survey, const struct nsp_pair *pair,
                                       enum nsp_part part)
{
    struct nsp_change change = {.verdict = verdict_by_calls(survey, pair), .timed = true};
    for (size_t side = 0; side < NSP_SIDES; side++)
        change.ns[side] = pair->sides[side].parts[part].wall_ns;
    double difference = change.ns[NSP_NEW] - change.ns[NSP_OLD];
    if (pair->unmatched || difference == 0)
        return change;
    if (pair->sides[NSP_OLD].present && pair->sides[NSP_NEW].present)
        change.verdict = difference > 0 ? NSP_VERDICT_SLOWER : NSP_VERDICT_FASTER;
    /* What its total does not share, it took over from callees that are now inlined. */
    if (part == NSP_PART_SELF && difference > 0)
        change.moved_ns = fmax(difference - fmax(pair->changes[NSP_PART_TOTAL].real_ns, 0), 0);
    change.real_ns = difference - change.moved_ns;
    return change;
}

/* If nothing changed, each sample on a CPU is as likely to fall in either run, as far as their
 * rates allow. `rows` are judged at once. One more sample for each side keeps the bound true of
 * small counts. */
static double sampling_noise(const struct survey *survey, const struct nsp_pair *pair,
                             enum nsp_part part, size_t rows)
{
    const double *periods_ns = survey->conditions.periods_ns;
    double variance = 0;
    for (size_t side = 0; side < NSP_SIDES; side++)
        variance += (read_side(survey, pair, side, part).cpu_ns + periods_ns[side]) *
                    fmax(periods_ns[side], periods_ns[!side]);
    return sqrt(2 * log((double)rows / FALSE_ALARMS) * variance);
}

static struct nsp_change judge_samples(const struct survey *survey, const struct nsp_pair *pair,
                                       enum nsp_part part, size_t rows)
{
    struct nsp_change change = {
        .verdict = pair->unmatched ? NSP_VERDICT_UNMATCHED : NSP_VERDICT_SAME, .timed = true};
    struct reading readings[NSP_SIDES];
    for (size_t side = 0; side < NSP_SIDES; side++) {
        readings[side] = read_side(survey, pair, side, part);
        change.ns[side] = time_of(readings[side]);
        change.waits |= readings[side].wait_ns > readings[side].cpu_ns;
    }
    if (pair->unmatched)
        return change;
    double difference_ns = change.ns[NSP_NEW] - change.ns[NSP_OLD];
    size_t more = difference_ns > 0 ? NSP_NEW : NSP_OLD;
    /* Wake-ups come late, and a thread may wait for all that the others do. */
    double waits_ns = LONGEST_PREEMPTION_NS + WAIT_DRIFT * readings[!more].wait_ns +
                      (survey->conditions.concurrent ? survey->cpu_ns[more] : 0);
    change.noise_ns = hypot(machine_noise(survey, pair, part, consult_peers(survey, pair), more, 0),
                            sampling_noise(survey, pair, part, rows)) +
                      fmin(fmax(readings[more].wait_ns - readings[!more].wait_ns, 0), waits_ns);
    if (fabs(difference_ns) <= change.noise_ns)
        return change;
    change.real_ns = difference_ns;
    if (pair->sides[!more].present)
        change.verdict = more == NSP_NEW ? NSP_VERDICT_SLOWER : NSP_VERDICT_FASTER;
    else
        change.verdict = more == NSP_NEW ? NSP_VERDICT_ADDED : NSP_VERDICT_REMOVED;
    return change;
}

struct nsp_change nsp_judge_all_samples(const struct nsp_pair *pairs, size_t count,
                                        struct nsp_conditions conditions)
{
    struct survey survey = {.conditions = conditions};
    struct nsp_pair all = {0};
    struct nsp_change change = {.timed = true};
    for (size_t side = 0; side < NSP_SIDES; side++) {
        for (size_t i = 0; i < count; i++)
            change.ns[side] += read_side(&survey, &pairs[i], side, NSP_PART_SELF).cpu_ns;
        all.sides[side].parts[NSP_PART_SELF].wall_ns = change.ns[side];
    }
    /* It has no peers to tell what the machine did. */
    double machine_ns = expm1(reach_of(&survey, &all, NSP_PART_SELF)) *
                        fmin(change.ns[NSP_OLD], change.ns[NSP_NEW]);
    double difference_ns = change.ns[NSP_NEW] - change.ns[NSP_OLD];
    change.noise_ns = hypot(machine_ns, sampling_noise(&survey, &all, NSP_PART_SELF, 1));
    if (fabs(difference_ns) > change.noise_ns) {
        change.verdict = difference_ns > 0 ? NSP_VERDICT_SLOWER : NSP_VERDICT_FASTER;
        change.real_ns = difference_ns;
    }
    return change;
}

double nsp_judge(struct nsp_pair *pairs, size_t count, struct nsp_conditions conditions)
{
    struct survey survey = {.conditions = conditions};
    for (size_t i = 0; conditions.exact && i < count; i++) {
        pairs[i].changes[NSP_PART_TOTAL] = judge_exactly(&survey, &pairs[i], NSP_PART_TOTAL);
        pairs[i].changes[NSP_PART_SELF] = judge_exactly(&survey, &pairs[i], NSP_PART_SELF);
    }
    if (conditions.exact)
        return 1;
    take_survey(&survey, pairs, count);
    for (struct nsp_pair *pair = pairs; pair < pairs + count; pair++)
        for (enum nsp_part part = NSP_PARTS; part-- > 0;) /* The self time draws on the total. */
            pair->changes[part] = nsp_compares_samples(&conditions)
                                      ? judge_samples(&survey, pair, part, count)
                                      : judge(&survey, pair, part);
    struct consensus others = consult_peers(&survey, NULL);
    NSP_RELEASE(&survey.peers);
    return others.peers >= FEWEST_PEERS ? exp(others.drift) : 1;
}
