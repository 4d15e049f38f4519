/* The first part that the page reads, and the last in the file: it proves the others whole. */
#include <math.h>

#include "cli/html/page.h"
#include "cli/html/prose.h"
#include "cli/output/rows.h"
#include "cli/report/exclusions.h"
#include "text/text.h"

static void write_run(const struct nsp_view *view, struct nsp_json *json)
{
    const struct nsp_summary *summary = view->summary;
    NSP_AUTO_FREE char *command = nsp_trace_command_line(view->trace);
    NSP_AUTO_FREE char *path = nsp_shell_quote(view->path);
    nsp_json_string(json, "version", NSP_VERSION);
    nsp_json_string(json, "command_line", command);
    nsp_json_string(json, "quoted_path", path);
    nsp_json_string(json, "query", view->query.text);
    nsp_json_string(json, "transaction_filter", view->filter.text_of_threads);
    nsp_json_string(json, "baseline", view->baseline_path);
    nsp_json_time(json, "start_unix_ns", summary->catalog->start_unix_ns > 0,
                  (double)summary->catalog->start_unix_ns);
    nsp_json_optional(json, "status", summary->status >= 0, (uint64_t)summary->status);
    nsp_json_string(json, "signal", nsp_signal_of_status(summary->status));
    nsp_json_time(json, "paused_ns", !summary->of_samples, summary->paused_ns);
    nsp_json_integer(json, "threads", summary->threads.count);
    nsp_json_integer(json, "skipped", summary->catalog->skipped.count);
    nsp_json_string(json, "measure", nsp_view_measure(view));
}

static int by_falling_self(const void *left, const void *right)
{
    const struct nsp_function_row *a = *(void *const *)left, *b = *(void *const *)right;
    int order = NSP_COMPARE(nsp_figures_self(&b->figures), nsp_figures_self(&a->figures));
    return order ? order : NSP_COMPARE(a->function, b->function);
}

static double self_on_cpu(const struct nsp_function_row *row)
{
    return nsp_figures_self(&row->figures) -
           (nsp_figures_are_counts(&row->figures) ? 0 : row->figures.self_off_cpu_ns);
}

static void write_hottest(struct nsp_page *page, struct nsp_json *json)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(const struct nsp_function_row *) rows = {0};
    double whole = 0;
    size_t probes = 0;
    NSP_EACH (row, &page->functions) {
        probes += nsp_is_probe(&page->view->summary->catalog->functions.items[row->function]);
        if (nsp_field_value(&row->figures, NSP_FIELD_SELF) > 0) {
            NSP_PUSH(&rows, row);
            whole += nsp_figures_self(&row->figures);
        }
    }
    NSP_SORT(&rows, by_falling_self);
    nsp_json_integer(json, "functions", page->functions.count - probes);
    nsp_json_integer(json, "probes", probes);
    nsp_json_time(json, "whole", true, whole);
    nsp_json_begin_array(json, "hottest");
    for (size_t i = 0; i < NSP_MIN(rows.count, NSP_PAGE_OVERVIEW_ROWS); i++) {
        nsp_json_begin_object(json, NULL);
        nsp_page_write_function(page->view, json, rows.items[i]);
        nsp_json_time(json, "on_cpu", true, fmax(self_on_cpu(rows.items[i]), 0));
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

/* A thread that only waits has the most time in many a server, and is no finding. */
static void write_busiest(struct nsp_page *page, struct nsp_json *json)
{
    const struct nsp_function_row *busiest = NULL;
    double whole = 0;
    NSP_EACH (row, &page->functions) {
        if (!row->figures.timed || self_on_cpu(row) <= 0)
            continue;
        whole += self_on_cpu(row);
        busiest = busiest && self_on_cpu(busiest) >= self_on_cpu(row) ? busiest : row;
    }
    if (!busiest)
        return;
    nsp_json_begin_object(json, "busiest");
    nsp_page_write_function(page->view, json, busiest);
    nsp_json_time(json, "on_cpu", true, self_on_cpu(busiest));
    nsp_json_time(json, "all_on_cpu", true, whole);
    nsp_json_end_object(json);
}

static void write_tails(struct nsp_page *page, struct nsp_json *json)
{
    nsp_json_begin_array(json, "tails");
    for (size_t i = 0; i < NSP_MIN(page->tails.count, NSP_PAGE_OVERVIEW_ROWS); i++) {
        nsp_json_begin_object(json, NULL);
        nsp_page_write_function(page->view, json, page->tails.items[i].row);
        nsp_json_time(json, "excess_ns", true, page->tails.items[i].excess_ns);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_exclusions(struct nsp_page *page, struct nsp_json *json)
{
    NSP_CLEANUP(nsp_exclusions_deinit)
    struct nsp_exclusions exclusions = nsp_exclusions_choose(page->view, &page->functions);
    struct nsp_prose prose;
    nsp_prose_open(&prose);
    nsp_exclusions_print(&prose.terminal, &exclusions);
    nsp_prose_write_json(&prose, json);
}

void nsp_page_write_overview(struct nsp_page *page)
{
    struct nsp_json json;
    nsp_page_begin_part(page, page->view);
    nsp_view_begin_json(page->view, &json);
    write_run(page->view, &json);
    write_hottest(page, &json);
    write_busiest(page, &json);
    write_tails(page, &json);
    write_exclusions(page, &json);
    nsp_json_begin_array(&json, "tabs");
    NSP_EACH (tab, &page->tabs)
        nsp_json_string(&json, NULL, *tab);
    nsp_json_end_array(&json);
    nsp_json_begin_object(&json, "page");
    nsp_notices_to_json(&page->notes, &json);
    nsp_json_end_object(&json);
    nsp_page_end_part(page, &json, "overview");
}
