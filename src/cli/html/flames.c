/* The heaviest call paths, upright and inverted, of all threads and of the busiest ones. */
#include "analysis/inversion.h"
#include "analysis/pruning.h"
#include "cli/html/page.h"
#include "cli/output/rows.h"
#include "text/units.h"

enum {
    MOST_NODES = 12000,
    PREVIEW_NODES = 1500,
    FEWEST_THREAD_NODES = 1000,
    MOST_THREADS = 256,
    THREADS_BYTES = 800000,
    MOST_CALLS_TO_RESCAN = 4000000,
};

struct thread {
    size_t index; /* In the summary. */
    struct nsp_figures figures;
};

static void write_part(struct nsp_page *page, const struct nsp_tree *tree,
                       struct nsp_pruning pruning, const char *order, const char *name)
{
    struct nsp_view *view = page->view;
    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    nsp_json_time(&json, "whole", true, pruning.whole);
    nsp_json_integer(&json, "hidden", pruning.hidden);
    nsp_json_time(&json, "cutoff", true, pruning.cutoff);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map named = {0}; /* Only its first node names it. */
    nsp_json_begin_array(&json, "nodes");
    NSP_EACH (node, tree) {
        bool folded = node->function == NSP_FOLDED;
        nsp_json_begin_object(&json, NULL);
        nsp_json_optional(&json, "parent", node->parent != NSP_NO_PARENT, node->parent);
        nsp_json_optional(&json, "function_id", !folded, node->function);
        if (!nsp_map_get(&named, node->function))
            nsp_json_string(&json, "name", nsp_trace_name(view->trace, node->function));
        nsp_map_put(&named, node->function, 1);
        nsp_json_optional(&json, "calls", !node->figures.of_samples, node->figures.calls);
        nsp_amounts_write_json(view, &json, &node->figures);
        nsp_page_write_sampling_errors(&json, &node->figures);
        if (node->figures.overhead_dominates)
            nsp_json_bool(&json, "overhead_dominates", true);
        if (node->recursive)
            nsp_json_bool(&json, "recursive", true);
        if (node->cut)
            nsp_json_bool(&json, "cut", true);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_page_end_part(page, &json, "%s-%s", order, name);
}

/* The overview's graph is a part of its own, so that the first view has little to unpack. */
static void write_trees(struct nsp_page *page, const struct nsp_trie *trie, const char *name,
                        size_t most)
{
    struct nsp_view *view = page->view;
    struct nsp_tree tree = nsp_figures_of_tree(trie, view->summary, view->times);
    struct nsp_pruning pruning = nsp_tree_prune(&tree, NSP_RANK_BY_TOTAL, most);
    write_part(page, &tree, pruning, "tree", name);
    if (trie == &view->trace->tree) {
        nsp_tree_prune(&tree, NSP_RANK_BY_TOTAL, PREVIEW_NODES);
        write_part(page, &tree, pruning, "tree", "preview");
    }
    NSP_RELEASE(&tree);

    struct nsp_inversion inversion = {.ranking = NSP_RANK_BY_SELF, .most_nodes = most};
    tree = nsp_invert(trie, &inversion, view->summary, view->times);
    write_part(page, &tree, nsp_tree_prune(&tree, NSP_RANK_BY_SELF, most), "inverted", name);
    NSP_RELEASE(&tree);
}

static int busiest_first(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;
    int order = NSP_COMPARE(nsp_figures_total(&b->figures), nsp_figures_total(&a->figures));
    return order ? order : NSP_COMPARE(a->index, b->index);
}

/* Where a thread's stored tree folds rare paths, `tree --per-thread` reads its timeline again. That
 * would take longer than all the rest of the page. */
static struct nsp_error *find_trie(struct nsp_trace *trace, size_t index, struct nsp_trie *trie,
                                   bool *is_folded)
{
    if (trace->basis != NSP_BASIS_STORED || trace->summary.calls <= MOST_CALLS_TO_RESCAN)
        return nsp_trace_thread_trie(trace, index, trie);
    NSP_TRY(nsp_summary_add_trie(trace->whole, trace->summary.threads.items[index].number, trie));
    *is_folded |= trie->folded_paths > 0;
    return NULL;
}

static void write_threads(struct nsp_page *page)
{
    struct nsp_view *view = page->view;
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct thread) threads = {0};
    for (size_t i = 0; i < view->summary->threads.count; i++) {
        struct thread thread = {i, nsp_trace_thread_figures(view->trace, i, view->times)};
        if (nsp_figures_total(&thread.figures) > 0)
            NSP_PUSH(&threads, thread);
    }
    NSP_SORT(&threads, busiest_first);
    size_t all = threads.count > 1 ? threads.count : 0, most = NSP_MIN(all, MOST_THREADS), kept = 0;
    bool is_folded = false;
    uint64_t limit = page->size + THREADS_BYTES;
    for (size_t i = 0; i < most && page->size < limit; i++) {
        NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie trie = {0};
        struct nsp_error *err = find_trie(view->trace, threads.items[i].index, &trie, &is_folded);
        nsp_error_destroy(err);
        if (err)
            continue;
        NSP_AUTO_FREE char *name =
            nsp_format("%zu", view->summary->threads.items[threads.items[i].index].number);
        write_trees(page, &trie, name, NSP_MAX(MOST_NODES / most, FEWEST_THREAD_NODES));
        threads.items[kept++] = threads.items[i];
    }
    if (is_folded)
        nsp_notices_add(
            &page->notes, "flame", NSP_REMARK,
            "The graphs of single threads keep the rare paths that the recording folded, as (rare "
            "calls); 'nanospan tree --per-thread' tells more of them apart.");
    if (kept < all)
        nsp_notices_add(&page->notes, "flame", NSP_REMARK,
                        "Of %s threads, the %s busiest can be chosen; 'nanospan html --thread' "
                        "shows any other.",
                        nsp_format_count(all).text, nsp_format_count(kept).text);
    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    nsp_json_begin_array(&json, "threads");
    for (size_t i = 0; i < kept; i++) {
        nsp_json_begin_object(&json, NULL);
        nsp_thread_write_json(&json, &view->summary->threads.items[threads.items[i].index],
                              &threads.items[i].figures);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_page_end_part(page, &json, "tree-threads");
}

void nsp_page_write_flames(struct nsp_page *page)
{
    bool any = false;
    NSP_EACH (row, &page->functions)
        any |= nsp_field_value(&row->figures, NSP_FIELD_TOTAL) > 0;
    if (!any)
        return;
    write_trees(page, &page->view->trace->tree, "all", MOST_NODES);
    nsp_page_add_tab(page, "flame");
}

void nsp_page_write_thread_flames(struct nsp_page *page)
{
    if (nsp_strings_contain(&page->tabs, "flame"))
        write_threads(page);
}
