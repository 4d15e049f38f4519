/* Who called whom: the call tree summed by caller and callee. */
#pragma once

#include "analysis/figures.h"

#define NSP_NO_CALLER (NSP_FOLDED - 1) /* Of a thread's outermost calls. */

struct nsp_edge {
    uint32_t caller, callee; /* The second may be NSP_FOLDED. */
    /* Of the callee's calls from that caller. The total counts nested ones once. */
    struct nsp_figures figures;
};

/* Pointers into `all`, by falling total time and then by falling calls. */
struct nsp_edge_list NSP_VECTOR(const struct nsp_edge *);

struct nsp_neighbours {
    struct nsp_edge_list callers, callees;
    uint64_t calls; /* That the callers made. The function's other calls are in folded paths. */
    bool recursive; /* Some of them lie within others. */
};

struct nsp_edges {
    struct NSP_VECTOR(struct nsp_edge) all;
    struct nsp_neighbours *of; /* By function. Empty for those that were not chosen. */
    size_t function_count;
};

/* Finds the edges of the functions for which `chosen` is set. */
struct nsp_edges nsp_edges_find(const struct nsp_trie *tree, const bool *chosen,
                                const struct nsp_summary *summary, enum nsp_times times);

/* Accepts a zeroed one. */
void nsp_edges_deinit(struct nsp_edges *edges);
