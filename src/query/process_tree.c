#include "query/process_tree.h"

#include "base/map.h"

/* Nodes are numbered from 1, and a parent comes before its children. Node 0 is above the roots. */
struct node {
    struct nsp_process_row row;
    size_t parent, first_child, next_sibling;
    bool is_shown;
};

struct family {
    struct NSP_VECTOR(struct node) nodes;
    struct nsp_map latest; /* From a pid, which may be used again, to its node. */
};

static size_t add_node(struct family *family, uint32_t pid, size_t parent, uint64_t step)
{
    const struct nsp_process_row *above = &family->nodes.items[parent].row;
    NSP_PUSH(&family->nodes, {.row = {.pid = pid,
                                      .parent_pid = above->pid,
                                      .depth = parent ? above->depth + 1 : 0,
                                      .start_step = step,
                                      .inherited = nsp_process_command(above)},
                              .parent = parent});
    nsp_map_put(&family->latest, pid, family->nodes.count - 1);
    return family->nodes.count - 1;
}

/* One that the trace has not seen begin is a root. */
static size_t find_node(struct family *family, uint32_t pid, uint64_t step)
{
    size_t node = nsp_map_get(&family->latest, pid);
    return node ? node : add_node(family, pid, 0, step);
}

static void take_event(struct family *family, const struct nsp_process_event *event)
{
    if (event->kind == NSP_PROCESS_IS_FORKED) {
        size_t parent = event->value ? find_node(family, event->value, 0) : 0;
        add_node(family, event->pid, parent, event->step);
        return;
    }
    size_t node = find_node(family, event->pid, event->kind == NSP_PROCESS_EXECS ? event->step : 0);
    struct nsp_process_row *row = &family->nodes.items[node].row;
    if (event->kind == NSP_PROCESS_EXECS)
        NSP_PUSH(&row->execs, event);
    /* Its own last hook is the earlier to tell, but only its parent knows the signal. */
    else if (!row->end || (row->end->kind == NSP_PROCESS_IS_KILLED && !row->end->value))
        row->end = event;
}

static int earliest_first(const void *left, const void *right)
{
    const struct nsp_process_event *a = *(void *const *)left, *b = *(void *const *)right;
    return a->step != b->step ? NSP_COMPARE(a->step, b->step) : NSP_COMPARE(a, b);
}

static void gather(struct family *family, const struct nsp_catalog *catalog)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(const struct nsp_process_event *) events = {0};
    NSP_EACH (event, &catalog->process_events)
        if (event->kind < NSP_PROCESS_EVENT_KINDS)
            NSP_PUSH(&events, event);
    NSP_SORT(&events, earliest_first);
    NSP_PUSH(&family->nodes, {.row.inherited = ""});
    NSP_EACH (event, &events)
        take_event(family, *event);
    NSP_EACH (thread, &catalog->threads) {
        size_t node = find_node(family, thread->pid, thread->start_step);
        struct nsp_process_row *row = &family->nodes.items[node].row;
        if (!*row->inherited && thread->tid == thread->pid)
            row->inherited = thread->name;
    }
}

/* Backwards, so that children are seen first, and are linked in their order. */
static void link_shown(struct family *family, uint64_t from, uint64_t to)
{
    for (size_t i = family->nodes.count; i-- > 1;) {
        struct node *node = &family->nodes.items[i], *parent = &family->nodes.items[node->parent];
        const struct nsp_process_row *row = &node->row;
        if (!node->is_shown && (row->start_step > to || (row->end && row->end->step < from))) {
            NSP_RELEASE(&node->row.execs);
            continue;
        }
        node->next_sibling = parent->first_child;
        node->row.is_last = !node->next_sibling;
        parent->first_child = i;
        parent->is_shown = true;
    }
}

struct nsp_process_tree nsp_process_tree_of(const struct nsp_catalog *catalog, uint64_t from,
                                            uint64_t to)
{
    struct family family = {0};
    gather(&family, catalog);
    link_shown(&family, from, to);
    struct nsp_process_tree tree = {0};
    const struct node *nodes = family.nodes.items;
    for (size_t at = nodes[0].first_child; at;) {
        NSP_PUSH(&tree, nodes[at].row);
        if (nodes[at].first_child) {
            at = nodes[at].first_child;
            continue;
        }
        while (at && !nodes[at].next_sibling)
            at = nodes[at].parent;
        at = nodes[at].next_sibling;
    }
    NSP_RELEASE(&family.nodes);
    nsp_map_deinit(&family.latest);
    return tree;
}

void nsp_process_tree_release(struct nsp_process_tree *tree)
{
    NSP_EACH (row, tree)
        NSP_RELEASE(&row->execs);
    NSP_RELEASE(tree);
}
