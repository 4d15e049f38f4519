/* The transactions of a new run beside those of one or more baselines, segment by segment. */
#pragma once

#include "query/transactions/txn_noise.h"

/* One kind end to end, or one of its segments. */
struct nsp_txn_pair {
    const char *kind;
    const char *from, *to; /* NULL for end to end. */
    /* Added, removed, or unmatched for too few samples; else the median's, or failing that the
     * tail's. */
    enum nsp_verdict verdict;
    uint64_t counts[NSP_SIDES]; /* The old one is the mean of the baselines that have it. */
    struct nsp_txn_shift shifts[NSP_TXN_QUANTILES];
    bool regressed[NSP_TXN_QUANTILES];
    /* Of counters, over so many samples. The old are of all baselines together. */
    struct nsp_counts sums[NSP_SIDES];
    uint64_t samples[NSP_SIDES];
};

/* A zeroed one is empty. Its names die with it. */
struct nsp_txn_comparison {
    struct NSP_VECTOR(struct nsp_txn_stats) runs; /* The new one is last. */
    struct NSP_VECTOR(struct nsp_txn_pair) pairs; /* Each kind, then its segments. */
    struct nsp_counter_set counters;              /* Empty unless all runs have the same. */
    struct nsp_notices notices; /* A warning is a reason why no build may pass by them. */
};

/* Reads a trace, which it borrows, as it does the query. */
struct nsp_error *nsp_txn_comparison_add(struct nsp_txn_comparison *comparison,
                                         struct nsp_trace *trace, struct nsp_txn_query *query,
                                         enum nsp_times times);

/* After at least two. `threshold` is the fraction by which a regression has grown. */
void nsp_txn_comparison_finish(struct nsp_txn_comparison *comparison, double threshold);

void nsp_txn_comparison_deinit(struct nsp_txn_comparison *comparison);
