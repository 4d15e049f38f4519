/* The function table. */
#include "cli/html/page.h"
#include "cli/report/report_details.h"
#include "query/samples/samples.h"
#include "text/units.h"

enum {
    MOST_ROWS = 20000,
    MOST_SKIPPED = 1000,
    FAVOURED_TAILS = 64,
};

struct entry {
    const struct nsp_function_row *row;
    double importance;
};

struct entries NSP_VECTOR(struct entry);

void nsp_page_write_sampling_errors(struct nsp_json *json, const struct nsp_figures *figures)
{
    if (!figures->by_samples)
        return;
    nsp_json_time(json, "samples_error", true, nsp_field_value(figures, NSP_FIELD_TOTAL_ERROR));
    nsp_json_time(json, "self_samples_error", true, nsp_field_value(figures, NSP_FIELD_SELF_ERROR));
}

void nsp_page_write_function(struct nsp_view *view, struct nsp_json *json,
                             const struct nsp_function_row *row)
{
    const struct nsp_trace_function *function =
        &view->summary->catalog->functions.items[row->function];
    nsp_json_integer(json, "id", row->function);
    nsp_row_write_json(view, json,
                       &(struct nsp_row){.function = row->function, .figures = &row->figures});
    nsp_json_string(json, "source", nsp_trace_source_name(view->trace, row->function));
    nsp_json_optional(json, "line", function->line, function->line);
    nsp_page_write_sampling_errors(json, &row->figures);
    if (nsp_is_probe(function))
        nsp_json_bool(json, "probe", true);
    if (function->unpatched_step && !row->figures.of_samples)
        nsp_json_bool(json, "unpatched", true);
}

static int by_falling_importance(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->importance != b->importance ? NSP_COMPARE(b->importance, a->importance)
                                          : NSP_COMPARE(a->row->function, b->row->function);
}

/* By the greater of their shares of the time and of the calls, after the worst tails. */
static struct entries rank(const struct nsp_page *page, const struct nsp_function_rows *rows)
{
    double whole = 1, calls = 1;
    NSP_EACH (row, rows) {
        whole += nsp_figures_self(&row->figures);
        calls += (double)row->figures.calls;
    }
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map favoured = {0};
    for (size_t i = 0; i < NSP_MIN(page->tails.count, FAVOURED_TAILS); i++)
        nsp_map_put(&favoured, page->tails.items[i].row->function, 1);
    struct entries entries = {0};
    NSP_EACH (row, rows)
        NSP_PUSH(&entries, {row, NSP_MAX(nsp_figures_total(&row->figures) / whole,
                                         (double)row->figures.calls / calls) +
                                     (double)nsp_map_get(&favoured, row->function)});
    NSP_SORT(&entries, by_falling_importance);
    return entries;
}

static void write_skipped(struct nsp_page *page)
{
    const struct nsp_catalog *catalog = page->view->summary->catalog;
    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    nsp_json_begin_array(&json, "skipped");
    for (size_t i = 0; i < NSP_MIN(catalog->skipped.count, MOST_SKIPPED); i++)
        nsp_skipped_write_json(page->view, &json, &catalog->skipped.items[i]);
    nsp_json_end_array(&json);
    nsp_page_end_part(page, &json, "skipped");
}

static void choose_among(struct nsp_page *page, const struct nsp_function_rows *rows)
{
    NSP_AUTO_VECTOR struct entries entries = rank(page, rows);
    for (size_t i = 0; i < NSP_MIN(entries.count, MOST_ROWS); i++)
        NSP_PUSH(&page->table, *entries.items[i].row);
    if (page->table.count < rows->count)
        nsp_notices_add(&page->notes, "functions", NSP_REMARK,
                        "The table has the %s functions with the most %s or calls, of %s; "
                        "'nanospan report --all' lists every one.",
                        nsp_format_count(page->table.count).text, nsp_view_measure(page->view),
                        nsp_format_count(rows->count).text);
}

void nsp_page_choose_table(struct nsp_page *page)
{
    if (!page->view->trace->samples || page->view->summary->of_samples) {
        choose_among(page, &page->functions);
        return;
    }
    NSP_AUTO_VECTOR struct nsp_function_rows rows = page->functions;
    NSP_UNSHARE(&rows);
    nsp_add_samples_to_rows(page->view->trace, &rows);
    choose_among(page, &rows);
}

void nsp_page_write_functions(struct nsp_page *page)
{
    write_skipped(page);
    if (!page->table.count)
        return;
    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    nsp_json_begin_array(&json, "functions");
    NSP_EACH (row, &page->table) {
        nsp_json_begin_object(&json, NULL);
        nsp_page_write_function(page->view, &json, row);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_page_end_part(page, &json, "functions");
    nsp_page_add_tab(page, "functions");
}
