/* The call tree folded by function, and cut down to what a drawing can show. */
#pragma once

#include "query/trace.h"

struct nsp_graph_edge {
    uint32_t caller, callee; /* Index the nodes. */
    bool indirect;           /* It passes through functions that are not shown. */
    uint64_t calls;          /* Like its time, without those in the paths that the tree folded. */
    double total;            /* In the measure. Calls that are nested in one another count once. */
};

struct nsp_call_graph {
    struct nsp_function_rows nodes; /* Largest first. */
    struct NSP_VECTOR(struct nsp_graph_edge) edges;
    double whole;     /* Of all the outermost calls. */
    const char *unit; /* Of amounts: "ns", "instructions" or "samples". */
    bool by_count, has_calls;
    size_t hidden_nodes, hidden_edges;
};

/* Needs the trace's functions and its tree. Keeps the `most_nodes` functions that have the largest
 * share of the time or of the calls, and a few edges for each; or everything, for 0. */
struct nsp_call_graph nsp_call_graph_of(const struct nsp_trace *trace, enum nsp_times times,
                                        uint64_t most_nodes);
void nsp_call_graph_deinit(struct nsp_call_graph *graph);
