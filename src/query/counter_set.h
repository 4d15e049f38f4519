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

/* What a thread has counted since `mark`, which becomes `now`. */
struct nsp_counts nsp_counts_lap(struct nsp_counts *mark, const struct nsp_counts *now);

void nsp_counts_add(struct nsp_counts *sum, const struct nsp_counts *more);

/* Where the sample has a loss, its amount is left out and it counts as one loss. */
void nsp_counts_add_sample(struct nsp_counts *sums, const struct nsp_counts *sample);
