/* The distributions of transactions' times: by kind, by data value, by route and by segment. Their
 * memory does not grow with the number of transactions. */
#pragma once

#include "analysis/histogram.h"
#include "query/transactions/txn_reader.h"

/* What does not fit is pooled, and is still counted. */
enum {
    NSP_TXN_MOST_ROUTES = 64,    /* Of a kind or a group. */
    NSP_TXN_MOST_GROUPS = 256,   /* Of a kind. */
    NSP_TXN_MOST_SPREADS = 65536 /* Of segments, in all routes. */
};

/* One sample from each transaction: its whole time, or all its time in one segment. */
struct nsp_txn_spread {
    uint32_t from, to; /* For a segment. */
    bool is_wait;
    uint64_t count, passes, sum_ns;
    unsigned __int128 squares;
    struct nsp_txn_times times; /* Sums. */
    struct nsp_histogram histogram;
    struct nsp_counts *counts; /* Sums of samples; NULL if there are none. */
};

struct nsp_txn_spreads NSP_VECTOR(struct nsp_txn_spread);

/* Of a spread that is not empty. */
struct nsp_txn_figures {
    double min_ns, mean_ns, p50_ns, p95_ns, p99_ns, p999_ns, max_ns, deviation_ns;
    bool overhead_dominates;
};

struct nsp_txn_figures nsp_txn_figures_of(const struct nsp_txn_spread *spread);

/* The sample that has `rank`, from 1, among bins that are not empty; or the nearest that exists. */
double nsp_txn_ranked(const struct nsp_bins *bins, double rank);

/* Transactions that passed the same segments, first in the same order; or a pool of any. */
struct nsp_txn_route {
    struct nsp_txn_spread whole;
    struct nsp_txn_spreads segments;
    uint64_t key; /* As its records have it, unless it is a pool. */
    bool is_pool;
    struct nsp_map places; /* For a pool: from a segment's key to its index plus 1. */
};

struct nsp_txn_group {
    char *value; /* NULL for a whole kind, and for those that have no value. */
    bool is_pool;
    struct nsp_txn_route all;
    struct NSP_VECTOR(struct nsp_txn_route) routes; /* The commonest first, and a pool last. */
    struct nsp_map places;
};

struct nsp_txn_instance {
    struct nsp_txn txn; /* As it completed. */
    uint64_t ns;
    struct nsp_txn_segment longest; /* With all its passes. */
    struct nsp_counts counts;
};

struct nsp_txn_kind {
    const char *name;
    const struct nsp_txn_counts *counts;
    struct nsp_txn_group whole;
    struct NSP_VECTOR(struct nsp_txn_group) groups; /* As the routes. */
    struct nsp_map places;
    struct NSP_VECTOR(struct nsp_txn_instance) slowest; /* By falling time. */
    uint64_t slow_from_ns;
};

struct nsp_txn_series;

/* Read-only. Borrows the trace and the query. */
struct nsp_txn_stats {
    struct nsp_txn_reader reader;
    /* The chosen ones that occurred, even if only in part; by falling total time. */
    struct NSP_VECTOR(struct nsp_txn_kind) kinds;
    uint64_t count; /* In all of those. */
    size_t most_slowest, spread_count, memory;
    struct nsp_txn_series *series; /* Borrowed; may be NULL. */
};

/* Reads the trace. Groups by the query's first noted datum, if any. Deinit even after an error. */
struct nsp_error *nsp_txn_stats_init(struct nsp_txn_stats *stats, struct nsp_trace *trace,
                                     struct nsp_txn_query *query, enum nsp_times times,
                                     size_t most_slowest);

/* The same in two steps, of which the first finds what is wrong with the query, and reads nothing.
 * The second also adds each transaction to `series`, unless that is NULL. */
struct nsp_error *nsp_txn_stats_prepare(struct nsp_txn_stats *stats, struct nsp_trace *trace,
                                        struct nsp_txn_query *query, enum nsp_times times);
struct nsp_error *nsp_txn_stats_read(struct nsp_txn_stats *stats, size_t most_slowest,
                                     struct nsp_txn_series *series);

struct nsp_txn_instance nsp_txn_instance_of(const struct nsp_txn_record *record,
                                            enum nsp_times times);

void nsp_txn_stats_deinit(struct nsp_txn_stats *stats);
