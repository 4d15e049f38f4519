/* How the latency of transactions moved over a run, and a typical one of each kind. Its memory does
 * not grow with their number. */
#pragma once

#include "query/transactions/txn_stats.h"

enum {
    NSP_TXN_PERIODS = 200
};

struct nsp_txn_period {
    uint64_t count; /* Of those that ended in it. */
    struct nsp_histogram durations;
};

/* Set the first two, and zero the rest. */
struct nsp_txn_series {
    uint64_t start_ns, period_ns; /* The second is not 0. */
    struct nsp_map periods;       /* From a kind to its NSP_TXN_PERIODS. */
    struct nsp_map examples;      /* From a kind and a histogram's bucket. */
};

/* For the time that the trace's focus leaves. */
struct nsp_txn_series nsp_txn_series_for(const struct nsp_trace *trace);

void nsp_txn_series_add(struct nsp_txn_series *series, const struct nsp_txn_record *record,
                        enum nsp_times times);

/* For a kind with a complete transaction. They die with the series. The second took the median
 * time, within a bucket of the histogram. */
const struct nsp_txn_period *nsp_txn_series_periods(const struct nsp_txn_series *series,
                                                    const struct nsp_txn_kind *kind);
const struct nsp_txn_instance *nsp_txn_series_typical(const struct nsp_txn_series *series,
                                                      const struct nsp_txn_kind *kind);

void nsp_txn_series_deinit(struct nsp_txn_series *series);
