#include "cli/tree/tree_drawing.h"

#include <math.h>

#include "text/text.h"
#include "text/units.h"

enum {
    FEWEST_LEVELS = 6, /* Of indentation, before it starts afresh. */
    MOST_LEVELS = 24,
    COLUMNS_PER_LEVEL = 10, /* Of the terminal's width. */
    NAME_WIDTH = 16,
    SHOWN_REPEATS = 3,
    SHOWN_CALLERS = 3, /* Levels of them, in a large tree of all functions. */
    SMALL_TREE = 40,   /* Paths that fit a screen. */
};

static const double default_min_percent = 1;
static const double main_caller_share = 0.25; /* Of its root. */

enum visibility {
    SHOWN,
    TOO_SMALL,
    TOO_DEEP,
    REPEATED, /* In the midst of a function's calls to itself. Its child takes its place. */
    VISIBILITIES
};

struct node_state {
    enum visibility visibility;
    uint32_t last_shown_child, shown_children;
    uint32_t parent, depth; /* As drawn. */
    uint32_t repeats;       /* The calls of the same function directly above it. */
};

/* Which nodes are drawn. */
struct selection {
    struct node_state *nodes;
    size_t counts[VISIBILITIES];
    size_t cut; /* Of those shown. */
    double min_percent, whole_ns, whole_calls;
    bool outline; /* Of an inverted tree: only the nearest callers, and always the main ones. */
};

static void link_shown_nodes(struct selection *selection, const struct nsp_tree *tree, bool all)
{
    struct node_state *states = selection->nodes;
    for (uint32_t i = 0; i < tree->count; i++) {
        uint32_t parent = tree->items[i].parent, function = tree->items[i].function;
        struct node_state *state = &states[i];
        if (state->visibility != SHOWN || parent == NSP_NO_PARENT)
            continue;
        state->repeats = function == tree->items[parent].function ? states[parent].repeats + 1 : 0;
        if (!all && state->repeats > SHOWN_REPEATS && states[parent].shown_children == 1) {
            states[parent].visibility = REPEATED;
            selection->counts[REPEATED]++;
            state->parent = states[parent].parent;
            if (states[state->parent].last_shown_child == parent)
                states[state->parent].last_shown_child = i;
        } else {
            state->parent = parent;
        }
        state->depth = states[state->parent].depth + 1;
    }
}

static double weight_of(const struct nsp_drawing *drawing, const struct nsp_figures *figures)
{
    return figures->timed ? nsp_field_value(figures, drawing->weight) : (double)figures->calls;
}

static enum visibility visibility_of(const struct selection *selection,
                                     const struct nsp_drawing *drawing,
                                     const struct nsp_tree_node *node,
                                     const struct nsp_tree_node *root)
{
    if (node != root && selection->nodes[node->parent].visibility == TOO_SMALL)
        return TOO_SMALL;
    double whole = node->figures.timed ? selection->whole_ns : selection->whole_calls;
    double least = whole * selection->min_percent / 100;
    if (node != root && selection->outline && drawing->min_percent < 0)
        least = fmin(least, main_caller_share * weight_of(drawing, &root->figures));
    if (weight_of(drawing, &node->figures) < least)
        return TOO_SMALL;
    return selection->outline && node->depth > SHOWN_CALLERS ? TOO_DEEP : SHOWN;
}

static struct selection select_nodes(const struct nsp_view *view, const struct nsp_drawing *drawing,
                                     const struct nsp_drawn_tree *drawn, bool large)
{
    const struct nsp_tree *tree = &drawn->tree;
    struct selection selection = {
        .nodes = nsp_alloc(tree->count, sizeof *selection.nodes),
        .whole_calls = drawing->of_roots ? 0 : (double)drawn->figures.calls,
        .outline = drawing->may_outline && large && !view->all,
    };
    if (!view->all && drawing->min_percent >= 0)
        selection.min_percent = drawing->min_percent;
    else if (!view->all && large)
        selection.min_percent = default_min_percent;
    NSP_EACH (node, tree) {
        if (node->parent != NSP_NO_PARENT)
            continue;
        selection.whole_ns += fmax(nsp_field_value(&node->figures, drawing->weight), 0);
        selection.whole_calls += drawing->of_roots ? (double)node->figures.calls : 0;
    }

    const struct nsp_tree_node *root = tree->items;
    for (uint32_t i = 0; i < tree->count; i++) {
        const struct nsp_tree_node *node = &tree->items[i];
        root = node->parent == NSP_NO_PARENT ? node : root;
        enum visibility visibility = visibility_of(&selection, drawing, node, root);
        if (visibility == SHOWN && node != root) {
            selection.nodes[node->parent].last_shown_child = i;
            selection.nodes[node->parent].shown_children++;
        }
        selection.nodes[i].visibility = visibility;
        selection.counts[visibility]++;
        selection.cut += visibility == SHOWN && node->cut && node->depth + 1 != drawing->depth;
    }
    link_shown_nodes(&selection, tree, view->all);
    return selection;
}

struct branches {
    char text[sizeof "[4294967295]" + MOST_LEVELS * sizeof "├─"];
};

/* The lines that lead to a node's name. Past `levels` of them the indentation starts afresh. */
static struct branches draw_branches(const struct nsp_terminal *terminal,
                                     const struct selection *selection, uint32_t index,
                                     uint32_t levels)
{
    uint32_t depth = selection->nodes[index].depth, drawn = depth ? (depth - 1) % levels + 1 : 0;
    const char *pieces[MOST_LEVELS];
    for (uint32_t up = 0; up < drawn; up++) {
        uint32_t parent = selection->nodes[index].parent;
        bool last = selection->nodes[parent].last_shown_child == index;
        pieces[up] = nsp_terminal_branch(terminal, !up, last);
        index = parent;
    }

    struct branches branches = {""};
    char *end = branches.text;
    if (depth > drawn)
        end += sprintf(end, "[%u]", depth - drawn);
    while (drawn)
        end = stpcpy(end, pieces[--drawn]);
    return branches;
}

static void print_hidden(const struct nsp_view *view, const struct selection *selections,
                         size_t count)
{
    size_t hidden[VISIBILITIES] = {0}, cut = 0;
    double min_percent = 0;
    for (const struct selection *next = selections; next < selections + count; next++) {
        for (size_t i = 0; i < VISIBILITIES; i++)
            hidden[i] += next->counts[i];
        min_percent = next->min_percent;
        cut += next->cut;
    }
    if (hidden[TOO_SMALL])
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s path%s under %g%%; --min-percent P or --all shows more.",
                         nsp_format_count(hidden[TOO_SMALL]).text, nsp_plural(hidden[TOO_SMALL]),
                         min_percent);
    if (hidden[TOO_DEEP])
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s caller%s more than %d up; --depth N or --root NAME shows more.",
                         nsp_format_count(hidden[TOO_DEEP]).text, nsp_plural(hidden[TOO_DEEP]),
                         SHOWN_CALLERS);
    if (cut)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "To bound the tree's size, %s of its lightest paths end before their last "
                         "caller; --root NAME leaves more room for one function's.",
                         nsp_format_count(cut).text);
    if (hidden[REPEATED])
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s level%s in the midst of a recursion; --all shows more.",
                         nsp_format_count(hidden[REPEATED]).text, nsp_plural(hidden[REPEATED]));
}

static struct nsp_rows_layout lay_out(const struct nsp_drawing *drawing, uint32_t levels)
{
    bool by_self = drawing->weight == NSP_FIELD_SELF;
    return (struct nsp_rows_layout){
        .columns = {{NSP_FIELD_SHARE, 1},
                    {NSP_FIELD_BAR, 2},
                    {drawing->weight, 0},
                    {by_self ? NSP_FIELD_SELF_ERROR : NSP_FIELD_TOTAL_ERROR, 3},
                    {by_self ? NSP_FIELD_TOTAL : NSP_FIELD_SELF, 0},
                    {by_self ? NSP_FIELD_TOTAL_ERROR : NSP_FIELD_SELF_ERROR, 6},
                    {NSP_FIELD_CALLS, 0},
                    {NSP_FIELD_ITERATIONS, 0},
                    {NSP_FIELD_P50, 5},
                    {NSP_FIELD_P99, 4},
                    {NSP_FIELD_MARKS, 0},
                    {NSP_FIELD_NAME, 0},
                    {NSP_FIELD_SOURCE, 7},
                    {NSP_FIELD_MODULE, 8}},
        .count = 14,
        .name_title = drawing->name_title,
        .name_width = NAME_WIDTH + 2 * (size_t)levels,
        .share = drawing->weight,
    };
}

/* Returns the greatest depth that it drew. */
static uint32_t add_tree(struct nsp_rows *rows, const struct nsp_tree *tree,
                         const struct selection *selection, uint32_t levels)
{
    uint32_t deepest = 0;
    for (uint32_t i = 0; i < tree->count; i++) {
        if (selection->nodes[i].visibility != SHOWN)
            continue;
        const struct nsp_tree_node *node = &tree->items[i];
        deepest = NSP_MAX(deepest, selection->nodes[i].depth);
        struct branches branches = draw_branches(&rows->view->terminal, selection, i, levels);
        nsp_rows_add(rows, &(struct nsp_row){.function = node->function,
                                             .figures = &node->figures,
                                             .branches = branches.text,
                                             .recursive = node->recursive});
    }
    return deepest;
}

void nsp_draw_trees(struct nsp_view *view, const struct nsp_drawing *drawing,
                    const struct nsp_drawn_tree *trees, size_t count)
{
    size_t fitting = view->terminal.width ? view->terminal.width / COLUMNS_PER_LEVEL : MOST_LEVELS;
    uint32_t levels = (uint32_t)NSP_MIN(NSP_MAX(fitting, FEWEST_LEVELS), MOST_LEVELS);
    struct nsp_rows_layout layout = lay_out(drawing, levels);
    struct nsp_rows rows;
    nsp_rows_init(&rows, view, &layout);
    NSP_AUTO_FREE struct selection *selections = nsp_alloc(count, sizeof *selections);
    size_t nodes = 0;
    for (size_t i = 0; i < count; i++)
        nodes += trees[i].tree.count;
    for (size_t i = 0; i < count; i++) {
        selections[i] = select_nodes(view, drawing, &trees[i], nodes > SMALL_TREE);
        for (size_t node = 0; node < trees[i].tree.count; node++)
            if (selections[i].nodes[node].visibility == SHOWN)
                nsp_rows_expect(&rows, trees[i].tree.items[node].function);
    }

    bool restarts = false;
    for (size_t i = 0; i < count; i++) {
        if (trees[i].title)
            nsp_rows_add_heading(&rows, trees[i].title, &trees[i].figures);
        layout.whole = layout.full_bar = selections[i].whole_ns;
        restarts |= add_tree(&rows, &trees[i].tree, &selections[i], levels) > levels;
        free(selections[i].nodes);
    }
    nsp_rows_finish(&rows);
    if (restarts)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "At [N] the indentation starts afresh, N levels down.");
    print_hidden(view, selections, count);
}
