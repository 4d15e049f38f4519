#include "analysis/edges.h"

#include "analysis/trie_order.h"

static bool is_chosen(const bool *chosen, uint32_t function)
{
    return function < NSP_NO_CALLER && chosen[function];
}

/* A trie of two levels: callers, and beneath them the sums of their callees. */
static struct nsp_trie sum_pairs(const struct nsp_trie *tree, const struct nsp_place *order,
                                 const bool *chosen)
{
    NSP_AUTO_FREE uint32_t *covered = nsp_alloc(2 * tree->nodes.count, sizeof *covered);
    struct nsp_trie pairs = {0};
    for (uint32_t place = 1; place < tree->nodes.count; place++) {
        const struct nsp_node *node = &tree->nodes.items[order[place].node];
        uint32_t caller = node->parent ? tree->nodes.items[node->parent].function : NSP_NO_CALLER;
        if (!is_chosen(chosen, caller) && !is_chosen(chosen, node->function))
            continue;
        uint32_t pair =
            nsp_trie_child(&pairs, nsp_trie_child(&pairs, NSP_TRIE_ROOT, caller), node->function);
        struct nsp_node share = nsp_trie_share(tree, order, place, &covered[pair]);
        nsp_trie_absorb(&pairs, pair, &share);
    }
    return pairs;
}

static void find_recursion(struct nsp_edges *edges, const struct nsp_trie *tree,
                           const struct nsp_place *order, const bool *chosen)
{
    NSP_AUTO_FREE uint32_t *covered = nsp_alloc(edges->function_count, sizeof *covered);
    for (uint32_t place = 1; place < tree->nodes.count; place++) {
        uint32_t function = tree->nodes.items[order[place].node].function;
        if (!is_chosen(chosen, function))
            continue;
        edges->of[function].recursive |= place < covered[function];
        covered[function] = NSP_MAX(covered[function], order[place].end);
    }
}

static int by_falling_weight(const void *left, const void *right)
{
    const struct nsp_edge *a = left, *b = right;
    if (nsp_figures_total(&a->figures) != nsp_figures_total(&b->figures))
        return NSP_COMPARE(nsp_figures_total(&b->figures), nsp_figures_total(&a->figures));
    if (a->figures.calls != b->figures.calls)
        return NSP_COMPARE(b->figures.calls, a->figures.calls);
    return NSP_COMPARE(nsp_trie_key(a->caller, a->callee), nsp_trie_key(b->caller, b->callee));
}

struct nsp_edges nsp_edges_find(const struct nsp_trie *tree, const bool *chosen,
                                const struct nsp_summary *summary, enum nsp_times times)
{
    struct nsp_edges edges = {.function_count = summary->catalog->functions.count};
    edges.of = nsp_alloc(edges.function_count, sizeof *edges.of);
    NSP_AUTO_FREE struct nsp_place *order = nsp_trie_order(tree);
    find_recursion(&edges, tree, order, chosen);
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie pairs = sum_pairs(tree, order, chosen);
    NSP_EACH (node, &pairs.nodes)
        if (node->parent)
            NSP_PUSH(&edges.all, {pairs.nodes.items[node->parent].function, node->function,
                                  nsp_figures_of_node(node, summary, times)});
    NSP_SORT(&edges.all, by_falling_weight);
    NSP_EACH (edge, &edges.all) {
        if (is_chosen(chosen, edge->caller))
            NSP_PUSH(&edges.of[edge->caller].callees, edge);
        if (is_chosen(chosen, edge->callee)) {
            NSP_PUSH(&edges.of[edge->callee].callers, edge);
            edges.of[edge->callee].calls += edge->figures.calls;
        }
    }
    return edges;
}

void nsp_edges_deinit(struct nsp_edges *edges)
{
    for (size_t i = 0; i < edges->function_count; i++) {
        NSP_RELEASE(&edges->of[i].callers);
        NSP_RELEASE(&edges->of[i].callees);
    }
    free(edges->of);
    NSP_RELEASE(&edges->all);
}
