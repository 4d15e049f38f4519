/* The counters that views show, arithmetic on their counts, and the ratios that follow from them.
 */
#pragma once

#include "trace/catalog.h"
#include "trace/counts.h"

enum nsp_metric {
    NSP_METRIC_IPC,
    NSP_METRIC_CACHE, /* These are miss rates, */
    NSP_METRIC_L1,
    NSP_METRIC_LLC,
    NSP_METRIC_TLB,
    NSP_METRIC_BRANCHES,
    NSP_METRIC_RETIRING, /* and these shares of the issue slots. */
    NSP_METRIC_BAD_SPECULATION,
    NSP_METRIC_FRONTEND,
    NSP_METRIC_BACKEND,
    NSP_METRICS
};

/* For JSON, and for a column. */
const char *nsp_metric_key(enum nsp_metric metric);
const char *nsp_metric_title(enum nsp_metric metric);

/* Those of a trace that are not estimates. Borrows the catalog. */
struct nsp_counter_set {
    size_t count;
    size_t end; /* Of their numbers. */
    struct nsp_shown_counter {
        const char *name;
        uint32_t number;
    } items[NSP_MOST_COUNTERS];
};

struct nsp_counter_set nsp_counter_set_of(const struct nsp_catalog *catalog);

bool nsp_counter_set_has(const struct nsp_counter_set *set, enum nsp_metric metric);

/* Of sums over `samples`, as nsp_counts_add_sample makes them. NAN if it is unknown. */
double nsp_metric_value(const struct nsp_counter_set *set, enum nsp_metric metric,
                        const struct nsp_counts *sums, uint64_t samples);

/* Likewise: how many of them know that counter. */
static inline uint64_t nsp_counts_known(const struct nsp_counts *sums, uint32_t counter,
                                        uint64_t samples)
{
    return samples - NSP_MIN(sums->losses[counter], samples);
}

/* These go two counters at a time, and only as far as the set's, which are usually few. What they
 * make of other counters means nothing. */
typedef uint64_t nsp_count_pair __attribute__((vector_size(16), aligned(8), may_alias));
_Static_assert(NSP_MOST_COUNTERS % 2 == 0, "the last counter must have a pair");

#define NSP_AMOUNTS(counts, at) (*(nsp_count_pair *)&(counts)->amounts[at])
#define NSP_LOSSES(counts, at) (*(nsp_count_pair *)&(counts)->losses[at])

static inline void nsp_counts_clear(const struct nsp_counter_set *set, struct nsp_counts *counts)
{
    for (size_t at = 0, end = set->end; at < end; at += 2)
        NSP_AMOUNTS(counts, at) = NSP_LOSSES(counts, at) = (nsp_count_pair){0};
}

/* Adds to `sum`, unless that is NULL, what a thread has counted since `mark`, which becomes `now`.
 */
static inline void nsp_counts_lap(const struct nsp_counter_set *set, struct nsp_counts *sum,
                                  struct nsp_counts *mark, const struct nsp_counts *now)
{
    for (size_t at = 0, end = set->end; at < end; at += 2) {
        /* One by one, since a wide load would wait for the narrow stores that came just before. */
        const volatile struct nsp_counts *fresh = now;
        nsp_count_pair amounts = {fresh->amounts[at], fresh->amounts[at + 1]};
        nsp_count_pair losses = {fresh->losses[at], fresh->losses[at + 1]};
        if (sum) {
            NSP_AMOUNTS(sum, at) += amounts - NSP_AMOUNTS(mark, at);
            NSP_LOSSES(sum, at) += losses - NSP_LOSSES(mark, at);
        }
        NSP_AMOUNTS(mark, at) = amounts;
        NSP_LOSSES(mark, at) = losses;
    }
}

static inline void nsp_counts_add(const struct nsp_counter_set *set, struct nsp_counts *sum,
                                  const struct nsp_counts *more)
{
    for (size_t at = 0, end = set->end; at < end; at += 2) {
        NSP_AMOUNTS(sum, at) += NSP_AMOUNTS(more, at);
        NSP_LOSSES(sum, at) += NSP_LOSSES(more, at);
    }
}

/* Where the sample has a loss, its amount is left out and it counts as one loss. */
static inline void nsp_counts_add_sample(const struct nsp_counter_set *set, struct nsp_counts *sums,
                                         const struct nsp_counts *sample)
{
    for (size_t at = 0, end = set->end; at < end; at += 2) {
        /* 0 or 1. SSE2 cannot compare such numbers. */
        nsp_count_pair is_lost = (NSP_LOSSES(sample, at) | -NSP_LOSSES(sample, at)) >> 63;
        NSP_AMOUNTS(sums, at) += NSP_AMOUNTS(sample, at) & (is_lost - 1);
        NSP_LOSSES(sums, at) += is_lost;
    }
}
