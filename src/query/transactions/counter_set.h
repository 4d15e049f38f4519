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

/* These touch only the set's counters, which are usually few. */

static inline void nsp_counts_clear(const struct nsp_counter_set *set, struct nsp_counts *counts)
{
    for (size_t i = 0; i < set->count; i++)
        counts->amounts[set->items[i].number] = counts->losses[set->items[i].number] = 0;
}

/* Adds to `sum`, unless that is NULL, what a thread has counted since `mark`, which becomes `now`.
 */
static inline void nsp_counts_lap(const struct nsp_counter_set *set, struct nsp_counts *sum,
                                  struct nsp_counts *mark, const struct nsp_counts *now)
{
    for (size_t i = 0; i < set->count; i++) {
        uint32_t number = set->items[i].number;
        if (sum) {
            sum->amounts[number] += now->amounts[number] - mark->amounts[number];
            sum->losses[number] += now->losses[number] - mark->losses[number];
        }
        mark->amounts[number] = now->amounts[number];
        mark->losses[number] = now->losses[number];
    }
}

static inline void nsp_counts_add(const struct nsp_counter_set *set, struct nsp_counts *sum,
                                  const struct nsp_counts *more)
{
    for (size_t i = 0; i < set->count; i++) {
        uint32_t number = set->items[i].number;
        sum->amounts[number] += more->amounts[number];
        sum->losses[number] += more->losses[number];
    }
}

/* Where the sample has a loss, its amount is left out and it counts as one loss. */
static inline void nsp_counts_add_sample(const struct nsp_counter_set *set, struct nsp_counts *sums,
                                         const struct nsp_counts *sample)
{
    for (size_t i = 0; i < set->count; i++) {
        uint32_t number = set->items[i].number;
        sums->amounts[number] += sample->losses[number] ? 0 : sample->amounts[number];
        sums->losses[number] += sample->losses[number] != 0;
    }
}
