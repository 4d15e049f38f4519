/* Why the slow instances of a function or a transaction were slow. docs/explain.md has the method.
 */
#pragma once

#include "query/explain/blame.h"
#include "query/explain/cohorts.h"
#include "query/explain/instances.h"
#include "query/explain/lock_holder.h"
#include "query/explain/telltales.h"

enum {
    NSP_FEWEST_INSTANCES = 10,
    NSP_FEWEST_OTHERS = 5, /* That are not slow. */
};

struct nsp_question {
    const char *name;
    struct nsp_globs functions;  /* As for nsp_subject_keep_only. */
    struct nsp_txn_query *query; /* Never NULL. */
    double percentile; /* Slow instances are above this; or, if it is 0, above the next. */
    uint64_t above_ns;
    enum nsp_times times;
};

enum nsp_outcome {
    NSP_EXPLAINED,
    NSP_NOTHING_STANDS_OUT,
    NSP_NONE_SLOW,
    NSP_TOO_FEW,
    NSP_TOO_FEW_OTHERS,
};

struct nsp_cause {
    enum nsp_cause_kind kind;
    struct nsp_place place;
    char *name;
    char *callers;   /* In the worst case, from the subject down; NULL if there are none. */
    double extra_ns; /* The mean over all slow instances. */
    /* The slow instances in which it is a large part, and means over those, as in a blame. */
    uint64_t instances;
    double their_extra_ns, measure, usual_measure;
    bool is_scaled; /* The usual running time is of as many calls, where typical ones make fewer. */
    bool may_be_overhead; /* The extra calls are real, but their time is within its error. */
    struct nsp_worst_case worst;
    struct nsp_lock lock;                /* In the worst case. */
    const struct nsp_telltale *telltale; /* The value that comes with it, or NULL. */
};

/* A zeroed one is empty. */
struct nsp_explanation {
    struct nsp_subject subject;
    enum nsp_outcome verdict;
    uint64_t instances, incomplete, warm_up, rejected, slow, typical;
    uint64_t from_ns; /* Of a cut for the budget, before which instances are left out; or 0. */
    /* The timeline lacks short calls. If it has no typical ones, their time is the stored median.
     */
    bool thinned;
    double median_ns, threshold_ns, slow_ns, typical_ns; /* The last two are means. */
    double unexplained_ns;                               /* Of the difference between them. */
    struct nsp_worst_case slowest;
    struct NSP_VECTOR(struct nsp_cause) causes; /* The largest first. No time is in two of them. */
    struct nsp_telltales telltales;
    /* If the causes come from a sample: how many instances it has, and how many of those were read
     * only in parts. */
    bool is_sampled;
    uint64_t slow_read, typical_read, partly_read;
};

/* `trace` must have been opened for NSP_NEED_TIMELINE. Deinit *out even after an error. */
struct nsp_error *nsp_explain(struct nsp_trace *trace, const struct nsp_question *question,
                              struct nsp_explanation *out);

/* Adds to the causes that are waits who held their locks. nsp_explain has done so. */
struct nsp_error *nsp_explanation_find_locks(struct nsp_explanation *explanation,
                                             struct nsp_trace *trace);

void nsp_explanation_deinit(struct nsp_explanation *explanation);
