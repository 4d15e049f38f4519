#include "analysis/trie.h"

#include <assert.h>

/* In choosing what to fold, a call weighs as much as this many steps: so a path stays for being
 * either slow or frequent. */
#define HEAT_OF_CALL 16

uint32_t nsp_trie_child(struct nsp_trie *trie, uint32_t parent, uint32_t function)
{
    uint32_t index = nsp_trie_find(trie, parent, function);
    if (!trie->nodes.items)
        NSP_PUSH(&trie->nodes, (struct nsp_node){0});
    if (index)
        return index;
    index = (uint32_t)trie->nodes.count;
    NSP_PUSH(&trie->nodes, (struct nsp_node){.parent = parent, .function = function});
    nsp_map_put(&trie->children, nsp_trie_key(parent, function), index);
    return index;
}

void nsp_trie_absorb(struct nsp_trie *trie, uint32_t index, const struct nsp_node *from)
{
    assert(trie->nodes.items && index < trie->nodes.count);
    struct nsp_node *node = &trie->nodes.items[index];
    node->calls += from->calls;
    node->total = nsp_cost_plus(node->total, from->total);
    node->self = nsp_cost_plus(node->self, from->self);
    node->total_doubt += from->total_doubt;
    node->self_doubt += from->self_doubt;
    node->flags |= from->flags & NSP_NODE_STORED_FLAGS;
    if (!nsp_histogram_is_empty(&from->durations))
        nsp_histogram_merge(&node->durations, &from->durations, &trie->histogram_memory);
}

void nsp_trie_merge(struct nsp_trie *into, const struct nsp_trie *from)
{
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(from->nodes.count, sizeof *places);
    for (size_t i = 1; i < from->nodes.count; i++) {
        const struct nsp_node *node = &from->nodes.items[i];
        places[i] = nsp_trie_child(into, places[node->parent], node->function);
        nsp_trie_absorb(into, places[i], node);
    }
    into->folded_paths += from->folded_paths;
    into->folded_calls += from->folded_calls;
}

/* Grades each node by the heat of its subtree, so that no child outranks its parent. Folded nodes
 * get grade 0, which is never kept: they are made again. */
static uint16_t *grade_nodes(const struct nsp_trie *trie)
{
    NSP_AUTO_FREE unsigned __int128 *heat = nsp_alloc(trie->nodes.count, sizeof *heat);
    uint16_t *grades = nsp_alloc(trie->nodes.count, sizeof *grades);
    for (size_t i = trie->nodes.count - 1; i > 0; i--) {
        const struct nsp_node *node = &trie->nodes.items[i];
        heat[i] += node->self.steps + (unsigned __int128)node->calls * HEAT_OF_CALL;
        heat[node->parent] += heat[i];
        if (node->function != NSP_TRIE_FOLDED)
            grades[i] =
                (uint16_t)(1 + nsp_histogram_bucket((uint64_t)NSP_MIN(heat[i], UINT64_MAX)));
    }
    grades[NSP_TRIE_ROOT] = NSP_BUCKETS + 1;
    return grades;
}

/* The lowest grade that can stay within `weight`. */
static unsigned choose_grade(const struct nsp_trie *trie, const uint16_t *grades, size_t weight)
{
    /* What keeping each grade adds. A parent needs a folded child from its own grade down to that
     * of its coldest child. */
    int64_t added[NSP_BUCKETS + 2] = {0};
    NSP_AUTO_FREE uint16_t *coldest = nsp_alloc(trie->nodes.count, sizeof *coldest);
    memcpy(coldest, grades, trie->nodes.count * sizeof *coldest);
    for (size_t i = trie->nodes.count; i-- > 0;) {
        const struct nsp_node *node = &trie->nodes.items[i];
        added[grades[i]] += (int64_t)(2 * NSP_NODE_WEIGHT + nsp_histogram_memory(&node->durations));
        added[coldest[i]] -= (int64_t)NSP_NODE_WEIGHT;
        coldest[node->parent] = NSP_MIN(coldest[node->parent], grades[i]);
    }
    unsigned grade = NSP_BUCKETS + 1;
    for (int64_t kept = added[grade]; grade > 1 && kept + added[grade - 1] <= (int64_t)weight;)
        kept += added[--grade];
    return grade;
}

void nsp_trie_fold(struct nsp_trie *trie, size_t weight)
{
    if (nsp_trie_weight(trie) <= weight)
        return;
    NSP_AUTO_FREE uint16_t *grades = grade_nodes(trie);
    unsigned lowest = choose_grade(trie, grades, weight);

    struct nsp_trie kept = {.folded_paths = trie->folded_paths, .folded_calls = trie->folded_calls};
    nsp_map_deinit(&trie->children);
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(trie->nodes.count, sizeof *places);
    for (size_t i = 1; i < trie->nodes.count; i++) {
        struct nsp_node *node = &trie->nodes.items[i];
        uint32_t parent = places[node->parent];
        if (grades[i] >= lowest) {
            places[i] = nsp_trie_child(&kept, parent, node->function);
            kept.nodes.items[places[i]] = *node;
            kept.nodes.items[places[i]].parent = parent;
            kept.histogram_memory += nsp_histogram_memory(&node->durations);
            continue;
        }
        if (node->function != NSP_TRIE_FOLDED) {
            kept.folded_paths++;
            kept.folded_calls += node->calls;
        }
        nsp_histogram_deinit(&node->durations);
        node->flags = 0;
        if (grades[node->parent] >= lowest) {
            places[i] = nsp_trie_child(&kept, parent, NSP_TRIE_FOLDED);
            nsp_trie_absorb(&kept, places[i], node);
        } else {
            places[i] = parent;
            nsp_trie_absorb(&kept, parent,
                            &(struct nsp_node){.self = node->self, .self_doubt = node->self_doubt});
        }
    }
    NSP_RELEASE(&trie->nodes);
    *trie = kept;
}

void nsp_trie_trim(struct nsp_trie *trie, size_t budget)
{
    if (nsp_trie_weight(trie) > budget)
        nsp_trie_fold(trie, budget / 2);
}

uint64_t nsp_trie_calls(const struct nsp_trie *trie)
{
    uint64_t calls = trie->folded_calls;
    for (size_t i = 1; i < trie->nodes.count; i++)
        if (trie->nodes.items[i].function != NSP_TRIE_FOLDED)
            calls += trie->nodes.items[i].calls;
    return calls;
}

void nsp_trie_deinit(struct nsp_trie *trie)
{
    NSP_EACH (node, &trie->nodes)
        nsp_histogram_deinit(&node->durations);
    NSP_RELEASE(&trie->nodes);
    nsp_map_deinit(&trie->children);
    *trie = (struct nsp_trie){0};
}
