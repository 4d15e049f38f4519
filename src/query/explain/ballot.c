#include "query/explain/ballot.h"

#include <math.h>

#define LOTS 0x1p32

enum {
    SPARE_DRAWS = 24,         /* So many more typical calls are looked at, for a spare. */
    MOST_SPARE_EVENTS = 1024, /* That are kept. Most spares are never read. */
};

void nsp_ballot_init(struct nsp_ballot *ballot, struct nsp_census_subject *subject,
                     enum nsp_times times)
{
    ballot->subject = subject;
    ballot->times = times;
    if (!subject->counts_all && subject->cohorts.slow)
        ballot->limit = subject->cohorts.slow * NSP_STEP_FRACTIONS - NSP_STEP_FRACTIONS / 2;
    double draws = fmax(subject->events / NSP_SPECIMEN_EVENTS, subject->draws + SPARE_DRAWS);
    if (subject->draws > 0)
        ballot->rate = (uint32_t)fmin(LOTS * subject->other_share * draws, UINT32_MAX);
}

static uint64_t fractions_in(const struct nsp_specimen *call, enum nsp_times times)
{
    return nsp_fractions_of(call->cost, times);
}

/* Takes over the call's events. */
static void offer_spare(struct nsp_specimen *spare, struct nsp_specimen call)
{
    uint32_t lot = nsp_lot_of(call.order), best = nsp_lot_of(spare->order);
    bool is_better =
        call.events && (!spare->events || (lot != best ? lot < best : call.order < spare->order));
    free(is_better ? spare->packed : call.packed);
    if (is_better)
        *spare = call;
}

static void offer_slowest(struct nsp_specimen *slowest, const struct nsp_specimen *call,
                          enum nsp_times times)
{
    uint64_t length = fractions_in(call, times), best = fractions_in(slowest, times);
    if (call->events &&
        (!slowest->events || (length != best ? length > best : call->order < slowest->order)))
        *slowest = *call;
}

bool nsp_ballot_count(struct nsp_ballot *ballot, struct nsp_candidate *call)
{
    const struct nsp_census_subject *plan = ballot->subject;
    struct nsp_census_subject *found = &ballot->found;
    uint64_t steps = nsp_steps_of_cost(call->cost, ballot->times);
    /* If the cohorts are wrong, the slowest may not seem slow. */
    bool is_record = plan->wants_firsts && steps >= found->durations.max;
    if (plan->counts_all) {
        nsp_histogram_add(&found->durations, steps, &(size_t){0});
        found->seen++;
    }
    if (plan->wants_firsts) {
        unsigned bucket = nsp_histogram_bucket(steps);
        uint64_t *bits = &ballot->seen_buckets[bucket / 64];
        call->is_first = !(*bits >> bucket % 64 & 1);
        *bits |= UINT64_C(1) << bucket % 64;
    }
    enum nsp_cohort cohort = nsp_cohort_of(&plan->cohorts, steps);
    bool is_slow = cohort == NSP_SLOW, is_typical = cohort == NSP_TYPICAL;
    struct nsp_census_group *group = is_slow ? &found->slow : &found->typical;
    uint64_t fractions = nsp_fractions_of(call->cost, ballot->times);
    if (is_slow || (is_typical && plan->counts_all)) {
        group->count++;
        group->fractions += fractions;
    }
    uint32_t lot = nsp_lot_of(call->order);
    bool is_wanted = is_typical || plan->has_values || plan->wants_firsts;
    if (!is_slow && !is_record && !call->is_first && (!is_wanted || lot > ballot->rate))
        return false;
    double share = is_slow ? NSP_MAX((double)steps * plan->share_of_step, plan->slow_share)
                           : plan->other_share;
    double draws = plan->events / (double)(call->events + NSP_SPECIMEN_EVENTS);
    call->chance = NSP_MIN(share * NSP_MAX(draws, plan->draws), 1);
    call->is_drawn = lot < call->chance * LOTS;
    call->is_slowest =
        is_record || (is_slow && fractions >= fractions_in(&found->slowest, ballot->times));
    if (call->chance < 1 && (is_slow || (is_typical && lot <= ballot->rate)) &&
        (!group->spare.events || lot <= nsp_lot_of(group->spare.order)))
        call->spare = &group->spare;
    return call->is_drawn || call->is_slowest || call->is_first || call->spare;
}

void nsp_ballot_keep(struct nsp_ballot *ballot, const struct nsp_candidate *candidate,
                     struct nsp_specimen call, const struct nsp_event *ring, uint64_t first)
{
    struct nsp_census_subject *found = &ballot->found;
    call.chance = candidate->chance;
    if (candidate->is_slowest)
        offer_slowest(&found->slowest, &call, ballot->times);
    if (candidate->is_first)
        NSP_PUSH(&found->firsts, call);
    if (candidate->spare) {
        struct nsp_specimen spare = call;
        if (ring && !candidate->is_drawn && call.events <= MOST_SPARE_EVENTS)
            nsp_specimen_pack(&spare, ring, NSP_RING_EVENTS - 1, first);
        offer_spare(candidate->spare, spare);
    }
    if (!candidate->is_drawn)
        return;
    if (ring)
        nsp_specimen_pack(&call, ring, NSP_RING_EVENTS - 1, first);
    NSP_PUSH(&found->drawn, call);
}

static void add_group(struct nsp_census_group *group, const struct nsp_census_group *more)
{
    group->count += more->count;
    group->fractions += more->fractions;
    offer_spare(&group->spare, more->spare);
}

void nsp_ballot_hand_in(struct nsp_ballot *ballot)
{
    struct nsp_census_subject *subject = ballot->subject, *found = &ballot->found;
    nsp_histogram_merge(&subject->durations, &found->durations, &(size_t){0});
    nsp_histogram_deinit(&found->durations);
    subject->seen += found->seen;
    subject->incomplete += found->incomplete;
    add_group(&subject->typical, &found->typical);
    add_group(&subject->slow, &found->slow);
    offer_slowest(&subject->slowest, &found->slowest, ballot->times);
    if (found->firsts.count)
        NSP_ABSORB(&subject->firsts, &found->firsts);
    if (found->drawn.count)
        NSP_ABSORB(&subject->drawn, &found->drawn);
}
