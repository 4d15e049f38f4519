/* Two traces side by side, by function or by call path. */
#pragma once

#include "analysis/counterparts.h"
#include "query/trace.h"

/* Whom a pair is about. */
struct nsp_compared {
    /* A function to name it by: of the new trace, if that has it. NSP_FOLDED for folded paths. */
    uint32_t function;
    enum nsp_side side;
    uint32_t parent; /* For a path: an earlier one's index, or NSP_NO_PARENT. */
    bool chosen;
};

/* One subject for each pair. Neither side of a pair need have run. */
struct nsp_pairing {
    struct nsp_pair *pairs;
    struct nsp_compared *subjects;
    size_t count;
};

/* Borrows the traces. */
struct nsp_comparison {
    struct nsp_trace *traces[NSP_SIDES];
    enum nsp_times times;
    struct nsp_conditions conditions;
    struct nsp_counterparts counterparts;
    struct nsp_pairing functions; /* By the counterparts' numbers. */
    bool chooses;                 /* Only some functions are chosen. */
    double drift;                 /* As nsp_judge gives it. */
    /* The sum of the self times that were compared. With several threads it leaves out the
     * functions that wait, since they mostly repeat the time of others. */
    double whole_ns[NSP_SIDES];
    double waits_ns[NSP_SIDES]; /* What it leaves out. */
    struct nsp_change on_cpu;   /* Of all the time on CPUs. It is `timed` only for samples. */
};

/* The traces were opened for NSP_NEED_FUNCTIONS. All functions are chosen if `chosen` is empty;
 * else a glob that matches in neither trace is an error, as is a filter that leaves nothing of
 * either. Deinitialise it even after one. */
struct nsp_error *nsp_comparison_init(struct nsp_comparison *comparison, struct nsp_trace *old,
                                      struct nsp_trace *new, struct nsp_globs *chosen,
                                      enum nsp_times times);
void nsp_comparison_deinit(struct nsp_comparison *comparison);

/* For NSP_NEED_TREE too. A path is chosen if its last function is. */
struct nsp_pairing nsp_compare_paths(const struct nsp_comparison *comparison);

/* Zeroed. */
struct nsp_pairing nsp_pairing_create(size_t count);
void nsp_pairing_deinit(struct nsp_pairing *pairing);

/* NULL for folded paths. */
const struct nsp_trace_function *nsp_subject_function(const struct nsp_comparison *comparison,
                                                      const struct nsp_compared *subject);

static inline bool nsp_is_in_whole(const struct nsp_comparison *comparison,
                                   const struct nsp_pair *pair)
{
    return !comparison->conditions.concurrent || !pair->changes[NSP_PART_SELF].waits;
}

static inline bool nsp_pair_ran(const struct nsp_pair *pair)
{
    return pair->sides[NSP_OLD].present || pair->sides[NSP_NEW].present;
}
