/* `nanospan tree`: a row for each call path. */
#include <inttypes.h>

#include "analysis/inversion.h"
#include "analysis/trie_scope.h"
#include "cli/command.h"
#include "cli/output/notices.h"
#include "cli/tree/tree_drawing.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan tree [OPTIONS] [FILE]\n"
    "\n"
    "Draws who called whom, merged over threads, with the costliest paths first.\n"
    "FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "  -i, --inverted       Draw callers beneath each function, ranked by self time;\n"
    "                       --depth then counts levels of that tree\n"
    "  -r, --root GLOB      Start at these functions: draw what they called or, with\n"
    "                       --inverted, their callers by their total time\n"
    "      --per-thread     Draw a tree for each thread, the busiest first\n"
    "  -m, --min-percent P  Hide paths with under P% of the time, and counted leaves\n"
    "                       with under P% of the calls (default 1; 0 in a small tree)\n"
    "      --all            Show every path, thread and level of a recursion\n" NSP_SAMPLES_HELP
        NSP_VIEW_HELP "\n" NSP_FILTER_HELP "\n"
    "Columns and marks:\n"
    "  share     The path's part of its whole tree's time\n" NSP_ROWS_HELP
    "  @         It also stands for the deeper repeats of a recursion\n"
    "  [N]       In a deep tree the indentation starts afresh, N levels down\n"
    "\n"
    "Examples:\n"
    "  nanospan tree                        The paths that took the time\n"
    "  nanospan tree --min-percent 0.1      More detail\n"
    "  nanospan tree --depth 3 run.data     The top of another trace\n"
    "  nanospan tree --inverted             Who called the hottest functions\n"
    "  nanospan tree -i --root malloc       Every way to malloc\n"
    "  nanospan tree --all | less -S        Everything\n";

enum {
    OPTION_PER_THREAD = NSP_VIEW_OWN_OPTION,
    SHOWN_THREADS = 8,
    FEWEST_INVERTED_NODES = 2000, /* For each of many threads. */
};

struct settings {
    double min_percent; /* Negative if not given. */
    bool inverted, per_thread;
    struct nsp_globs roots;
    uint64_t depth; /* Unless the filter has it. */
};

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    struct settings *settings = opaque;
    switch (option) {
    case 'i':
        settings->inverted = true;
        return NULL;
    case 'r':
        return nsp_globs_add(&settings->roots, value);
    case 'm':
        return nsp_parse_percent(value, &settings->min_percent);
    default:
        settings->per_thread = true;
        return NULL;
    }
}

/* The right way up, the roots are just a filter, unless they must lie beneath those of --under.
 * Where they are not, the depth counts from them, and so is none either. */
static struct nsp_error *prepare(struct nsp_view *view, void *opaque)
{
    struct settings *settings = opaque;
    view->needs |= settings->per_thread ? NSP_NEED_THREAD_SUMS : 0;
    if (settings->inverted || (settings->roots.count && view->filter.under.count)) {
        settings->depth = view->filter.depth;
        view->filter.depth = 0;
        return NULL;
    }
    NSP_EACH (root, &settings->roots)
        NSP_TRY(nsp_filter_add_root(&view->filter, root->text));
    nsp_globs_deinit(&settings->roots);
    return NULL;
}

/* Makes the trees that the options ask for, and keeps count of what they leave out. */
struct grower {
    struct nsp_view *view;
    const struct settings *settings;
    struct nsp_inversion inversion;
    struct nsp_scope beneath_roots; /* Of an upright tree, where they are no filter. */
    size_t cut_nodes;
};

static struct nsp_tree grow(struct grower *grower, const struct nsp_trie *trie)
{
    const struct nsp_view *view = grower->view;
    if (grower->beneath_roots.rooted) {
        NSP_CLEANUP(nsp_trie_deinit)
        struct nsp_trie scoped = nsp_trie_scope(trie, &grower->beneath_roots);
        return nsp_figures_of_tree(&scoped, view->summary, view->times);
    }
    if (!grower->settings->inverted)
        return nsp_figures_of_tree(trie, view->summary, view->times);
    struct nsp_tree tree = nsp_invert(trie, &grower->inversion, view->summary, view->times);
    NSP_EACH (node, &tree)
        grower->cut_nodes += node->cut;
    return tree;
}

struct thread {
    size_t index; /* In the summary. */
    struct nsp_figures figures;
    struct nsp_error *missing; /* Why it has no tree. */
};

struct threads NSP_VECTOR(struct thread);

static int by_falling_total(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;
    int order = NSP_COMPARE(nsp_figures_total(&b->figures), nsp_figures_total(&a->figures));
    return order ? order : NSP_COMPARE(a->index, b->index);
}

/* Leaves `figures` as they are if the thread has no tree, which is reported when it is drawn. */
static void narrow_thread(const struct nsp_view *view, size_t thread, const struct nsp_scope *scope,
                          struct nsp_figures *figures)
{
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie trie = {0};
    struct nsp_error *err = nsp_trace_thread_trie(view->trace, thread, &trie);
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie scoped = nsp_trie_scope(&trie, scope);
    struct nsp_node sum = {
        .function = NSP_FOLDED, .calls = nsp_trie_calls(&scoped), .total = nsp_trie_total(&scoped)};
    if (!err)
        *figures = nsp_figures_of_node(&sum, view->summary, view->times);
    nsp_error_destroy(err);
}

static struct threads rank_threads(const struct nsp_view *view,
                                   const struct nsp_scope *beneath_roots)
{
    struct threads threads = {0};
    for (size_t i = 0; i < view->summary->threads.count; i++) {
        struct nsp_figures figures = nsp_trace_thread_figures(view->trace, i, view->times);
        if (beneath_roots->rooted)
            narrow_thread(view, i, beneath_roots, &figures);
        if (figures.calls || nsp_figures_total(&figures) > 0)
            NSP_PUSH(&threads, {.index = i, .figures = figures});
    }
    NSP_SORT(&threads, by_falling_total);
    return threads;
}

static void release_threads(struct threads *threads)
{
    NSP_EACH (thread, threads)
        nsp_error_destroy(thread->missing);
    NSP_RELEASE(threads);
}

static struct nsp_tree grow_for_thread(struct grower *grower, struct thread *thread)
{
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie trie = {0};
    thread->missing = nsp_trace_thread_trie(grower->view->trace, thread->index, &trie);
    return grow(grower, &trie);
}

static void draw(const struct grower *grower, const struct nsp_drawn_tree *trees, size_t count)
{
    struct nsp_view *view = grower->view;
    const struct settings *settings = grower->settings;
    bool any = count && trees->tree.count;
    if (!any && settings->roots.count)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "No call of those functions is in the call tree.");
    if (!any)
        return;
    bool by_self = grower->inversion.ranking == NSP_RANK_BY_SELF;
    struct nsp_drawing drawing = {.weight = by_self ? NSP_FIELD_SELF : NSP_FIELD_TOTAL,
                                  .min_percent = settings->min_percent,
                                  .may_outline = by_self && !settings->depth,
                                  .depth = settings->depth,
                                  .of_roots = grower->inversion.roots,
                                  .name_title = settings->inverted ? "function and callers" : NULL};
    nsp_draw_trees(view, &drawing, trees, count);
    if (settings->inverted)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "A caller's row has the top function's figures by way of it.");
}

static void print_merged(struct grower *grower)
{
    struct nsp_drawn_tree merged = {.tree = grow(grower, &grower->view->trace->tree),
                                    .figures.calls = grower->view->summary->calls};
    draw(grower, &merged, 1);
    NSP_RELEASE(&merged.tree);
}

static void print_threads(struct grower *grower, struct threads *threads)
{
    struct nsp_view *view = grower->view;
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_drawn_tree) trees = {0};
    size_t next = 0;
    for (; next < threads->count && (view->all || trees.count < SHOWN_THREADS); next++) {
        struct thread *thread = &threads->items[next];
        const struct nsp_thread_row *row = &view->summary->threads.items[thread->index];
        struct nsp_tree tree = grow_for_thread(grower, thread);
        if (tree.count)
            NSP_PUSH(&trees, {tree, thread->figures,
                              nsp_format("thread %" PRIu32 " %s", row->tid, row->name)});
    }
    draw(grower, trees.items, trees.count);
    NSP_EACH (drawn, &trees) {
        NSP_RELEASE(&drawn->tree);
        free(drawn->title);
    }

    double whole = 0, of_hidden = 0;
    size_t missing = 0, hidden = threads->count - next;
    NSP_EACH (thread, threads) {
        whole += nsp_figures_total(&thread->figures);
        of_hidden += thread >= threads->items + next ? nsp_figures_total(&thread->figures) : 0;
        if (thread->missing && !missing++)
            nsp_terminal_say(&view->terminal, NSP_STYLE_WARNING, "Warning: %s.",
                             thread->missing->message);
    }
    if (missing > 1)
        nsp_terminal_say(&view->terminal, NSP_STYLE_WARNING,
                         "Warning: %s threads in all have none.", nsp_format_count(missing).text);
    if (hidden)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                         "Hid %s more thread%s, with %s of the %s; --thread or --all shows more.",
                         nsp_format_count(hidden).text, nsp_plural(hidden),
                         nsp_format_share(of_hidden, whole).text, nsp_view_measure(view));
}

/* Their ids start at `first`. `thread` is NULL for the merged tree. */
static void write_nodes(const struct grower *grower, struct nsp_json *json,
                        const struct nsp_tree *tree, uint64_t first,
                        const struct nsp_thread_row *thread)
{
    NSP_EACH (node, tree) {
        bool folded = node->function == NSP_FOLDED;
        nsp_json_begin_object(json, NULL);
        nsp_json_integer(json, "id", first + (uint64_t)(node - tree->items));
        nsp_json_optional(json, "parent", node->parent != NSP_NO_PARENT, first + node->parent);
        nsp_row_write_json(
            grower->view, json,
            &(struct nsp_row){.function = node->function, .figures = &node->figures});
        nsp_json_bool(json, "recursive", node->recursive);
        nsp_json_bool(json, "folded", folded);
        nsp_json_integer(json, "depth", node->depth);
        nsp_json_optional(json, "function_id", !folded, node->function);
        if (grower->settings->inverted)
            nsp_json_bool(json, "cut", node->cut);
        if (thread) {
            nsp_json_integer(json, "pid", thread->pid);
            nsp_json_integer(json, "tid", thread->tid);
            nsp_json_integer(json, "thread_id", thread->number);
        }
        nsp_json_end_object(json);
    }
}

static void write_threads(const struct nsp_view *view, struct nsp_json *json,
                          const struct threads *threads)
{
    nsp_json_begin_array(json, "threads");
    NSP_EACH (thread, threads) {
        nsp_json_begin_object(json, NULL);
        nsp_thread_write_json(json, &view->summary->threads.items[thread->index], &thread->figures);
        nsp_json_string(json, "missing", thread->missing ? thread->missing->message : NULL);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_json(struct grower *grower, struct threads *threads)
{
    struct nsp_view *view = grower->view;
    struct nsp_json json;
    nsp_view_begin_json(view, &json);
    nsp_json_begin_array(&json, "nodes");
    if (!grower->settings->per_thread) {
        NSP_AUTO_VECTOR struct nsp_tree tree = grow(grower, &view->trace->tree);
        write_nodes(grower, &json, &tree, 0, NULL);
    }
    uint64_t written = 0;
    NSP_EACH (thread, threads) {
        NSP_AUTO_VECTOR struct nsp_tree tree = grow_for_thread(grower, thread);
        write_nodes(grower, &json, &tree, written, &view->summary->threads.items[thread->index]);
        written += tree.count;
    }
    nsp_json_end_array(&json);
    if (grower->settings->per_thread)
        write_threads(view, &json, threads);
    nsp_json_bool(&json, "inverted", grower->settings->inverted);
    if (grower->settings->inverted)
        nsp_json_integer(&json, "cut_nodes", grower->cut_nodes);
    nsp_json_end_object(&json);
}

static struct nsp_scope scope_of(const struct nsp_view *view, const bool *roots, uint64_t depth)
{
    struct nsp_scope scope = {.rooted = true, .depth = depth};
    for (uint32_t i = 0; i < view->summary->catalog->functions.count; i++)
        if (roots[i])
            nsp_scope_give_role(&scope, i, NSP_ROLE_ROOT);
    return scope;
}

static void release_scope(struct nsp_scope *scope)
{
    NSP_RELEASE(&scope->roles);
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    struct settings *settings = opaque;
    NSP_AUTO_FREE bool *roots = NULL;
    if (settings->roots.count)
        NSP_TRY(nsp_trace_match(view->trace, "--root", &settings->roots, &roots));
    NSP_CLEANUP(release_scope) struct nsp_scope beneath_roots = {0};
    if (roots && !settings->inverted)
        beneath_roots = scope_of(view, roots, settings->depth);
    NSP_CLEANUP(release_threads)
    struct threads threads =
        settings->per_thread ? rank_threads(view, &beneath_roots) : (struct threads){0};
    struct grower grower = {
        .view = view,
        .settings = settings,
        .beneath_roots = beneath_roots,
        .inversion = {
            .roots = roots,
            .ranking = settings->inverted && !roots ? NSP_RANK_BY_SELF : NSP_RANK_BY_TOTAL,
            .depth = settings->depth,
            .most_nodes =
                NSP_MAX(NSP_DEFAULT_MAX_NODES / NSP_MAX(threads.count, 1), FEWEST_INVERTED_NODES),
        }};
    if (view->json) {
        write_json(&grower, &threads);
        return NULL;
    }
    nsp_view_print_heading(view);
    if (settings->per_thread)
        print_threads(&grower, &threads);
    else
        print_merged(&grower);
    nsp_notices_print(view, NSP_NOTICE_REMARK);
    return NULL;
}

int nsp_command_tree(int argc, char **argv)
{
    static const struct option options[] = {
        {"inverted", no_argument, NULL, 'i'},
        {"root", required_argument, NULL, 'r'},
        {"per-thread", no_argument, NULL, OPTION_PER_THREAD},
        {"min-percent", required_argument, NULL, 'm'},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .short_options = "ir:m:",
                                                    .needs = NSP_NEED_TREE,
                                                    .sample_flags = NSP_SAMPLES_ACCEPTED,
                                                    .long_options = options,
                                                    .take_option = take_option,
                                                    .prepare = prepare,
                                                    .show = show};
    struct settings settings = {.min_percent = -1};
    int status = nsp_view_run(&command, &settings, argc, argv);
    nsp_globs_deinit(&settings.roots);
    return status;
}
