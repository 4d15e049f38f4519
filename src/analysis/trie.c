#include "analysis/trie.h"

#include <assert.h>

/* In choosing what to fold, a call weighs as much as this many steps: so a path stays for being
 * either slow or frequent. */
#define HEAT_OF_CALL 16

void nsp_trie_reserve(struct nsp_trie *trie, size_t count)
{
    if (count <= trie->nodes.capacity)
        return;
    struct nsp_node *nodes = nsp_alloc_aligned(count, sizeof *nodes);
    if (trie->nodes.count)
        memcpy(nodes, trie->nodes.items, trie->nodes.count * sizeof *nodes);
    free(trie->nodes.items);
    trie->nodes.items = nodes;
    trie->nodes.capacity = count;
}

uint32_t nsp_trie_append(struct nsp_trie *trie, uint32_t parent, uint32_t function)
{
    if (trie->nodes.count + 2 > trie->nodes.capacity)
        nsp_trie_reserve(trie, trie->nodes.count * 2 + 4);
    if (!trie->nodes.count)
        trie->nodes.items[trie->nodes.count++] = (struct nsp_node){0};
    trie->nodes.items[trie->nodes.count] =
        (struct nsp_node){.parent = parent, .function = function};
    return (uint32_t)trie->nodes.count++;
}

uint32_t nsp_trie_child(struct nsp_trie *trie, uint32_t parent, uint32_t function)
{
    uint32_t index = nsp_trie_find(trie, parent, function);
    if (!index) {
        index = nsp_trie_append(trie, parent, function);
        nsp_map_put(&trie->children, nsp_trie_key(parent, function), index);
    }
    return index;
}

static void add_recent(struct nsp_trie *trie, struct nsp_histogram *durations,
                       const struct nsp_node *from)
{
    for (size_t i = 0; from->recent_count != NSP_HOLDS_ITERATIONS && i < from->recent_count; i++)
        nsp_histogram_add(durations, from->recent[i], &trie->histogram_memory);
}

void nsp_trie_settle(struct nsp_trie *trie, struct nsp_node *node)
{
    add_recent(trie, &node->durations, node);
    node->recent_count = 0;
}

void nsp_trie_add_iterations(struct nsp_trie *trie, struct nsp_node *node, uint64_t iterations)
{
    add_recent(trie, &node->durations, node);
    nsp_node_set_iterations(node, nsp_node_iterations(node) + iterations);
}

void nsp_trie_absorb(struct nsp_trie *trie, uint32_t index, const struct nsp_node *from)
{
    assert(trie->nodes.items && index < trie->nodes.count);
    struct nsp_node *node = &trie->nodes.items[index];
    node->calls += from->calls;
    node->total = nsp_cost_plus(node->total, from->total);
    node->self = nsp_cost_plus(node->self, from->self);
    nsp_doubt_add(&node->total_doubt, from->total_doubt);
    nsp_doubt_add(&node->self_doubt, from->self_doubt);
    node->flags |= from->flags & (NSP_NODE_STORED_FLAGS | NSP_NODE_SAMPLE_FLAGS);
    if (!nsp_histogram_is_empty(&from->durations))
        nsp_histogram_merge(&node->durations, &from->durations, &trie->histogram_memory);
    add_recent(trie, &node->durations, from);
    if (from->recent_count == NSP_HOLDS_ITERATIONS)
        nsp_trie_add_iterations(trie, node, nsp_node_iterations(from));
}

/* Grades each node by the heat of its subtree, so that no child outranks its parent. Folded nodes
 * get grade 0, which is never kept: they are made again. */
static uint16_t *grade_nodes(const struct nsp_trie *trie)
{
    NSP_AUTO_FREE unsigned __int128 *heat = nsp_alloc(trie->nodes.count, sizeof *heat);
    uint16_t *grades = nsp_alloc(trie->nodes.count, sizeof *grades);
    for (size_t i = trie->nodes.count - 1; i > 0; i--) {
        const struct nsp_node *node = &trie->nodes.items[i];
        /* Samples of some events stand for no time. */
        heat[i] +=
            (node->self.steps || node->calls ? node->self.steps : nsp_cost_samples(node->self)) +
            (unsigned __int128)node->calls * HEAT_OF_CALL;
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

/* A folded node has the calls and totals of its subtrees' tops, and the self time of all. */
static void fold_node(struct nsp_trie *into, uint32_t place, const struct nsp_node *node,
                      bool is_top)
{
    assert(into->nodes.items && place < into->nodes.count);
    struct nsp_node *folded = &into->nodes.items[place];
    folded->self = nsp_cost_plus(folded->self, node->self);
    nsp_doubt_add(&folded->self_doubt, node->self_doubt);
    if (is_top) {
        folded->calls += node->calls;
        folded->total = nsp_cost_plus(folded->total, node->total);
        nsp_doubt_add(&folded->total_doubt, node->total_doubt);
    }
    if (node->function != NSP_TRIE_FOLDED) {
        into->folded_paths++;
        into->folded_calls += node->calls;
    }
}

static void move_durations(struct nsp_trie *into, uint32_t place, struct nsp_node *from)
{
    into->nodes.items[place].durations = from->durations;
    into->histogram_memory += nsp_histogram_memory(&from->durations);
    from->durations = (struct nsp_histogram){0};
}

/* Merges, but folds each subtree that is below grade `lowest` and is new to `into`. If `consume`,
 * histograms are moved rather than copied. */
static void merge_above(struct nsp_trie *into, struct nsp_trie *from, const uint16_t *grades,
                        unsigned lowest, bool consume)
{
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(from->nodes.count, sizeof *places);
    NSP_AUTO_FREE bool *folded = nsp_alloc(from->nodes.count, sizeof *folded);
    into->folded_paths += from->folded_paths;
    into->folded_calls += from->folded_calls;
    for (size_t i = 1; i < from->nodes.count; i++) {
        struct nsp_node *node = &from->nodes.items[i];
        uint32_t parent = places[node->parent];
        if (folded[node->parent]) {
            folded[i] = true;
            fold_node(into, places[i] = parent, node, false);
            continue;
        }
        places[i] = nsp_trie_find(into, parent, node->function);
        if (!places[i] && grades && grades[i] < lowest) {
            folded[i] = true;
            places[i] = nsp_trie_child(into, parent, NSP_TRIE_FOLDED);
            fold_node(into, places[i], node, true);
            continue;
        }
        if (!places[i]) {
            places[i] = nsp_trie_child(into, parent, node->function);
            if (consume)
                move_durations(into, places[i], node);
        }
        nsp_trie_absorb(into, places[i], node);
    }
}

void nsp_trie_merge(struct nsp_trie *into, struct nsp_trie *from, bool consume)
{
    NSP_AUTO_FREE uint16_t *grades =
        into->folded_below && from->nodes.count ? grade_nodes(from) : NULL;
    merge_above(into, from, grades, into->folded_below, consume);
}

void nsp_trie_fold(struct nsp_trie *trie, size_t weight)
{
    if (nsp_trie_weight(trie) <= weight)
        return;
    NSP_AUTO_FREE uint16_t *grades = grade_nodes(trie);
    struct nsp_trie kept = {.folded_below = choose_grade(trie, grades, weight)};
    nsp_map_deinit(&trie->children);
    nsp_trie_reserve(&kept, weight / NSP_NODE_WEIGHT + 2);
    merge_above(&kept, trie, grades, kept.folded_below, true);
    nsp_trie_deinit(trie);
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
    for (size_t i = 0; i < trie->nodes.count; i++) {
        nsp_trie_fetch_ahead(trie, i);
        nsp_histogram_deinit(&trie->nodes.items[i].durations);
    }
    NSP_RELEASE(&trie->nodes);
    nsp_map_deinit(&trie->children);
    *trie = (struct nsp_trie){0};
}
