/* Finds what a name stands for, and walks the timeline for its instances. */
#pragma once

#include "query/explain/ledger.h"
#include "query/transactions/txn_reader.h"

/* A zeroed one is empty. */
struct nsp_subject {
    const char *name; /* It lasts as long as this and the trace. */
    bool is_transaction;
    /* Unless probes bound it: for each of the trace's functions, whether it has that name, as
     * several modules' may; and one that has. Else NULL and NSP_NO_FUNCTION. */
    bool *functions;
    uint32_t function;
    struct nsp_txn_reader reader;
    uint32_t kind; /* Of transaction. */
};

/* `name` is a glob that picks one kind of transaction, or else one timed function. If `query`,
 * which is borrowed, was given, that function's calls are its transactions. Deinit even after an
 * error. */
struct nsp_error *nsp_subject_init(struct nsp_subject *subject, struct nsp_trace *trace,
                                   const char *name, struct nsp_txn_query *query);
void nsp_subject_deinit(struct nsp_subject *subject);

/* Narrows the trace as -f would, but keeps the subject, and a transaction's probes. Globs that name
 * only those hide nothing. */
struct nsp_error *nsp_subject_keep_only(const struct nsp_subject *subject, struct nsp_trace *trace,
                                        const struct nsp_globs *globs);

/* Makes instances from before and after a cut for the budget alike, by hiding what was unpatched.
 * Also skips to the last cut that came early, since until then hooks slowed all. Returns that step,
 * or 0. */
uint64_t nsp_subject_allow_for_budget(const struct nsp_subject *subject, struct nsp_trace *trace);

/* Likewise, for any subject that was traced until step `end`. */
uint64_t nsp_allow_for_budget(struct nsp_trace *trace, uint64_t end);

/* The name of a place's function or segment. The caller frees it. */
char *nsp_subject_place_name(const struct nsp_subject *subject, struct nsp_trace *trace,
                             const struct nsp_place *place);

struct nsp_instance_walk {
    struct nsp_places
        *places; /* If NULL, only each instance's duration is set, which is quicker. */
    enum nsp_times times;
    void (*take)(void *context, const struct nsp_instance *instance);
    void *context;
    uint64_t incomplete; /* Counts those that are passed over, for lack of their start or end. */
    uint64_t warm_up, rejected; /* And those that the query leaves out. */
};

/* A recursive function's instances are its outermost calls. Those of a transaction may nest. */
struct nsp_error *nsp_walk_instances(struct nsp_trace *trace, struct nsp_subject *subject,
                                     struct nsp_instance_walk *walk);
