#include "analysis/samples/sample_walk.h"

#define MOST_PART_NODES (NSP_MAX_NODES / 2)

/* Of the stacks that the walk in hand has to visit. All are zero between walks. */
struct nsp_stack_links {
    uint32_t child, sibling;
    uint32_t sum; /* Its first, plus 1. */
};

struct nsp_function_sums {
    struct nsp_cost self, total;
    uint32_t open; /* How often it is on the path. */
    uint8_t flags;
    bool seen;
};

/* A function on the path that the scope shows. */
struct shown {
    uint32_t function, node;
};

/* A stack on the path. */
struct visit {
    uint32_t stack;
    uint32_t shown_before;
    struct nsp_level level;
};

struct walk {
    struct nsp_sample_walker *walker;
    const struct nsp_sample_sum *sums;
    uint32_t *next_sums; /* As a link's `sum`. */
    const struct nsp_scope *scope;
    const struct nsp_sample_results *results;
    struct NSP_VECTOR(struct visit) path;
    struct NSP_VECTOR(struct shown) shown;
    struct nsp_cost passed; /* All the samples so far. */
    struct nsp_trie part;   /* The paths that are not yet in the tree. They have no totals. */
};

static void link_stacks(struct walk *walk, size_t count)
{
    struct nsp_stack_links *links = walk->walker->links;
    const struct nsp_sampled_stack *stacks = walk->walker->set->stacks.items;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t stack = walk->sums[i].stack;
        bool is_linked = links[stack].child || links[stack].sum;
        walk->next_sums[i] = links[stack].sum;
        links[stack].sum = i + 1;
        for (; stack && !is_linked; stack = stacks[stack].parent) {
            struct nsp_stack_links *parent = &links[stacks[stack].parent];
            is_linked = parent->child || parent->sum;
            links[stack].sibling = parent->child;
            parent->child = stack;
        }
    }
}

static void hand_in_part(struct walk *walk)
{
    struct nsp_trie *part = &walk->part, *tree = walk->results->tree;
    for (size_t i = part->nodes.count; i-- > 1;) {
        struct nsp_node *node = &part->nodes.items[i];
        node->total = nsp_cost_plus(node->total, node->self);
        if (node->parent)
            part->nodes.items[node->parent].total =
                nsp_cost_plus(part->nodes.items[node->parent].total, node->total);
    }
    if (tree->nodes.count) {
        nsp_trie_merge(tree, part, true);
        nsp_trie_deinit(part);
        nsp_trie_trim(tree, NSP_MAX_NODES * NSP_NODE_WEIGHT);
    } else {
        nsp_trie_deinit(tree);
        *tree = *part;
        *part = (struct nsp_trie){0};
    }
    uint32_t parent = NSP_TRIE_ROOT;
    NSP_EACH (shown, &walk->shown)
        parent = shown->node = nsp_trie_child(part, parent, shown->function);
}

static inline void show(struct walk *walk, uint32_t function, uint8_t flags)
{
    struct shown shown = {.function = function};
    if (walk->results->functions) {
        struct nsp_function_sums *sums = &walk->walker->functions[function];
        if (!sums->open++)
            sums->total = nsp_cost_minus(sums->total, walk->passed);
        sums->flags |= flags;
        sums->seen = true;
    }
    if (walk->results->tree) {
        if (walk->part.nodes.count > MOST_PART_NODES + 2 * walk->shown.count)
            hand_in_part(walk);
        uint32_t parent = walk->shown.count ? NSP_LAST(&walk->shown).node : NSP_TRIE_ROOT;
        shown.node = nsp_trie_child(&walk->part, parent, function);
        walk->part.nodes.items[shown.node].flags |= flags;
    }
    NSP_PUSH(&walk->shown, shown);
}

static void add_sum(struct walk *walk, const struct nsp_sample_sum *sum, struct nsp_cost *of_frame)
{
    const struct nsp_sample_results *results = walk->results;
    struct shown innermost = NSP_LAST(&walk->shown);
    struct nsp_cost cost = nsp_cost_of_samples(sum);
    struct nsp_cost *targets[] = {
        &walk->passed, of_frame,
        results->functions ? &walk->walker->functions[innermost.function].self : NULL,
        results->tree ? &walk->part.nodes.items[innermost.node].self : NULL,
        results->threads ? &results->threads[sum->thread] : NULL};
    for (size_t i = 0; i < NSP_LENGTH(targets); i++)
        if (targets[i])
            *targets[i] = nsp_cost_plus(*targets[i], cost);
}

static void enter(struct walk *walk, uint32_t stack)
{
    const struct nsp_sample_set *set = walk->walker->set;
    uint32_t number = set->stacks.items[stack].frame;
    const struct nsp_sampled_frame *frame = &set->frames.frames.items[number];
    const struct nsp_sampled_level *levels = nsp_frame_levels(set, frame);
    struct visit visit = {stack, (uint32_t)walk->shown.count, NSP_LAST(&walk->path).level};
    uint8_t flags = frame->kind == NSP_FRAME_INTERPRETED ? NSP_NODE_INTERPRETED : 0;
    for (uint32_t i = frame->level_count; i-- > 0;) {
        visit.level = nsp_scope_descend(walk->scope, visit.level, levels[i].function);
        if (visit.level.shown)
            show(walk, levels[i].function,
                 flags | (nsp_level_is_inlined(frame, i) ? NSP_NODE_INLINED : 0));
    }
    NSP_PUSH(&walk->path, visit);
    struct nsp_cost *frames = visit.level.shown ? walk->results->frames : NULL;
    for (uint32_t sum = walk->walker->links[stack].sum; sum && walk->shown.count;
         sum = walk->next_sums[sum - 1])
        add_sum(walk, &walk->sums[sum - 1], frames ? &frames[number] : NULL);
}

/* Returns the stack's next sibling. */
static uint32_t leave(struct walk *walk)
{
    struct visit visit = walk->path.items[--walk->path.count];
    for (size_t i = visit.shown_before; walk->results->functions && i < walk->shown.count; i++) {
        struct nsp_function_sums *sums = &walk->walker->functions[walk->shown.items[i].function];
        if (!--sums->open)
            sums->total = nsp_cost_plus(sums->total, walk->passed);
    }
    walk->shown.count = visit.shown_before;
    struct nsp_stack_links *links = &walk->walker->links[visit.stack];
    uint32_t sibling = links->sibling;
    *links = (struct nsp_stack_links){0};
    return sibling;
}

static void hand_in_functions(struct nsp_sample_walker *walker, struct nsp_function_table *table)
{
    for (uint32_t i = 0; i < walker->function_count; i++) {
        struct nsp_function_sums *sums = &walker->functions[i];
        if (sums->seen)
            nsp_function_table_add(table,
                                   &(struct nsp_node){.function = i,
                                                      .total = sums->total,
                                                      .self = sums->self,
                                                      .flags = sums->flags | NSP_NODE_OUTERMOST});
        *sums = (struct nsp_function_sums){0};
    }
}

void nsp_sample_walk(struct nsp_sample_walker *walker, const struct nsp_sample_sum *sums,
                     size_t count, const struct nsp_scope *scope,
                     const struct nsp_sample_results *results)
{
    if (!walker->links) {
        walker->links = nsp_alloc(walker->set->stacks.count, sizeof *walker->links);
        walker->functions = nsp_alloc(walker->function_count, sizeof *walker->functions);
    }
    NSP_AUTO_FREE uint32_t *next_sums = nsp_alloc(count, sizeof *next_sums);
    struct walk walk = {
        .walker = walker, .sums = sums, .next_sums = next_sums, .scope = scope, .results = results};
    link_stacks(&walk, count);
    NSP_PUSH(&walk.path, {0});
    for (uint32_t next = walker->links[0].child; walk.path.count;) {
        if (next)
            enter(&walk, next);
        next = next ? walker->links[next].child : leave(&walk);
    }
    if (results->functions)
        hand_in_functions(walker, results->functions);
    if (results->tree)
        hand_in_part(&walk);
    NSP_RELEASE(&walk.path);
    NSP_RELEASE(&walk.shown);
}

void nsp_sample_walker_deinit(struct nsp_sample_walker *walker)
{
    free(walker->links);
    free(walker->functions);
    walker->links = NULL;
    walker->functions = NULL;
}

void nsp_stack_expand(const struct nsp_sample_set *set, uint32_t stack,
                      const struct nsp_scope *scope, struct nsp_stack_levels *out)
{
    out->count = 0;
    for (; stack; stack = set->stacks.items[stack].parent) {
        uint32_t number = set->stacks.items[stack].frame;
        const struct nsp_sampled_frame *frame = &set->frames.frames.items[number];
        for (uint32_t i = 0; i < frame->level_count; i++)
            NSP_PUSH(out, {number, i, nsp_frame_levels(set, frame)[i].function});
    }
    for (size_t i = 0; i < out->count / 2; i++) {
        struct nsp_stack_level inner = out->items[i];
        out->items[i] = out->items[out->count - 1 - i];
        out->items[out->count - 1 - i] = inner;
    }
    size_t kept = 0;
    struct nsp_level level = {0};
    NSP_EACH (next, out) {
        level = nsp_scope_descend(scope, level, next->function);
        if (level.shown)
            out->items[kept++] = *next;
    }
    out->count = kept;
}
