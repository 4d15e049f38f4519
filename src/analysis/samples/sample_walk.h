/* Sums samples by function, call path, thread and frame, in one walk over the tree of their stacks.
 *
 * Their figures go where those of calls do, as costs: `steps` are the nanoseconds that they stand
 * for, `overhead` is the part of those off the CPU, and `error` is their number. */
#pragma once

#include "analysis/function_table.h"
#include "analysis/samples/sample_set.h"
#include "events/scope.h"

static inline struct nsp_cost nsp_cost_of_samples(const struct nsp_sample_sum *sum)
{
    return (struct nsp_cost){sum->weight_ns, sum->off_cpu ? sum->weight_ns : 0, sum->count};
}

/* Each may be NULL, and is added to. */
struct nsp_sample_results {
    struct nsp_function_table *functions;
    struct nsp_trie *tree;
    struct nsp_cost *threads; /* By number. */
    /* By frame: the samples that it is the innermost of, unless the scope hides its function. */
    struct nsp_cost *frames;
};

/* Holds what one walk leaves ready for the next. Set the first two, and zero the rest. */
struct nsp_sample_walker {
    const struct nsp_sample_set *set;
    size_t function_count;
    struct nsp_stack_links *links;
    struct nsp_function_sums *functions;
};

/* A sample counts for its innermost function that the scope shows, and is left out if there is
 * none. The time that it takes depends only on these samples' stacks, unless `functions` is set. */
void nsp_sample_walk(struct nsp_sample_walker *walker, const struct nsp_sample_sum *sums,
                     size_t count, const struct nsp_scope *scope,
                     const struct nsp_sample_results *results);

void nsp_sample_walker_deinit(struct nsp_sample_walker *walker);

/* One function of a stack. */
struct nsp_stack_level {
    uint32_t frame;
    uint32_t level; /* In that frame, from the innermost. */
    uint32_t function;
};

struct nsp_stack_levels NSP_VECTOR(struct nsp_stack_level);

/* Replaces `out` with those that the scope shows, outermost first. */
void nsp_stack_expand(const struct nsp_sample_set *set, uint32_t stack,
                      const struct nsp_scope *scope, struct nsp_stack_levels *out);
