/* What each function and probe of a trace means to its transactions. */
#pragma once

#include "query/trace.h"

#define NSP_TXN_NONE UINT32_MAX /* In place of a kind or a point. */

/* A zeroed one chooses the transactions that were recorded as such, and every probe. */
struct nsp_txn_bounds {
    /* Any of these replace the recorded transactions. The first two go together. */
    struct nsp_globs begin, end, functions;
    struct nsp_globs via; /* Of the probes that a transaction passes, only these end a segment. */
};

struct nsp_error *nsp_txn_bounds_check(const struct nsp_txn_bounds *bounds);
void nsp_txn_bounds_deinit(struct nsp_txn_bounds *bounds);

enum nsp_txn_presence {
    NSP_NO_TRANSACTIONS,
    NSP_SOME_TRANSACTIONS,
    NSP_ONLY_TRANSACTIONS, /* It holds no other function. */
};

/* Of those that were recorded as such, in a timeline. */
enum nsp_txn_presence nsp_txn_presence(const struct nsp_trace *trace);

enum nsp_txn_action {
    NSP_SITE_PASSED = 1, /* It ends a segment of the transactions around it. */
    NSP_SITE_BEGINS = 2,
    NSP_SITE_ENDS = 4,
    NSP_SITE_SUSPENDS = 8,
    NSP_SITE_RESUMES = 16,
    NSP_SITE_CALL = 32, /* Each of its calls is a transaction. */
};

struct nsp_txn_site {
    uint32_t actions; /* enum nsp_txn_action */
    uint32_t kind;
    uint32_t point, return_point; /* Only a call has the second. */
    uint8_t heap_role;            /* NSP_ALLOCATES, NSP_FREES or 0. */
};

/* Kinds and points are numbered from 0. A point is where a segment starts or ends: all the probes
 * of one name, or a function's entry or return. A zeroed one is empty. */
struct nsp_txn_sites {
    struct nsp_txn_site *by_function;
    bool *matters;                    /* By function: whether a tracker needs its events. */
    struct nsp_strings kinds, points; /* Their names. */
    bool crosses_threads;             /* If so, a cursor must go NSP_BY_TIME. */
    bool knows_heap;                  /* Its calls were recorded, and the filter hides none. */
};

/* Fails if a bound names nothing that could be one. `bounds` may be NULL. Deinit even after an
 * error. */
struct nsp_error *nsp_txn_sites_init(struct nsp_txn_sites *sites, struct nsp_trace *trace,
                                     struct nsp_txn_bounds *bounds);
void nsp_txn_sites_deinit(struct nsp_txn_sites *sites);
