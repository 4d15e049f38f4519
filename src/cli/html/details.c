/* For each row of the function table, as far as they fit: its callers, callees and durations. There
 * are many, so they are written more tightly than `report -f` does. */
#include "analysis/counterparts.h"
#include "analysis/histogram.h"
#include "cli/html/page.h"
#include "cli/report/report_details.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    DETAILS_BYTES = 2800000,
    DETAILS_IN_A_PART = 256, /* As in web/src/data/details.ts. */
    MOST_EDGES = 100,
};

/* The baseline's row for each of the trace's functions. */
struct baseline {
    struct nsp_view view;
    struct nsp_function_rows rows;
    struct nsp_counterparts counterparts;
    struct nsp_map by_number;
};

struct writer {
    struct nsp_view *view;
    struct nsp_json json;
    const bool *in_table; /* By function. */
    struct nsp_edges edges;
    struct baseline baseline;
};

static void match_baseline(const struct nsp_page *page, struct baseline *baseline)
{
    const struct nsp_view *view = page->view;
    baseline->view = nsp_page_view_of(page, view->baseline);
    baseline->rows = nsp_trace_functions(view->baseline, view->times);
    baseline->counterparts = nsp_counterparts_find((const struct nsp_catalog *const[NSP_SIDES]){
        view->baseline->whole->catalog, view->trace->whole->catalog});
    NSP_EACH (row, &baseline->rows) {
        uint32_t number = baseline->counterparts.numbers[NSP_OLD][row->function];
        const struct nsp_function_row *clone = nsp_map_get_pointer(&baseline->by_number, number);
        if (!clone || clone->figures.calls < row->figures.calls)
            nsp_map_put(&baseline->by_number, number, (uintptr_t)row);
    }
}

static void release_baseline(struct baseline *baseline)
{
    nsp_map_deinit(&baseline->by_number);
    nsp_counterparts_deinit(&baseline->counterparts);
    NSP_RELEASE(&baseline->rows);
}

static void write_mark(struct nsp_json *json, const char *key, bool applies)
{
    if (applies)
        nsp_json_bool(json, key, true);
}

static void write_edge(struct writer *writer, const struct nsp_edge *edge, bool of_caller)
{
    struct nsp_json *json = &writer->json;
    struct nsp_row row = nsp_details_row_of(edge, of_caller);
    struct nsp_figures figures = edge->figures;
    nsp_json_begin_object(json, NULL);
    nsp_json_optional(json, "function_id", row.function != NSP_FOLDED, row.function);
    if (row.function == NSP_FOLDED || !writer->in_table[row.function])
        nsp_json_string(json, "name", nsp_row_name(writer->view, &row));
    nsp_json_optional(json, "calls", !figures.of_samples, figures.calls);
    figures.self_ns = figures.self_error_ns = 0; /* None is shown. */
    figures.self_instructions = figures.self_samples = 0;
    nsp_amounts_write_json(writer->view, json, &figures);
    nsp_json_bool(json, "timed", figures.timed);
    write_mark(json, "overhead_dominates", figures.overhead_dominates);
    write_mark(json, "inlined", figures.inlined);
    write_mark(json, "interpreted", figures.interpreted);
    nsp_json_end_object(json);
}

static void write_edges(struct writer *writer, const struct nsp_edge_list *edges, bool of_callers)
{
    nsp_json_integer(&writer->json, of_callers ? "caller_count" : "callee_count", edges->count);
    nsp_json_begin_array(&writer->json, of_callers ? "callers" : "callees");
    for (size_t i = 0; i < NSP_MIN(edges->count, MOST_EDGES); i++)
        write_edge(writer, edges->items[i], of_callers);
    nsp_json_end_array(&writer->json);
}

/* In steps: the gap before each bin, and its width. */
static void write_bins(struct nsp_json *json, const struct nsp_function_row *row, double step_ns)
{
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(row->durations, NSP_FINEST_BINS);
    nsp_json_begin_object(json, "bins");
    nsp_json_real(json, "step_ns", step_ns);
    nsp_json_begin_array(json, "gap");
    NSP_EACH (bin, &bins)
        nsp_json_integer(json, NULL, bin->first - (bin > bins.items ? bin[-1].end : 0));
    nsp_json_end_array(json);
    nsp_json_begin_array(json, "width");
    NSP_EACH (bin, &bins)
        nsp_json_integer(json, NULL, bin->end - bin->first);
    nsp_json_end_array(json);
    nsp_json_begin_array(json, "calls");
    NSP_EACH (bin, &bins)
        nsp_json_integer(json, NULL, bin->count);
    nsp_json_end_array(json);
    nsp_json_end_object(json);
}

/* Most start with the plain name, which the table has. */
static void write_typed_name(struct writer *writer, uint32_t number)
{
    const char *name = nsp_trace_name(writer->view->trace, number);
    NSP_AUTO_FREE char *typed_name =
        nsp_name_typed(writer->view->summary->catalog->functions.items[number].symbol);
    if (nsp_starts_with(typed_name, name))
        nsp_json_string(&writer->json, "after_name", typed_name + strlen(name));
    else
        nsp_json_string(&writer->json, "typed_name", typed_name);
}

static void write_details(struct writer *writer, const struct nsp_function_row *row)
{
    struct nsp_view *view = writer->view;
    struct nsp_json *json = &writer->json;
    struct baseline *baseline = &writer->baseline;
    const char *file = view->summary->catalog->functions.items[row->function].file;
    const struct nsp_neighbours *neighbours = &writer->edges.of[row->function];
    nsp_json_begin_object(json, NULL);
    write_typed_name(writer, row->function);
    nsp_json_string(json, "file", *file ? file : NULL);
    write_edges(writer, &neighbours->callers, true);
    write_edges(writer, &neighbours->callees, false);
    nsp_json_integer(json, "folded_calls", nsp_details_folded_calls(row, neighbours));
    write_bins(json, row, view->summary->step_ns);
    const struct nsp_function_row *old =
        view->baseline ? nsp_map_get_pointer(&baseline->by_number,
                                             baseline->counterparts.numbers[NSP_NEW][row->function])
                       : NULL;
    if (old) {
        nsp_json_begin_object(json, "baseline");
        nsp_page_write_function(&baseline->view, json, old);
        write_bins(json, old, baseline->view.summary->step_ns);
        nsp_json_end_object(json);
    }
    nsp_json_end_object(json);
}

void nsp_page_write_details(struct nsp_page *page)
{
    struct nsp_view *view = page->view;
    if (!page->table.count)
        return;
    NSP_AUTO_FREE bool *chosen = nsp_alloc(view->summary->catalog->functions.count, sizeof *chosen);
    NSP_EACH (row, &page->table)
        chosen[row->function] = true;
    struct writer writer = {
        .view = view,
        .in_table = chosen,
        .edges = nsp_edges_find(&view->trace->tree, chosen, view->summary, view->times)};
    if (view->baseline)
        match_baseline(page, &writer.baseline);

    size_t done = 0;
    for (uint64_t limit = page->size + DETAILS_BYTES;
         done < page->table.count && page->size < limit;) {
        size_t part = done / DETAILS_IN_A_PART;
        nsp_page_begin_json(page, &writer.json);
        nsp_json_begin_array(&writer.json, "functions");
        for (; done < NSP_MIN((part + 1) * DETAILS_IN_A_PART, page->table.count); done++)
            write_details(&writer, &page->table.items[done]);
        nsp_json_end_array(&writer.json);
        nsp_page_end_part(page, &writer.json, "details-%zu", part);
    }
    nsp_edges_deinit(&writer.edges);
    release_baseline(&writer.baseline);
    if (done < page->table.count)
        nsp_notices_add(
            &page->notes, "functions", NSP_REMARK,
            "Only the %s largest functions have their callers, callees and histogram here.",
            nsp_format_count(done).text);
}
