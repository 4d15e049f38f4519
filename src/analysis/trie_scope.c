#include "analysis/trie_scope.h"

#include "analysis/trie_order.h"

bool nsp_trie_is_exact(const struct nsp_trie *trie)
{
    for (size_t i = 1; i < trie->nodes.count; i++) {
        const struct nsp_node *node = &trie->nodes.items[i];
        if (node->function == NSP_TRIE_FOLDED || node->flags & NSP_NODE_RECURSIVE)
            return false;
    }
    return true;
}

struct nsp_trie nsp_trie_scope(const struct nsp_trie *trie, const struct nsp_scope *scope)
{
    struct nsp_trie scoped = {0};
    NSP_AUTO_FREE struct nsp_level *levels = nsp_alloc(trie->nodes.count, sizeof *levels);
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(trie->nodes.count, sizeof *places);
    bool whole = nsp_scope_is_whole(scope);
    for (size_t i = 1; i < trie->nodes.count; i++) {
        const struct nsp_node *node = &trie->nodes.items[i];
        uint32_t place = places[node->parent];
        levels[i] = nsp_scope_descend(scope, levels[node->parent], node->function);
        if (levels[i].shown) {
            place = nsp_trie_child(&scoped, place, node->function);
            nsp_trie_absorb(&scoped, place, node);
            scoped.folded_calls += !whole && node->function == NSP_TRIE_FOLDED ? node->calls : 0;
        } else if (place != NSP_TRIE_ROOT) {
            nsp_trie_absorb(&scoped, place,
                            &(struct nsp_node){.self = node->self,
                                               .self_doubt = node->self_doubt,
                                               .flags = node->flags & NSP_NODE_CALLS_LEAVES});
        }
        places[i] = place;
    }
    if (whole) {
        scoped.folded_paths = trie->folded_paths;
        scoped.folded_calls = trie->folded_calls;
    }
    return scoped;
}

struct nsp_cost nsp_trie_total(const struct nsp_trie *trie)
{
    struct nsp_cost total = {0};
    for (size_t i = 1; i < trie->nodes.count; i++)
        if (trie->nodes.items[i].parent == NSP_TRIE_ROOT)
            total = nsp_cost_plus(total, trie->nodes.items[i].total);
    return total;
}

void nsp_trie_sum_functions(const struct nsp_trie *trie, struct nsp_function_table *table)
{
    NSP_AUTO_FREE struct nsp_place *order = nsp_trie_order(trie);
    /* By function: the place after the descendants of its latest outermost node. */
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map covered = {0};
    for (uint32_t place = 1; place < trie->nodes.count; place++) {
        struct nsp_node node = trie->nodes.items[order[place].node];
        if (node.function == NSP_TRIE_FOLDED)
            continue;
        if (place >= nsp_map_get(&covered, node.function)) {
            nsp_map_put(&covered, node.function, order[place].end);
            node.flags |= NSP_NODE_OUTERMOST;
        }
        nsp_function_table_add(table, &node);
    }
}
