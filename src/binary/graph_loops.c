/* Finds the nest of loops as strongly connected components, taking out each loop's header to find
 * those inside it. That needs no dominators, and gives a loop with several entries a place too. */
#include "binary/graph.h"

enum {
    /* An unrolled loop has up to this many entries, and passes the first in each iteration. With
     * more it is a state machine, in which each entry is a step. */
    MOST_UNROLLED_ENTRIES = 8,
    DEEPEST_NEST = 64, /* Cycles further in are not told apart. */
};

struct node {
    uint32_t order, low;  /* Tarjan's; `order` is 0 until it is visited. */
    uint32_t edge;        /* The next to follow. */
    uint32_t component;   /* Its root, plus 1; 0 while it is on the stack. */
    uint32_t arrivals;    /* Edges that lead to it, */
    uint32_t from_inside; /* and those of them that come from its component. */
};

struct search {
    struct nsp_graph *graph;
    struct node *nodes;
    struct nsp_indices path, stack;
};

/* A run of `members`, in order. */
struct component {
    uint32_t header, first, count, entries;
};
struct components NSP_VECTOR(struct component);

static bool is_inside(const struct search *search, uint32_t index, uint32_t loop)
{
    const struct nsp_basic_block *block = &search->graph->blocks.items[index];
    return block->loop == loop && !(block->traits & NSP_BLOCK_HEADER);
}

static void visit(struct search *search, uint32_t block, uint32_t *clock)
{
    struct node *node = &search->nodes[block];
    node->order = node->low = ++*clock;
    node->edge = search->graph->blocks.items[block].first_edge;
    NSP_PUSH(&search->path, block);
    NSP_PUSH(&search->stack, block);
}

static int compare_indices(const void *a, const void *b)
{
    return NSP_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static bool is_entry(const struct search *search, uint32_t block)
{
    return !block || search->nodes[block].arrivals > search->nodes[block].from_inside;
}

/* Takes the component of `root` off the stack, and keeps it if it has a cycle. */
static void take_component(struct search *search, uint32_t root, struct nsp_indices *members,
                           struct components *found)
{
    const struct nsp_graph *graph = search->graph;
    struct component component = {.first = (uint32_t)members->count};
    do {
        NSP_PUSH(members, search->stack.items[--search->stack.count]);
        search->nodes[NSP_LAST(members)].component = root + 1;
        component.count++;
    } while (NSP_LAST(members) != root);
    uint32_t *blocks = members->items + component.first;
    for (uint32_t i = 0; i < component.count; i++) {
        const struct nsp_basic_block *block = &graph->blocks.items[blocks[i]];
        for (uint32_t edge = block->first_edge; edge < block->end_edge; edge++) {
            struct node *next = &search->nodes[graph->edges.items[edge]];
            next->from_inside += next->component == root + 1;
        }
    }
    if (!search->nodes[root].from_inside) {
        members->count = component.first;
        return;
    }
    qsort(blocks, component.count, sizeof *blocks, compare_indices);
    component.header = blocks[0];
    for (uint32_t i = 0; i < component.count; i++)
        if (is_entry(search, blocks[i]) && !component.entries++)
            component.header = blocks[i];
    NSP_PUSH(found, component);
}

static void search_from(struct search *search, uint32_t start, uint32_t loop,
                        struct nsp_indices *members, struct components *found)
{
    const struct nsp_graph *graph = search->graph;
    uint32_t clock = 0;
    visit(search, start, &clock);
    while (search->path.count) {
        uint32_t block = NSP_LAST(&search->path);
        struct node *node = &search->nodes[block];
        if (node->edge < graph->blocks.items[block].end_edge) {
            uint32_t next = graph->edges.items[node->edge++];
            if (!is_inside(search, next, loop))
                continue;
            if (!search->nodes[next].order)
                visit(search, next, &clock);
            else if (!search->nodes[next].component)
                node->low = NSP_MIN(node->low, search->nodes[next].order);
            continue;
        }
        if (--search->path.count) {
            struct node *caller = &search->nodes[NSP_LAST(&search->path)];
            caller->low = NSP_MIN(caller->low, node->low);
        }
        if (node->low == node->order)
            take_component(search, block, members, found);
    }
}

static int compare_components(const void *a, const void *b)
{
    return NSP_COMPARE(((const struct component *)a)->header,
                       ((const struct component *)b)->header);
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void find_within(struct search *search, const uint32_t *blocks, uint32_t count,
                        uint32_t parent, uint32_t depth)
{
    struct nsp_graph *graph = search->graph;
    NSP_AUTO_VECTOR struct nsp_indices members = {0};
    NSP_AUTO_VECTOR struct components found = {0};
    for (uint32_t i = 0; i < count; i++)
        search->nodes[blocks[i]] = (struct node){.arrivals = search->nodes[blocks[i]].arrivals};
    for (uint32_t i = 0; i < count; i++)
        if (!search->nodes[blocks[i]].order && is_inside(search, blocks[i], parent))
            search_from(search, blocks[i], parent, &members, &found);
    NSP_SORT(&found, compare_components);
    NSP_EACH (component, &found) {
        uint32_t loop = (uint32_t)graph->loops.count;
        NSP_PUSH(&graph->loops, {.header = component->header,
                                 .parent = parent,
                                 .number = (uint32_t)(component - found.items) + 1,
                                 .depth = depth,
                                 .blocks = component->count,
                                 .entries = component->entries});
        const uint32_t *inside = members.items + component->first;
        for (uint32_t i = 0; i < component->count; i++) {
            struct nsp_basic_block *block = &graph->blocks.items[inside[i]];
            block->loop = loop;
            for (uint32_t edge = block->first_edge; edge < block->end_edge; edge++)
                if (graph->edges.items[edge] == component->header &&
                    (!graph->loops.items[loop].test || inside[i] < graph->own_blocks))
                    graph->loops.items[loop].test = graph->lines.items[block->last].address;
            if (inside[i] == component->header ||
                (component->entries > MOST_UNROLLED_ENTRIES && is_entry(search, inside[i])))
                block->traits |= NSP_BLOCK_HEADER;
        }
        if (depth < DEEPEST_NEST && component->count > 1)
            find_within(search, inside, component->count, loop, depth + 1);
    }
}

/* Dead code is no way into a loop. */
static void count_arrivals(const struct nsp_graph *graph, struct node *nodes)
{
    NSP_AUTO_VECTOR struct nsp_indices reached = {0};
    for (uint32_t i = 0; i < graph->blocks.count; i++)
        if (graph->blocks.items[i].traits)
            NSP_PUSH(&reached, i);
    while (reached.count) {
        const struct nsp_basic_block *block = &graph->blocks.items[reached.items[--reached.count]];
        for (uint32_t edge = block->first_edge; edge < block->end_edge; edge++) {
            uint32_t next = graph->edges.items[edge];
            if (!nodes[next].arrivals++ && !graph->blocks.items[next].traits)
                NSP_PUSH(&reached, next);
        }
    }
}

void nsp_graph_find_loops(struct nsp_graph *graph)
{
    uint32_t count = (uint32_t)graph->blocks.count;
    nsp_graph_find_edges(graph);
    NSP_AUTO_FREE struct node *nodes = nsp_alloc(count, sizeof *nodes);
    NSP_AUTO_FREE uint32_t *all = nsp_alloc(count, sizeof *all);
    for (uint32_t i = 0; i < count; i++)
        all[i] = i;
    count_arrivals(graph, nodes);
    struct search search = {.graph = graph, .nodes = nodes};
    find_within(&search, all, count, NSP_NO_LOOP, 1);
    NSP_RELEASE(&search.path);
    NSP_RELEASE(&search.stack);
}
