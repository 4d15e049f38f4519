/* The call tree upside down: a root for each function, and beneath each node its callers.
 *
 * Every node has the figures of its root's function, for the calls that came by that chain of
 * callers. Their self times and calls add up. A total counts nested calls once, so where a function
 * is recursive its callers' totals may overlap. Of a cycle of calls that repeats, one turn is kept,
 * whose last level is marked as recursive if it stands for more. */
#pragma once

#include "analysis/figures.h"

struct nsp_inversion {
    const bool *roots; /* By function; NULL for all of them. */
    enum nsp_ranking ranking;
    uint64_t depth; /* Levels, with the roots as the first; 0 for any. The last may be cut. */
    /* There may be hundreds of chains for each path. Past about this many nodes the lightest are
     * left without their callers, and marked as cut. Every root is kept. */
    size_t most_nodes;
};

/* Its nodes have no percentiles. The caller releases it. */
struct nsp_tree nsp_invert(const struct nsp_trie *trie, const struct nsp_inversion *inversion,
                           const struct nsp_summary *summary, enum nsp_times times);
