/* One transaction, point by point. */
#pragma once

#include "query/transactions/counter_set.h"
#include "query/transactions/txn_tracker.h"

enum {
    NSP_TXN_MOST_STEPS = 10000
};

/* A point as one transaction reached it. */
struct nsp_txn_step {
    struct nsp_txn_segment segment; /* That led there. The first has only `to`. */
    uint64_t time_ns;
    uint32_t thread;
    char *data;               /* As text; NULL if it has none. */
    struct nsp_counts counts; /* In the segment. */
};

/* A zeroed one is empty. */
struct nsp_txn_steps {
    struct nsp_txn_step *items;
    size_t count, capacity;
    uint64_t left_out;      /* Beyond the limit, from just before the last. */
    struct nsp_counts mark; /* Its thread's, at the last. */
};

/* Reads again the part of the trace that holds `txn`, a copy of one that completed. The caller
 * releases *steps, which was empty. */
struct nsp_error *nsp_txn_retrace(struct nsp_trace *trace, const struct nsp_txn_sites *sites,
                                  const struct nsp_txn *txn, struct nsp_txn_steps *steps);
void nsp_txn_steps_release(struct nsp_txn_steps *steps);
