/* One worker's part in a census of one subject: it counts calls, and draws lots for them. */
#pragma once

#include "query/explain/census.h"

enum {
    /* A call is known to be slow only at its end, so the latest events are kept. One that has more
     * is found in the file again, which takes about as long as reading this many. */
    NSP_RING_EVENTS = 1 << 15
};

/* At random, but the same on every run. */
static inline uint32_t nsp_lot_of(uint64_t order)
{
    return (uint32_t)((order ^ order >> 7) * 0x9e3779b97f4a7c15U >> 32);
}

static inline uint64_t nsp_fractions_of(struct nsp_cost cost, enum nsp_times times)
{
    uint64_t raw = cost.steps * NSP_STEP_FRACTIONS;
    return times == NSP_TIMES_RAW ? raw : raw - NSP_MIN(cost.overhead, raw);
}

/* What is needed of a call to count it, and to draw lots for it. */
struct nsp_candidate {
    struct nsp_cost cost;
    uint64_t order, events;
    /* What came of that. */
    double chance;
    bool is_drawn, is_slowest, is_first;
    struct nsp_specimen *spare; /* That it may replace. */
};

struct nsp_ballot {
    struct nsp_census_subject *subject;
    enum nsp_times times;
    /* It has no use for a call unless that takes `limit`, in fractions of a step, or has a lot of
     * at most `rate`. */
    uint32_t rate;
    uint64_t limit;
    struct nsp_census_subject found;
    uint64_t seen_buckets[NSP_BUCKETS / 64];
};

/* `ballot` is zeroed. Several may share a subject, which they only read until they hand in. */
void nsp_ballot_init(struct nsp_ballot *ballot, struct nsp_census_subject *subject,
                     enum nsp_times times);

/* Returns whether nsp_ballot_keep is to follow. */
bool nsp_ballot_count(struct nsp_ballot *ballot, struct nsp_candidate *call);

/* The call's events start at position `first` of `ring`, unless that is NULL. */
void nsp_ballot_keep(struct nsp_ballot *ballot, const struct nsp_candidate *candidate,
                     struct nsp_specimen call, const struct nsp_event *ring, uint64_t first);

/* Moves all that it found to the subject. */
void nsp_ballot_hand_in(struct nsp_ballot *ballot);
