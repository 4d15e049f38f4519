#include "export/call_graph.h"

#include <math.h>

#include "export/labels.h"

enum {
    EDGES_PER_NODE = 2,
    SELF_TIME_FAVOUR = 10, /* Else chains of wrappers crowd out the functions that do the work. */
};

#define NO_NODE UINT32_MAX

struct wholes {
    double amount, calls;
};

static double weight(const struct wholes *wholes, double amount, uint64_t calls)
{
    return fmax(amount / fmax(wholes->amount, 1), (double)calls / fmax(wholes->calls, 1));
}

static double node_weight(const struct wholes *wholes, const struct nsp_figures *figures)
{
    return weight(wholes,
                  fmax(nsp_figures_total(figures), SELF_TIME_FAVOUR * nsp_figures_self(figures)),
                  figures->calls);
}

static int by_falling_node_weight(const void *left, const void *right, void *wholes)
{
    const struct nsp_function_row *a = left, *b = right;
    double of_a = node_weight(wholes, &a->figures), of_b = node_weight(wholes, &b->figures);
    return of_a != of_b ? NSP_COMPARE(of_b, of_a) : NSP_COMPARE(a->function, b->function);
}

static uint64_t key_of(const struct nsp_graph_edge *edge)
{
    return (uint64_t)edge->caller << 33 | (uint64_t)edge->callee << 1 | edge->indirect;
}

static int by_falling_edge_weight(const void *left, const void *right, void *wholes)
{
    const struct nsp_graph_edge *a = left, *b = right;
    double of_a = weight(wholes, a->total, a->calls);
    double of_b = weight(wholes, b->total, b->calls);
    return of_a != of_b ? NSP_COMPARE(of_b, of_a) : NSP_COMPARE(key_of(a), key_of(b));
}

/* A level of the call path in hand. */
struct level {
    uint32_t shown; /* The innermost node that is shown, here or further out; or NO_NODE. */
    bool hidden;
    uint64_t opened; /* The key of an edge that is open from here on, and not further out; or 0. */
};

static struct nsp_graph_edge *find_edge(struct nsp_call_graph *graph, struct nsp_map *places,
                                        struct nsp_graph_edge wanted)
{
    if (!nsp_map_get(places, key_of(&wanted))) {
        NSP_PUSH(&graph->edges, wanted);
        nsp_map_put(places, key_of(&wanted), graph->edges.count);
    }
    return &graph->edges.items[nsp_map_get(places, key_of(&wanted)) - 1];
}

static void add_edges(struct nsp_call_graph *graph, const struct nsp_trace *trace,
                      const struct nsp_tree *tree)
{
    NSP_AUTO_FREE uint32_t *nodes = nsp_alloc(nsp_label_count(trace), sizeof *nodes);
    memset(nodes, 0xff, nsp_label_count(trace) * sizeof *nodes);
    for (uint32_t i = 0; i < graph->nodes.count; i++)
        nodes[nsp_label_of_function(graph->nodes.items[i].function)] = i;

    NSP_CLEANUP(nsp_map_deinit) struct nsp_map places = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map open = {0};
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct level) levels = {0};
    NSP_PUSH(&levels, {.shown = NO_NODE});
    NSP_EACH (path, tree) {
        for (; levels.count > path->depth + 1; levels.count--)
            if (NSP_LAST(&levels).opened)
                nsp_map_remove(&open, NSP_LAST(&levels).opened);
        struct level outer = NSP_LAST(&levels);
        uint32_t callee = nodes[nsp_label_of_function(path->function)];
        bool hidden = callee == NO_NODE;
        NSP_PUSH(&levels, {.shown = hidden ? outer.shown : callee, .hidden = hidden});
        if (hidden || outer.shown == NO_NODE)
            continue;
        struct nsp_graph_edge *edge =
            find_edge(graph, &places,
                      (struct nsp_graph_edge){
                          .caller = outer.shown, .callee = callee, .indirect = outer.hidden});
        edge->calls += path->figures.calls;
        uint64_t key = key_of(edge) + 1;
        if (nsp_map_get(&open, key))
            continue;
        nsp_map_put(&open, key, true);
        NSP_LAST(&levels).opened = key;
        /* Each path's time was corrected on its own, never below zero, so they can add up to more.
         */
        edge->total = fmin(edge->total + nsp_figures_total(&path->figures),
                           nsp_figures_total(&graph->nodes.items[callee].figures));
    }
}

/* The edges are sorted. Each node keeps the largest that leads to it from another. */
static void drop_small_edges(struct nsp_call_graph *graph, size_t most)
{
    NSP_AUTO_FREE bool *reached = nsp_alloc(graph->nodes.count, sizeof *reached);
    size_t kept = 0;
    NSP_EACH (edge, &graph->edges) {
        bool first_way_in = !reached[edge->callee] && edge->caller != edge->callee;
        reached[edge->callee] |= first_way_in;
        if (kept < most || first_way_in)
            graph->edges.items[kept++] = *edge;
    }
    graph->hidden_edges = graph->edges.count - kept;
    graph->edges.count = kept;
}

struct nsp_call_graph nsp_call_graph_of(const struct nsp_trace *trace, enum nsp_times times,
                                        uint64_t most_nodes)
{
    NSP_AUTO_VECTOR struct nsp_tree tree = nsp_trace_tree(trace, times);
    struct nsp_call_graph graph = {.nodes = nsp_trace_functions(trace, times),
                                   .unit = trace->summary.by_instructions ? "instructions"
                                           : trace->summary.by_samples    ? "samples"
                                                                          : "ns",
                                   .by_count = nsp_summary_is_by_count(&trace->summary),
                                   .has_calls = !trace->summary.of_samples};
    NSP_EACH (path, &tree)
        graph.whole += path->depth ? 0 : nsp_figures_total(&path->figures);
    struct wholes wholes = {graph.whole, (double)trace->summary.calls};
    if (graph.nodes.count)
        qsort_r(graph.nodes.items, graph.nodes.count, sizeof *graph.nodes.items,
                by_falling_node_weight, &wholes);
    if (most_nodes && graph.nodes.count > most_nodes) {
        graph.hidden_nodes = graph.nodes.count - most_nodes;
        graph.nodes.count = most_nodes;
    }
    add_edges(&graph, trace, &tree);
    if (graph.edges.count)
        qsort_r(graph.edges.items, graph.edges.count, sizeof *graph.edges.items,
                by_falling_edge_weight, &wholes);
    if (most_nodes && most_nodes < graph.edges.count)
        drop_small_edges(&graph, EDGES_PER_NODE * most_nodes);
    return graph;
}

void nsp_call_graph_deinit(struct nsp_call_graph *graph)
{
    NSP_RELEASE(&graph->nodes);
    NSP_RELEASE(&graph->edges);
}
