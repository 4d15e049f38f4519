#include "analysis/inversion.h"

#include "analysis/trie_order.h"
#include "analysis/trie_scope.h"

/* A long chain above many paths takes few nodes but much work, so that has a budget too. */
#define STEPS_PER_NODE 128
#define LONGEST_CYCLE 32 /* Of functions that call one another in turn. */

/* A call path, and how far up it the inverted tree has come. */
struct climber {
    uint32_t place; /* Of its last node. */
    uint32_t at;    /* A node; NSP_TRIE_ROOT once there are no more callers. */
};

/* A node of the inverted tree that does not have its callers yet. Its climbers are in order. */
struct tip {
    uint32_t node, depth;
    uint32_t first, count;
};

struct builder {
    const struct nsp_trie *source;
    const struct nsp_inversion *inversion;
    struct nsp_place *order;
    uint32_t *run_tops; /* For each node, the outermost of the direct recursion that it is in. */
    struct NSP_VECTOR(struct climber) climbers;
    struct climber *spare;
    bool by_count, of_samples;
    double whole_amount, whole_calls;

    struct nsp_trie inverted;
    struct NSP_VECTOR(struct tip) tips[NSP_BUCKETS]; /* By the logarithm of their weight. */
    unsigned grade;                                  /* Those above it are done. */
};

static uint32_t function_at(const struct builder *builder, uint32_t node)
{
    return builder->source->nodes.items[node].function;
}

static double amount_of(struct nsp_cost cost, bool by_count)
{
    return (double)(by_count ? nsp_cost_instructions(cost) : cost.steps);
}

/* A counted leaf has no time, so a chain is also kept for its part of the calls. */
static unsigned grade_of(const struct builder *builder, const struct nsp_node *node)
{
    struct nsp_cost cost =
        builder->inversion->ranking == NSP_RANK_BY_SELF ? node->self : node->total;
    double weight = NSP_MAX(amount_of(cost, builder->by_count) / builder->whole_amount,
                            (double)node->calls / builder->whole_calls);
    return nsp_histogram_bucket((uint64_t)(NSP_MIN(weight, 1) * 0x1p50));
}

static void add_tip(struct builder *builder, const struct tip *parent, uint32_t first,
                    uint32_t count)
{
    const struct climber *climbers = builder->climbers.items + first;
    struct nsp_trie *inverted = &builder->inverted;
    uint32_t index = nsp_trie_append(inverted, parent->node, function_at(builder, climbers->at));
    if (parent->node && count == parent->count) {
        nsp_trie_absorb(inverted, index, &inverted->nodes.items[parent->node]);
    } else {
        for (uint32_t i = 0, covered = 0; i < count; i++) {
            struct nsp_node share =
                nsp_trie_share(builder->source, builder->order, climbers[i].place, &covered);
            share.durations = (struct nsp_histogram){0};
            nsp_trie_absorb(inverted, index, &share);
        }
    }
    struct nsp_node *node = &inverted->nodes.items[index];
    node->flags &= parent->node ? 0 : NSP_NODE_CALLS_LEAVES;
    for (uint32_t i = 0; builder->of_samples && i < count; i++)
        node->flags |= builder->source->nodes.items[climbers[i].at].flags & NSP_NODE_SAMPLE_FLAGS;
    unsigned grade = grade_of(builder, node);
    NSP_PUSH(&builder->tips[NSP_MIN(grade, builder->grade)],
             {index, parent->depth + 1, first, count});
}

/* Gives `parent` a child for each function that its climbers are at. */
static void branch(struct builder *builder, const struct tip *parent)
{
    struct climber *climbers = builder->climbers.items + parent->first;
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map numbers = {0};
    NSP_AUTO_VECTOR struct NSP_VECTOR(uint32_t) ends = {0};
    uint32_t left = 0;
    for (uint32_t i = 0; i < parent->count; i++) {
        if (climbers[i].at == NSP_TRIE_ROOT)
            continue;
        uint32_t function = function_at(builder, climbers[i].at);
        size_t number = nsp_map_get(&numbers, function);
        if (!number || !ends.items) {
            NSP_PUSH(&ends, 0);
            nsp_map_put(&numbers, function, number = ends.count);
        }
        ends.items[number - 1]++;
        builder->spare[left++] = climbers[i];
    }

    if (!ends.items)
        return;

    /* A counting sort, which keeps each child's climbers in order. */
    uint32_t start = 0;
    NSP_EACH (end, &ends) {
        uint32_t count = *end;
        *end = start;
        start += count;
    }
    for (const struct climber *next = builder->spare; next < builder->spare + left; next++)
        climbers[ends.items[nsp_map_get(&numbers, function_at(builder, next->at)) - 1]++] = *next;
    start = 0;
    NSP_EACH (end, &ends) {
        add_tip(builder, parent, parent->first + start, *end - start);
        start = *end;
    }
}

/* The levels from a node of the inverted tree to the nearest callee with its function; 0 if none.
 * Their functions go to `cycle`, from the node's own on. */
static size_t find_cycle(const struct builder *builder, uint32_t node,
                         uint32_t cycle[LONGEST_CYCLE])
{
    const struct nsp_node *nodes = builder->inverted.nodes.items;
    for (size_t length = 0; node && length < LONGEST_CYCLE; length++) {
        cycle[length] = nodes[node].function;
        node = nodes[node].parent;
        if (node && nodes[node].function == cycle[0])
            return length + 1;
    }
    return 0;
}

/* Goes up from the source's node `at` for as long as its callers repeat the whole cycle. */
static uint32_t skip_cycles(const struct builder *builder, uint32_t at, const uint32_t *cycle,
                            size_t length)
{
    if (length <= 1)
        return length ? builder->run_tops[at] : at;
    for (uint32_t above = at;; at = above) {
        for (size_t i = length; i-- > 0;) {
            above = builder->source->nodes.items[above].parent;
            if (above == NSP_TRIE_ROOT || function_at(builder, above) != cycle[i])
                return at;
        }
    }
}

/* Returns whether any climber found a caller. */
static bool climb(struct builder *builder, const struct tip *tip)
{
    const struct nsp_node *source = builder->source->nodes.items;
    struct nsp_node *node = &builder->inverted.nodes.items[tip->node];
    uint32_t cycle[LONGEST_CYCLE];
    size_t length = find_cycle(builder, tip->node, cycle);
    bool any = false;
    for (uint32_t i = 0; i < tip->count; i++) {
        struct climber *climber = &builder->climbers.items[tip->first + i];
        uint32_t top = skip_cycles(builder, climber->at, cycle, length);
        if (top != climber->at || (node->parent && source[climber->at].flags & NSP_NODE_RECURSIVE))
            node->flags |= NSP_NODE_RECURSIVE;
        climber->at = source[top].parent;
        any |= climber->at != NSP_TRIE_ROOT;
    }
    return any;
}

static void start_climbers(struct builder *builder)
{
    const struct nsp_trie *source = builder->source;
    const bool *roots = builder->inversion->roots;
    for (uint32_t place = 1; place < source->nodes.count; place++) {
        uint32_t index = builder->order[place].node;
        const struct nsp_node *node = &source->nodes.items[index];
        bool repeats = node->parent && function_at(builder, node->parent) == node->function;
        builder->run_tops[index] = repeats ? builder->run_tops[node->parent] : index;
        if (!roots || (node->function != NSP_TRIE_FOLDED && roots[node->function]))
            NSP_PUSH(&builder->climbers, {place, index});
    }
    if (builder->climbers.count)
        branch(builder, &(struct tip){.count = (uint32_t)builder->climbers.count});
}

static void grow(struct builder *builder)
{
    const struct nsp_inversion *inversion = builder->inversion;
    size_t steps = 0, most_nodes = builder->inverted.nodes.count + inversion->most_nodes;
    for (unsigned grade = NSP_BUCKETS; grade-- > 0;) {
        builder->grade = grade;
        for (size_t i = 0; i < builder->tips[grade].count; i++) {
            struct tip tip = builder->tips[grade].items[i];
            if (!climb(builder, &tip))
                continue;
            if (tip.depth == inversion->depth || builder->inverted.nodes.count >= most_nodes ||
                steps >= STEPS_PER_NODE * inversion->most_nodes) {
                builder->inverted.nodes.items[tip.node].flags |= NSP_NODE_CUT;
                continue;
            }
            steps += tip.count;
            branch(builder, &tip);
        }
    }
}

struct nsp_tree nsp_invert(const struct nsp_trie *trie, const struct nsp_inversion *inversion,
                           const struct nsp_summary *summary, enum nsp_times times)
{
    NSP_AUTO_FREE struct nsp_place *order = nsp_trie_order(trie);
    NSP_AUTO_FREE uint32_t *run_tops = nsp_alloc(trie->nodes.count, sizeof *run_tops);
    NSP_AUTO_FREE struct climber *spare = nsp_alloc(trie->nodes.count, sizeof *spare);
    struct builder builder = {
        .source = trie,
        .inversion = inversion,
        .order = order,
        .run_tops = run_tops,
        .spare = spare,
        .grade = NSP_BUCKETS - 1,
        .of_samples = summary->of_samples,
        .by_count = nsp_summary_is_by_count(summary),
        .whole_amount = amount_of(nsp_trie_total(trie), nsp_summary_is_by_count(summary)) + 1,
        .whole_calls = (double)nsp_trie_calls(trie) + 1};
    start_climbers(&builder);
    grow(&builder);
    struct nsp_tree tree =
        nsp_figures_of_inverted_tree(&builder.inverted, summary, times, inversion->ranking);
    for (size_t grade = 0; grade < NSP_BUCKETS; grade++)
        NSP_RELEASE(&builder.tips[grade]);
    NSP_RELEASE(&builder.climbers);
    nsp_trie_deinit(&builder.inverted);
    return tree;
}
