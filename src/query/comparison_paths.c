#include <math.h>

#include "analysis/figures.h"
#include "query/comparison.h"

/* The paths of both traces, in terms of their counterparts' numbers. */
struct joint_tree {
    struct nsp_map children;
    struct NSP_VECTOR(struct nsp_compared) paths; /* Their `function` is a counterpart's number. */
};

static uint32_t joint_child(struct joint_tree *joint, uint32_t parent, uint32_t number)
{
    uint64_t key = nsp_trie_key(parent, number), found = nsp_map_get(&joint->children, key);
    if (!found) {
        NSP_PUSH(&joint->paths, {.function = number, .parent = parent});
        nsp_map_put(&joint->children, key, found = joint->paths.count);
    }
    return (uint32_t)found - 1;
}

/* Whether the node is a part of its caller, which the compiler split off. */
static bool continues_caller(const struct nsp_comparison *comparison, enum nsp_side side,
                             const struct nsp_node *node)
{
    const struct nsp_trace *trace = comparison->traces[side];
    const uint32_t *numbers = comparison->counterparts.numbers[side];
    return node->parent && node->function != NSP_FOLDED &&
           trace->tree.nodes.items[node->parent].function != NSP_FOLDED &&
           numbers[node->function] == numbers[trace->tree.nodes.items[node->parent].function] &&
           nsp_is_split_off(&trace->whole->catalog->functions.items[node->function]);
}

/* For each node of the side's tree, its path in the joint one. The caller frees the array. */
static uint32_t *add_paths(struct joint_tree *joint, const struct nsp_comparison *comparison,
                           enum nsp_side side)
{
    const struct nsp_trie *tree = &comparison->traces[side]->tree;
    uint32_t *paths = nsp_alloc(tree->nodes.count + 1, sizeof *paths);
    paths[NSP_TRIE_ROOT] = NSP_NO_PARENT;
    for (size_t i = 1; i < tree->nodes.count; i++) {
        const struct nsp_node *node = &tree->nodes.items[i];
        uint32_t number = node->function == NSP_FOLDED
                              ? NSP_FOLDED
                              : comparison->counterparts.numbers[side][node->function];
        paths[i] = continues_caller(comparison, side, node)
                       ? paths[node->parent]
                       : joint_child(joint, paths[node->parent], number);
    }
    return paths;
}

/* Time off the CPU is kept by function, so a path's own is known only to lie in a range. Its stalls
 * say where in that, or its part of the function's time. */
static void share_off_cpu(struct nsp_observation *path, const struct nsp_observation *function)
{
    for (size_t part = 0; part < NSP_PARTS; part++) {
        struct nsp_timing *own = &path->parts[part];
        const struct nsp_timing *all = &function->parts[part];
        double most = fmin(all->off_cpu_ns, own->wall_ns);
        double least = fmin(fmax(all->off_cpu_ns - (all->wall_ns - own->wall_ns), 0), most);
        double even_ns = all->wall_ns > 0 ? all->blocked_ns * own->wall_ns / all->wall_ns : 0;
        own->off_cpu_ns = fmin(fmax(fmax(path->shape.stalls_ns, even_ns), least), most);
        own->off_cpu_doubt_ns = fmax(most - own->off_cpu_ns, own->off_cpu_ns - least);
        double share = all->off_cpu_ns > 0 ? own->off_cpu_ns / all->off_cpu_ns : 0;
        own->blocked_ns = share * all->blocked_ns;
        own->blocks = share * all->blocks;
        /* Blocked time is compared like time on the CPU, so only preemption can be misplaced. */
        own->off_cpu_doubt_ns = fmin(own->off_cpu_doubt_ns, all->off_cpu_ns - all->blocked_ns);
    }
}

static void observe_paths(struct nsp_pairing *pairing, const struct nsp_comparison *comparison,
                          enum nsp_side side, const uint32_t *paths)
{
    const struct nsp_trace *trace = comparison->traces[side];
    NSP_AUTO_FREE struct nsp_histogram *durations = nsp_alloc(pairing->count, sizeof *durations);
    size_t memory = 0;
    for (size_t i = 1; i < trace->tree.nodes.count; i++) {
        const struct nsp_node *node = &trace->tree.nodes.items[i];
        struct nsp_figures figures = nsp_figures_of_node(node, &trace->summary, comparison->times);
        struct nsp_observation *seen = &pairing->pairs[paths[i]].sides[side], part = {0};
        if (continues_caller(comparison, side, node)) {
            nsp_observation_add(&part, &figures);
            nsp_timing_add(&seen->parts[NSP_PART_SELF], &part.parts[NSP_PART_SELF]);
        } else {
            nsp_observation_add(seen, &figures);
            nsp_histogram_merge(&durations[paths[i]], &node->durations, &memory);
        }
    }
    for (size_t i = 0; i < pairing->count; i++) {
        pairing->pairs[i].sides[side].shape = nsp_shape_of(&durations[i], trace->whole->step_ns);
        nsp_histogram_deinit(&durations[i]);
    }
}

/* For each counterpart, the calls that either tree has folded away. The caller frees the array. */
static uint64_t *count_folded(const struct nsp_pairing *pairing, const struct joint_tree *joint,
                              const struct nsp_comparison *comparison)
{
    const struct nsp_pairing *functions = &comparison->functions;
    uint64_t *folded = nsp_alloc(functions->count, sizeof *folded);
    for (size_t side = 0; side < NSP_SIDES; side++) {
        if (!comparison->traces[side]->summary.folded_calls)
            continue;
        NSP_AUTO_FREE uint64_t *seen = nsp_alloc(functions->count, sizeof *seen);
        for (size_t i = 0; i < joint->paths.count; i++)
            if (joint->paths.items[i].function != NSP_FOLDED)
                seen[joint->paths.items[i].function] += pairing->pairs[i].sides[side].calls;
        for (size_t i = 0; i < functions->count; i++) {
            uint64_t calls = functions->pairs[i].sides[side].calls;
            folded[i] += calls - NSP_MIN(seen[i], calls);
        }
    }
    return folded;
}

static void describe_paths(struct nsp_pairing *pairing, const struct joint_tree *joint,
                           const struct nsp_comparison *comparison)
{
    NSP_AUTO_FREE uint64_t *folded = count_folded(pairing, joint, comparison);
    NSP_AUTO_FREE bool *nameless = nsp_alloc(pairing->count, sizeof *nameless);
    for (size_t i = 0; i < joint->paths.count; i++) {
        struct nsp_compared path = joint->paths.items[i];
        struct nsp_pair *pair = &pairing->pairs[i];
        if (path.function == NSP_FOLDED) {
            path.chosen = !comparison->chooses;
            pairing->subjects[i] = path;
            pair->unmatched = true;
            continue;
        }
        const struct nsp_pair *function = &comparison->functions.pairs[path.function];
        pairing->subjects[i] = comparison->functions.subjects[path.function];
        pairing->subjects[i].parent = path.parent;
        uint64_t old = pair->sides[NSP_OLD].calls, new = pair->sides[NSP_NEW].calls;
        uint64_t difference = NSP_MAX(old, new) - NSP_MIN(old, new);
        nameless[i] =
            function->unmatched || (path.parent != NSP_NO_PARENT && nameless[path.parent]);
        pair->unmatched = nameless[i] || (difference && difference <= folded[path.function]);
        pair->ran_in_both = function->ran_in_both;
        for (size_t side = 0; side < NSP_SIDES && !nsp_compares_samples(&comparison->conditions);
             side++)
            share_off_cpu(&pair->sides[side], &function->sides[side]);
    }
}

struct nsp_pairing nsp_compare_paths(const struct nsp_comparison *comparison)
{
    struct joint_tree joint = {0};
    NSP_AUTO_FREE uint32_t *new_paths = add_paths(&joint, comparison, NSP_NEW);
    NSP_AUTO_FREE uint32_t *old_paths = add_paths(&joint, comparison, NSP_OLD);
    nsp_map_deinit(&joint.children);
    struct nsp_pairing pairing = nsp_pairing_create(joint.paths.count);
    observe_paths(&pairing, comparison, NSP_OLD, old_paths);
    observe_paths(&pairing, comparison, NSP_NEW, new_paths);
    describe_paths(&pairing, &joint, comparison);
    NSP_RELEASE(&joint.paths);
    nsp_judge(pairing.pairs, pairing.count, comparison->conditions);
    return pairing;
}
