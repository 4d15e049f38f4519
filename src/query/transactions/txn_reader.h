/* Reads the complete transactions that a query chooses, each with its time by segment. */
#pragma once

#include "query/transactions/counter_set.h"
#include "query/transactions/txn_data.h"
#include "query/transactions/txn_tracker.h"

enum {
    NSP_TXN_MOST_LEGS = 64, /* Further ones share one more, from and to NSP_TXN_NONE. */
    NSP_TXN_MOST_CONDITIONS = 32,
};

/* A zeroed one chooses all that were recorded. */
struct nsp_txn_query {
    struct nsp_txn_bounds bounds;
    struct nsp_globs kinds, excluded; /* The second also leaves out points. */
    uint64_t min_ns;
    uint64_t warm_up_count, warm_up_ns; /* Of each kind. */
    struct NSP_VECTOR(struct nsp_txn_condition) conditions;
    struct nsp_strings noted; /* The names of data whose values are wanted. */
    char *text;               /* What was added, as options; or NULL. */
    bool given;               /* nsp_txn_query_add was used. */
};

/* Takes an option without its dashes: `begin`, `end`, `txn`, `via`, `where` or `skip`. */
struct nsp_error *nsp_txn_query_add(struct nsp_txn_query *query, const char *option,
                                    const char *value);

/* Comes after the last option. Takes over the filters by name and by duration, which would
 * otherwise hide the bounds of transactions. */
struct nsp_error *nsp_txn_query_adopt(struct nsp_txn_query *query, struct nsp_filter *filter);

void nsp_txn_query_deinit(struct nsp_txn_query *query);

/* All of one transaction's passes through one segment. */
struct nsp_txn_leg {
    struct nsp_txn_segment segment;
    uint64_t passes;
};

struct nsp_txn_counting {
    struct nsp_counts total;
    struct nsp_counts mark;                    /* Its thread's, at its latest point. */
    struct NSP_VECTOR(struct nsp_counts) legs; /* Beside the record's. */
};

/* The sets of the query's conditions that a transaction has met so far. */
struct nsp_txn_checks {
    uint32_t decided, held;
};

/* It lasts while it is visited. */
struct nsp_txn_record {
    const struct nsp_txn *txn;
    struct NSP_VECTOR(struct nsp_txn_leg) legs; /* In the order of their first passes. */
    uint64_t route;                             /* Stands for that order. */
    struct nsp_strings values;                  /* The first of each noted datum, or NULL. */
    struct nsp_txn_checks checks;
    struct nsp_txn_counting *counting; /* NULL if the trace has no counters to show. */
};

/* Of one kind. */
struct nsp_txn_counts {
    bool chosen;
    uint64_t ended[NSP_TXN_FLAWS];
    uint64_t warm_up, rejected; /* Of the whole ones. */
    uint64_t first_ns;
};

uint64_t nsp_txn_incomplete(const struct nsp_txn_counts *counts);

/* Read-only. Borrows the trace and the query. */
struct nsp_txn_reader {
    struct nsp_trace *trace;
    const struct nsp_txn_query *query;
    enum nsp_times times;
    struct nsp_txn_sites sites;
    struct nsp_counter_set counters;
    struct nsp_txn_counts *counts;                /* By kind. */
    struct NSP_VECTOR(struct nsp_txn_datum) data; /* The conditions', then the noted. */
};

/* Deinit even after an error. */
struct nsp_error *nsp_txn_reader_init(struct nsp_txn_reader *reader, struct nsp_trace *trace,
                                      struct nsp_txn_query *query, enum nsp_times times);
void nsp_txn_reader_deinit(struct nsp_txn_reader *reader);

/* For those who follow the tracker themselves. The first starts a pass, and gives the order that it
 * needs. The second takes each event of a transaction, and the third says whether the query chooses
 * one that has completed. */
enum nsp_order nsp_txn_reader_rewind(struct nsp_txn_reader *reader, enum nsp_order order);
void nsp_txn_check(const struct nsp_txn_reader *reader, struct nsp_cursor *cursor,
                   const struct nsp_trace_event *event, struct nsp_txn_checks *checks);
bool nsp_txn_admit(const struct nsp_txn_reader *reader, const struct nsp_txn *txn,
                   struct nsp_txn_checks checks);

static inline void nsp_txn_note_begin(const struct nsp_txn_reader *reader,
                                      const struct nsp_txn *txn)
{
    struct nsp_txn_counts *counts = &reader->counts[txn->kind];
    counts->first_ns = NSP_MIN(counts->first_ns, txn->start_ns);
}

/* Visits them as they complete, until `visit` returns false. It goes by time anyway if
 * it must. */
struct nsp_error *nsp_txn_read(struct nsp_txn_reader *reader, enum nsp_order order,
                               bool (*visit)(void *context, const struct nsp_txn_record *record),
                               void *context);

/* Borrowed. */
static inline const char *nsp_txn_point_name(const struct nsp_txn_reader *reader, uint32_t point)
{
    return point == NSP_TXN_NONE ? "(other)" : reader->sites.points.items[point];
}
