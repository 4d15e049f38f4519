/* What `txn --json` has, and for each kind its latency over time and its slowest and typical ones,
 * step by step. */
#include "cli/diff/diff_output.h"
#include "cli/html/page.h"
#include "cli/txn/txn_output.h"
#include "query/transactions/txn_comparison.h"
#include "query/transactions/txn_series.h"

enum {
    MOST_KINDS = 16,
    MOST_ROUTES = 12,
    MOST_SEGMENTS = 65,
    MOST_SLOWEST = 10,
    MOST_STEPS = 200,
    SUSPECTED_KINDS = 3,
};

/* The traces are opened anew, since the view's filter may hide the bounds of transactions. */
struct nsp_page_transactions {
    struct nsp_trace *trace, *baseline;
    struct nsp_txn_comparison comparison; /* Its runs are of those that are to be read. */
    struct nsp_txn_series series;
};

bool nsp_page_filters_calls(const struct nsp_page *page)
{
    const struct nsp_filter *filter = &page->view->filter;
    return filter->functions.count || filter->excluded.count || filter->under.count ||
           filter->depth || filter->min_ns;
}

struct nsp_filter nsp_page_transaction_filter(const struct nsp_page *page)
{
    struct nsp_filter filter = page->view->filter;
    filter.functions = filter.excluded = filter.under = (struct nsp_globs){0};
    filter.depth = filter.min_ns = 0;
    filter.text = filter.text_of_threads;
    return filter;
}

static bool has_transactions(const struct nsp_page *page, const struct nsp_trace *trace)
{
    return page->view->query.given || nsp_txn_presence(trace) != NSP_NO_TRANSACTIONS;
}

static struct nsp_error *add_run(struct nsp_page *page, struct nsp_trace *trace)
{
    struct nsp_txn_comparison *comparison = &page->transactions->comparison;
    NSP_PUSH(&comparison->runs, {0});
    return nsp_txn_stats_prepare(&NSP_LAST(&comparison->runs), trace, &page->view->query,
                                 page->view->times);
}

struct nsp_error *nsp_page_open_transactions(struct nsp_page *page)
{
    const struct nsp_view *view = page->view;
    if (!has_transactions(page, view->trace))
        return NULL;
    NSP_TRY(nsp_trace_check_timeline(view->trace));
    struct nsp_page_transactions *own = page->transactions = nsp_alloc(1, sizeof *own);
    struct nsp_filter filter = nsp_page_transaction_filter(page);
    NSP_TRY(nsp_trace_open_narrowed(view->path, &filter, NSP_NEED_TIMELINE, NULL, &own->trace));
    if (view->baseline && !view->baseline->whole->catalog->omitted.timeline &&
        has_transactions(page, view->baseline)) {
        NSP_TRY(nsp_trace_open_narrowed(view->baseline_path, &filter, NSP_NEED_TIMELINE, NULL,
                                        &own->baseline));
        NSP_TRY(add_run(page, own->baseline));
    }
    return add_run(page, own->trace);
}

void nsp_page_close_transactions(struct nsp_page *page)
{
    struct nsp_page_transactions *own = page->transactions;
    if (!own)
        return;
    nsp_txn_comparison_deinit(&own->comparison);
    nsp_txn_series_deinit(&own->series);
    nsp_trace_close(own->baseline);
    nsp_trace_close(own->trace);
    free(own);
    page->transactions = NULL;
}

/* A copy of the kinds, cut to what the page shows. Only its vector is its own. */
static struct nsp_txn_stats shorten(const struct nsp_txn_stats *stats, bool *is_cut)
{
    struct nsp_txn_stats shown = *stats;
    shown.kinds.count = NSP_MIN(shown.kinds.count, MOST_KINDS);
    NSP_UNSHARE(&shown.kinds);
    *is_cut = shown.kinds.count < stats->kinds.count;
    NSP_EACH (kind, &shown.kinds) {
        struct nsp_txn_group *whole = &kind->whole;
        *is_cut |= whole->routes.count > MOST_ROUTES || whole->all.segments.count > MOST_SEGMENTS;
        whole->routes.count = NSP_MIN(whole->routes.count, MOST_ROUTES);
        whole->all.segments.count = NSP_MIN(whole->all.segments.count, MOST_SEGMENTS);
    }
    return shown;
}

static void write_figures(struct nsp_page *page, struct nsp_view *view,
                          const struct nsp_txn_stats *stats, const char *name)
{
    bool is_cut = false;
    struct nsp_txn_stats shown = shorten(stats, &is_cut);
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices notices = nsp_txn_notices(stats, nsp_view_notice_style(view));
    if (is_cut)
        nsp_notices_add(&notices, "page", NSP_REMARK,
                        "The page has the first %d kinds, and %d routes and %d segments of each; "
                        "'nanospan txn --all' has the rest.",
                        MOST_KINDS, MOST_ROUTES, MOST_SEGMENTS);
    nsp_page_begin_part(page, view);
    nsp_txn_write_json(
        &(struct nsp_txn_report){.view = view, .stats = &shown, .notices = &notices});
    nsp_page_end_part(page, NULL, "%s", name);
    NSP_RELEASE(&shown.kinds);
}

static void write_periods(struct nsp_json *json, const struct nsp_txn_series *series,
                          const struct nsp_txn_kind *kind)
{
    const struct nsp_txn_period *periods = nsp_txn_series_periods(series, kind);
    nsp_json_integer(json, "period_ns", series->period_ns);
    nsp_json_begin_array(json, "periods");
    for (size_t i = 0; i < NSP_TXN_PERIODS; i++) {
        double ns[3] = {0};
        if (periods[i].count)
            nsp_histogram_percentiles(&periods[i].durations, (unsigned[]){50, 99, 100}, ns,
                                      NSP_LENGTH(ns));
        nsp_json_begin_object(json, NULL);
        nsp_json_integer(json, "start_ns", series->start_ns + i * series->period_ns);
        nsp_json_integer(json, "count", periods[i].count);
        nsp_json_time(json, "p50_ns", periods[i].count, ns[0]);
        nsp_json_time(json, "p99_ns", periods[i].count, ns[1]);
        nsp_json_time(json, "max_ns", periods[i].count, ns[2]);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

/* It is null if the trace no longer has it. */
static void write_steps(const struct nsp_view *view, struct nsp_json *json, const char *key,
                        const struct nsp_txn_stats *stats, const struct nsp_txn_instance *instance)
{
    NSP_CLEANUP(nsp_txn_shown_deinit) struct nsp_txn_shown shown = {0};
    struct nsp_error *err = instance ? nsp_txn_shown_init(&shown, view, stats, instance) : NULL;
    nsp_error_destroy(err);
    if (!instance || err) {
        nsp_json_null(json, key);
        return;
    }
    struct nsp_txn_steps *steps = &shown.steps;
    if (steps->count > MOST_STEPS) {
        for (size_t i = MOST_STEPS - 1; i + 1 < steps->count; i++)
            free(steps->items[i].data);
        steps->items[MOST_STEPS - 1] = NSP_LAST(steps);
        steps->left_out += steps->count - MOST_STEPS;
        steps->count = MOST_STEPS;
    }
    nsp_txn_shown_write_json(&stats->reader, json, key, &shown);
}

static void write_kind(struct nsp_page *page, const struct nsp_view *view,
                       const struct nsp_txn_stats *stats, size_t index)
{
    const struct nsp_txn_kind *kind = &stats->kinds.items[index];
    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    write_periods(&json, stats->series, kind);
    write_steps(view, &json, "typical", stats, nsp_txn_series_typical(stats->series, kind));
    nsp_json_begin_array(&json, "slowest");
    NSP_EACH (instance, &kind->slowest)
        write_steps(view, &json, NULL, stats, instance);
    nsp_json_end_array(&json);
    nsp_page_end_part(page, &json, "transaction-%zu", index);

    const struct nsp_txn_instance *slowest = kind->slowest.items;
    if (index < SUSPECTED_KINDS)
        NSP_PUSH(&page->suspects, {.name = nsp_strdup(kind->name),
                                   .time = {slowest->txn.start_ns, slowest->txn.point_ns},
                                   .thread = slowest->txn.first_thread,
                                   .last_thread = slowest->txn.thread,
                                   .duration_ns = slowest->ns});
}

/* `view` is of the new trace's transactions. */
static struct nsp_error *write_baseline(struct nsp_page *page, struct nsp_view *view)
{
    struct nsp_page_transactions *own = page->transactions;
    struct nsp_view old_view = nsp_page_view_of(page, own->baseline);
    NSP_TRY(nsp_txn_stats_read(own->comparison.runs.items, 0, NULL));
    write_figures(page, &old_view, own->comparison.runs.items, "transactions-old");
    nsp_page_begin_part(page, view);
    nsp_diff_write_transactions(view, &own->comparison);
    nsp_page_end_part(page, NULL, "diff-transactions");
    return NULL;
}

struct nsp_error *nsp_page_write_transactions(struct nsp_page *page)
{
    struct nsp_page_transactions *own = page->transactions;
    if (!own)
        return NULL;
    struct nsp_view view = nsp_page_view_of(page, own->trace);
    struct nsp_txn_stats *stats = &NSP_LAST(&own->comparison.runs);
    own->series = nsp_txn_series_for(own->trace);
    NSP_TRY(nsp_txn_stats_read(stats, MOST_SLOWEST, &own->series));
    if (!stats->kinds.count)
        return NULL;
    write_figures(page, &view, stats, "transactions");
    for (size_t i = 0; i < NSP_MIN(stats->kinds.count, MOST_KINDS); i++)
        if (stats->kinds.items[i].slowest.count)
            write_kind(page, &view, stats, i);
    nsp_page_add_tab(page, "transactions");
    if (nsp_page_filters_calls(page))
        nsp_notices_add(
            &page->notes, "transactions", NSP_REMARK,
            "The filters by function, depth and duration do not apply to transactions.");
    return own->baseline ? write_baseline(page, &view) : NULL;
}
