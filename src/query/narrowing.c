#include "query/narrowing.h"

#include "analysis/figures.h"
#include "analysis/trie_scope.h"
#include "query/flow/flow_functions.h"
#include "query/parallel/alignment.h"
#include "query/samples/samples.h"
#include "query/scan.h"

static bool has_whole_timeline(const struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    /* The statistics of a window, and those that were rebuilt, come from the timeline. */
    return catalog->window.reason || !catalog->finished || catalog->has_instructions ||
           !(catalog->omitted.timeline || catalog->omitted.min_ns || catalog->timeline_stopped);
}

static void add_stored_threads(struct nsp_trace *trace)
{
    NSP_EACH (number, &trace->focus.threads)
        nsp_summary_add_thread(&trace->summary, &trace->whole->catalog->threads.items[*number],
                               *number);
}

static void count_folding(struct nsp_trace *trace)
{
    trace->summary.folded_paths = trace->tree.folded_paths;
    trace->summary.folded_calls = trace->tree.folded_calls;
}

static void narrow_by_timeline(struct nsp_trace *trace)
{
    const struct nsp_focus *focus = &trace->focus;
    NSP_AUTO_FREE struct nsp_trace_thread *facts =
        nsp_scan(trace, focus->threads.items, focus->threads.count, &trace->functions,
                 trace->needs & NSP_NEED_TREE ? &trace->tree : NULL);
    bool by_threads_alone = !nsp_focus_is_timed(focus) && nsp_scope_is_whole(&focus->sieve.scope);
    for (size_t i = 0; i < focus->threads.count; i++)
        if (facts[i].calls || facts[i].traced.steps || facts[i].instructions || by_threads_alone)
            nsp_summary_add_thread(&trace->summary, &facts[i], focus->threads.items[i]);
    trace->basis = NSP_BASIS_TIMELINE;
    count_folding(trace);
}

/* Merges the scoped tree of one thread, or of all, into `into`, and sets *facts to its sums. */
static struct nsp_error *add_scoped_tree(struct nsp_trace *trace, size_t number,
                                         struct nsp_trie *into, struct nsp_trace_thread *facts,
                                         bool *exact)
{
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie stored = {0};
    const struct nsp_thread_row *row = &trace->whole->threads.items[number];
    if (!trace->samples || row->calls || row->traced_ns > 0) /* It may have only samples. */
        NSP_TRY(nsp_summary_add_trie(trace->whole, number, &stored));
    NSP_CLEANUP(nsp_trie_deinit)
    struct nsp_trie scoped = nsp_trie_scope(&stored, &trace->focus.sieve.scope);
    *exact &= nsp_trie_is_exact(&stored);
    *facts = trace->whole->catalog->threads.items[number];
    facts->calls = nsp_trie_calls(&scoped);
    facts->traced = nsp_trie_total(&scoped);
    nsp_trie_merge(into, &scoped, true);
    nsp_trie_trim(into, NSP_MAX_NODES * NSP_NODE_WEIGHT);
    return NULL;
}

/* Changes nothing if it fails, or if the trees prove inexact and `exact_only`. */
static struct nsp_error *narrow_by_trees(struct nsp_trace *trace, bool exact_only)
{
    const struct nsp_focus *focus = &trace->focus;
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie tree = {0};
    NSP_AUTO_FREE struct nsp_trace_thread *facts = nsp_alloc(focus->threads.count, sizeof *facts);
    bool exact = true;
    for (size_t i = 0; i < focus->threads.count && (exact || !exact_only); i++)
        NSP_TRY(add_scoped_tree(trace, focus->threads.items[i], &tree, &facts[i], &exact));
    if (exact_only && !exact)
        return NULL;
    for (size_t i = 0; i < focus->threads.count; i++)
        if (facts[i].calls || facts[i].traced.steps || nsp_scope_is_whole(&focus->sieve.scope))
            nsp_summary_add_thread(&trace->summary, &facts[i], focus->threads.items[i]);
    if (trace->needs & NSP_NEED_FUNCTIONS)
        nsp_trie_sum_functions(&tree, &trace->functions);
    trace->tree = tree;
    tree = (struct nsp_trie){0};
    trace->basis = exact ? NSP_BASIS_TREES : NSP_BASIS_FOLDED_TREES;
    trace->summary.knows_off_cpu = false;
    count_folding(trace);
    return NULL;
}

/* For a tree of all threads. Folding blurs which functions ran, but not how deep. */
static bool narrow_merged_tree(struct nsp_trace *trace)
{
    const struct nsp_scope *scope = &trace->focus.sieve.scope;
    bool exact = (!scope->hides && !scope->rooted) || nsp_trie_is_exact(&trace->tree);
    if (!exact && has_whole_timeline(trace))
        return false;
    struct nsp_trie scoped = nsp_trie_scope(&trace->tree, scope);
    nsp_trie_deinit(&trace->tree);
    trace->tree = scoped;
    trace->basis = exact ? NSP_BASIS_TREES : NSP_BASIS_FOLDED_TREES;
    add_stored_threads(trace);
    nsp_summary_set_sums(&trace->summary, nsp_trie_calls(&scoped), nsp_trie_total(&scoped));
    count_folding(trace);
    return true;
}

/* Trees are quicker, but have no raw percentiles or time off the CPU to give the functions. */
static struct nsp_error *compute_figures(struct nsp_trace *trace)
{
    bool timed = nsp_focus_is_timed(&trace->focus);
    size_t threads = trace->whole->threads.count;
    bool merged = trace->focus.threads.count == threads && !(trace->needs & NSP_NEED_THREAD_SUMS);
    bool tree_alone = !timed && !(trace->needs & NSP_NEED_FUNCTIONS);
    if (tree_alone && merged && narrow_merged_tree(trace))
        return NULL;
    nsp_trie_deinit(&trace->tree);
    if (!timed && !has_whole_timeline(trace))
        return narrow_by_trees(trace, false);
    if (tree_alone && !merged)
        nsp_error_destroy(narrow_by_trees(trace, true));
    if (trace->basis == NSP_BASIS_STORED)
        narrow_by_timeline(trace);
    return NULL;
}

static bool leaves_all_calls(const struct nsp_trace *trace)
{
    size_t with_calls = 0;
    NSP_EACH (thread, &trace->whole->threads)
        with_calls += thread->calls || thread->traced_ns > 0;
    NSP_EACH (number, &trace->focus.threads) {
        const struct nsp_thread_row *thread = &trace->whole->threads.items[*number];
        with_calls -= thread->calls || thread->traced_ns > 0;
    }
    return !with_calls && !nsp_focus_is_timed(&trace->focus) &&
           nsp_scope_is_whole(&trace->focus.sieve.scope);
}

/* All that may find the file corrupt, and have it rebuilt with other functions and threads. */
static struct nsp_error *load(struct nsp_trace *trace, bool filtered)
{
    if (trace->needs & NSP_NEED_CHECK)
        nsp_summary_verify(trace->whole);
    if (trace->whole->catalog->has_instructions && trace->needs & NSP_NEED_NO_FLOW)
        trace->needs &= ~(unsigned)NSP_NEED_CALLS;
    if (trace->whole->catalog->has_instructions && trace->needs & NSP_NEED_CALLS)
        return nsp_flow_functions_create(trace, &trace->flow_functions);
    if (filtered || trace->whole->catalog->has_instructions ||
        trace->needs & (NSP_NEED_TIMELINE | NSP_NEED_TREE | NSP_NEED_THREADS))
        NSP_TRY(nsp_summary_load_index(trace->whole));
    if (!(trace->needs & NSP_NEED_TREE))
        return NULL;
    NSP_TRY(nsp_summary_add_trie(trace->whole, NSP_ALL_THREADS, &trace->tree));
    return nsp_summary_load_index(trace->whole);
}

struct nsp_error *nsp_trace_narrow(struct nsp_trace *trace, struct nsp_filter *filter)
{
    trace->filter_text = filter && filter->text ? nsp_strdup(filter->text) : NULL;
    NSP_TRY(load(trace, trace->filter_text));
    /* Sums do not depend on where in time a rank lies. */
    if (trace->needs & (NSP_NEED_TIMELINE | NSP_NEED_CHECK) ||
        (filter && (filter->from.given || filter->to.given)))
        NSP_TRY(nsp_trace_align_clocks(trace));
    NSP_TRY(nsp_trace_load_samples(trace, filter));
    NSP_TRY(nsp_focus_init(&trace->focus, trace, filter));
    trace->summary = *trace->whole;
    nsp_summary_forget_threads(&trace->summary);
    if (trace->whole->catalog->omitted.timeline && nsp_focus_is_timed(&trace->focus))
        return nsp_error_create("%s was recorded with --profile, and has no timeline for --from, "
                                "--to or --min-time",
                                trace->path);
    if (trace->samples)
        NSP_TRY(nsp_trace_narrow_samples(trace));
    if (trace->summary.of_samples)
        return NULL;
    bool needs_figures = trace->needs & (NSP_NEED_FUNCTIONS | NSP_NEED_TREE);
    if (needs_figures && trace->flow_functions) {
        narrow_by_timeline(trace);
        return NULL;
    }
    if (!needs_figures || leaves_all_calls(trace)) {
        add_stored_threads(trace);
        return NULL;
    }
    return compute_figures(trace);
}

struct nsp_function_rows nsp_trace_functions(const struct nsp_trace *trace, enum nsp_times times)
{
    return trace->basis == NSP_BASIS_STORED
               ? nsp_summary_functions(trace->whole, times)
               : nsp_figures_of_functions(&trace->functions, &trace->summary, times);
}

struct nsp_tree nsp_trace_tree(const struct nsp_trace *trace, enum nsp_times times)
{
    return nsp_figures_of_tree(&trace->tree, &trace->summary, times);
}

static bool can_scan(const struct nsp_trace *trace)
{
    return nsp_focus_is_timed(&trace->focus) || has_whole_timeline(trace);
}

struct nsp_error *nsp_trace_thread_trie(struct nsp_trace *trace, size_t thread,
                                        struct nsp_trie *out)
{
    size_t number = trace->summary.threads.items[thread].number;
    if (trace->summary.of_samples) {
        nsp_sampled_thread_trie(trace, number, out);
        return NULL;
    }
    bool exact = !nsp_focus_is_timed(&trace->focus) && !trace->flow_functions;
    if (exact) {
        struct nsp_error *err =
            add_scoped_tree(trace, number, out, &(struct nsp_trace_thread){0}, &exact);
        if (err && !can_scan(trace))
            return err;
        exact &= !err;
        nsp_error_destroy(err);
    }
    if (!exact && can_scan(trace)) {
        NSP_CLEANUP(nsp_function_table_deinit) struct nsp_function_table unused = {0};
        nsp_trie_deinit(out);
        free(nsp_scan(trace, &number, 1, &unused, out));
    }
    return NULL;
}

/* Of the thread's functions; empty if only a timeline that is missing could tell them apart. */
static struct nsp_function_rows thread_functions(struct nsp_trace *trace,
                                                 const struct nsp_thread_row *thread,
                                                 enum nsp_times times,
                                                 struct nsp_function_table *table)
{
    if (thread->calls == trace->summary.calls && thread->traced_ns >= trace->summary.traced_ns)
        return nsp_trace_functions(trace, times);
    if (can_scan(trace))
        free(nsp_scan(trace, &thread->number, 1, table, NULL));
    return nsp_figures_of_functions(table, &trace->summary, times);
}

struct nsp_figures nsp_trace_thread_figures(struct nsp_trace *trace, size_t thread,
                                            enum nsp_times times)
{
    const struct nsp_thread_row *row = &trace->summary.threads.items[thread];
    if (trace->summary.of_samples)
        return nsp_sampled_figures(trace, trace->samples->threads[row->number]);
    double ns = row->traced_ns - (times == NSP_TIMES_CORRECTED ? row->overhead_ns : 0);
    struct nsp_figures figures = {.calls = row->calls,
                                  .instructions = row->instructions,
                                  .self_instructions = row->instructions,
                                  .has_instructions = trace->flow_functions,
                                  .by_instructions = trace->summary.by_instructions,
                                  .total_ns = ns,
                                  .self_ns = ns,
                                  .hook_cost_ns = row->overhead_ns,
                                  .timed = true,
                                  .overhead_dominates = 2 * row->overhead_ns > row->traced_ns};
    if (!trace->summary.knows_off_cpu || !(trace->needs & NSP_NEED_THREADS))
        return figures;
    NSP_CLEANUP(nsp_function_table_deinit) struct nsp_function_table table = {0};
    NSP_AUTO_VECTOR struct nsp_function_rows functions =
        thread_functions(trace, row, times, &table);
    NSP_EACH (function, &functions)
        figures.off_cpu_ns += function->figures.self_off_cpu_ns;
    figures.self_off_cpu_ns = figures.off_cpu_ns = NSP_MIN(figures.off_cpu_ns, ns);
    figures.has_off_cpu = functions.count || !row->calls;
    return figures;
}

struct nsp_error *nsp_trace_match(struct nsp_trace *trace, const char *option,
                                  struct nsp_globs *globs, bool **matches)
{
    *matches = nsp_alloc(trace->whole->catalog->functions.count, sizeof **matches);
    return nsp_match_functions(trace, option, NSP_ANY_FUNCTION, globs, *matches,
                               &trace->focus.warnings);
}
