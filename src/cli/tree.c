/* `nanospan tree`: a row for each call path. */
#include "cli/command.h"
#include "cli/notices.h"
#include "cli/rows.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan tree [OPTIONS] [FILE]\n"
    "\n"
    "Draws who called whom, merged over threads, with the dearest paths first.\n"
    "FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "  -m, --min-percent P  Hide paths with under P% of the time, and counted leaves\n"
    "                       with under P% of the calls (default 1; 0 in a small tree)\n"
    "      --all            Show every path, and every level of a recursion\n" NSP_VIEW_HELP
    "\n" NSP_FILTER_HELP "\n"
    "Columns and marks:\n"
    "  share     The path's total, as a part of the whole tree's time\n" NSP_ROWS_HELP
    "  @         It also stands for the deeper repeats of a recursion\n"
    "  [N]       In a deep tree the indentation starts afresh, N levels down\n"
    "\n"
    "Examples:\n"
    "  nanospan tree                        The paths that took the time\n"
    "  nanospan tree --min-percent 0.1      More detail\n"
    "  nanospan tree --depth 3 run.data     The top of another trace\n"
    "  nanospan tree --all | less -S        Everything\n";

enum {
    SMALL_TREE = 40,   /* Paths that fit a screen. */
    FEWEST_LEVELS = 6, /* Of indentation, before it starts afresh. */
    MOST_LEVELS = 24,
    COLUMNS_PER_LEVEL = 10, /* Of the terminal's width. */
    NAME_WIDTH = 16,
    SHOWN_REPEATS = 3,
};

static const double default_min_percent = 1;

struct settings {
    double min_percent; /* Negative if not given. */
};

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    (void)option;
    struct settings *settings = opaque;
    return nsp_parse_percent(value, &settings->min_percent);
}

enum visibility {
    SHOWN,
    TOO_SMALL,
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
    double min_percent, whole_ns;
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

static struct selection select_nodes(const struct nsp_view *view, const struct settings *settings,
                                     const struct nsp_tree *tree)
{
    struct selection selection = {.nodes = nsp_alloc(tree->count, sizeof *selection.nodes)};
    if (!view->all && settings->min_percent >= 0)
        selection.min_percent = settings->min_percent;
    else if (!view->all && tree->count > SMALL_TREE)
        selection.min_percent = default_min_percent;
    NSP_EACH (node, tree)
        if (node->parent == NSP_NO_PARENT && node->figures.timed)
            selection.whole_ns += node->figures.total_ns;

    double least_ns = selection.whole_ns * selection.min_percent / 100;
    double least_calls = (double)view->summary->calls * selection.min_percent / 100;
    for (uint32_t i = 0; i < tree->count; i++) {
        const struct nsp_tree_node *node = &tree->items[i];
        const struct nsp_figures *figures = &node->figures;
        bool is_root = node->parent == NSP_NO_PARENT;
        bool small =
            figures->timed ? figures->total_ns < least_ns : (double)figures->calls < least_calls;
        enum visibility visibility = SHOWN;
        if (small || (!is_root && selection.nodes[node->parent].visibility == TOO_SMALL)) {
            visibility = TOO_SMALL;
        } else if (!is_root) {
            selection.nodes[node->parent].last_shown_child = i;
            selection.nodes[node->parent].shown_children++;
        }
        selection.nodes[i].visibility = visibility;
        selection.counts[visibility]++;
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
        if (up)
            pieces[up] = last ? "  " : nsp_terminal_glyph(terminal, "│ ", "| ");
        else
            pieces[up] = last ? nsp_terminal_glyph(terminal, "└─", "`-")
                              : nsp_terminal_glyph(terminal, "├─", "|-");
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

static void print_hidden(const struct nsp_view *view, const struct selection *selection)
{
    size_t small = selection->counts[TOO_SMALL];
    size_t repeated = selection->counts[REPEATED];
    if (small)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s path%s under %g%%; --min-percent P or --all shows more.",
                         nsp_format_count(small).text, nsp_plural(small), selection->min_percent);
    if (repeated)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s level%s in the midst of a recursion; --all shows more.",
                         nsp_format_count(repeated).text, nsp_plural(repeated));
}

static void print_tree(struct nsp_view *view, const struct settings *settings,
                       const struct nsp_tree *tree)
{
    struct selection selection = select_nodes(view, settings, tree);
    size_t fitting = view->terminal.width ? view->terminal.width / COLUMNS_PER_LEVEL : MOST_LEVELS;
    uint32_t levels = (uint32_t)NSP_MIN(NSP_MAX(fitting, FEWEST_LEVELS), MOST_LEVELS);
    const struct nsp_rows_layout layout = {
        .columns = {{NSP_FIELD_SHARE, 1},
                    {NSP_FIELD_BAR, 2},
                    {NSP_FIELD_TOTAL, 0},
                    {NSP_FIELD_TOTAL_ERROR, 3},
                    {NSP_FIELD_SELF, 0},
                    {NSP_FIELD_SELF_ERROR, 6},
                    {NSP_FIELD_CALLS, 0},
                    {NSP_FIELD_P50, 5},
                    {NSP_FIELD_P99, 4},
                    {NSP_FIELD_MARKS, 0},
                    {NSP_FIELD_NAME, 0},
                    {NSP_FIELD_SOURCE, 7},
                    {NSP_FIELD_MODULE, 8}},
        .count = 13,
        .name_width = NAME_WIDTH + 2 * (size_t)levels,
        .share = NSP_FIELD_TOTAL,
        .whole = selection.whole_ns,
        .full_bar = selection.whole_ns,
    };

    uint32_t deepest = 0;
    struct nsp_rows rows;
    nsp_rows_init(&rows, view, &layout);
    for (uint32_t i = 0; i < tree->count; i++)
        if (selection.nodes[i].visibility == SHOWN)
            nsp_rows_expect(&rows, tree->items[i].function);
    for (uint32_t i = 0; i < tree->count; i++) {
        if (selection.nodes[i].visibility != SHOWN)
            continue;
        const struct nsp_tree_node *node = &tree->items[i];
        deepest = NSP_MAX(deepest, selection.nodes[i].depth);
        struct branches branches = draw_branches(&view->terminal, &selection, i, levels);
        nsp_rows_add(&rows, &(struct nsp_row){.function = node->function,
                                              .figures = &node->figures,
                                              .branches = branches.text,
                                              .recursive = node->recursive});
    }
    nsp_rows_finish(&rows);
    if (deepest > levels)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "At [N] the indentation starts afresh, N levels down.");
    print_hidden(view, &selection);
    free(selection.nodes);
}

static void write_json(struct nsp_view *view, const struct nsp_tree *tree)
{
    struct nsp_json json;
    nsp_view_begin_json(view, &json);
    nsp_json_begin_array(&json, "nodes");
    NSP_EACH (node, tree) {
        bool folded = node->function == NSP_FOLDED;
        nsp_json_begin_object(&json, NULL);
        nsp_json_integer(&json, "id", (uint64_t)(node - tree->items));
        nsp_json_optional(&json, "parent", node->parent != NSP_NO_PARENT, node->parent);
        nsp_row_write_json(
            view, &json, &(struct nsp_row){.function = node->function, .figures = &node->figures});
        nsp_json_bool(&json, "recursive", node->recursive);
        nsp_json_bool(&json, "folded", folded);
        nsp_json_integer(&json, "depth", node->depth);
        nsp_json_optional(&json, "function_id", !folded, node->function);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    const struct settings *settings = opaque;
    NSP_AUTO_VECTOR struct nsp_tree tree = nsp_trace_tree(view->trace, view->times);
    if (view->json) {
        write_json(view, &tree);
        return NULL;
    }
    nsp_view_print_heading(view);
    if (tree.count)
        print_tree(view, settings, &tree);
    nsp_notices_print(view, NSP_NOTICE_REMARK);
    return NULL;
}

int nsp_command_tree(int argc, char **argv)
{
    static const struct option options[] = {
        {"min-percent", required_argument, NULL, 'm'},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .short_options = "m:",
                                                    .needs = NSP_NEED_TREE,
                                                    .long_options = options,
                                                    .take_option = take_option,
                                                    .show = show};
    struct settings settings = {.min_percent = -1};
    return nsp_view_run(&command, &settings, argc, argv);
}
