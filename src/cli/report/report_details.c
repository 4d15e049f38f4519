#include "cli/report/report_details.h"

#include "cli/output/histogram_table.h"
#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    NAME_WIDTH = 28
};

enum side {
    CALLERS,
    CALLEES,
};

static const struct nsp_edge_list *list_of(const struct nsp_neighbours *neighbours, enum side side)
{
    return side == CALLERS ? &neighbours->callers : &neighbours->callees;
}

static struct nsp_row row_of(const struct nsp_edge *edge, enum side side)
{
    uint32_t other = side == CALLERS ? edge->caller : edge->callee;
    return (struct nsp_row){
        .function = other == NSP_NO_CALLER ? NSP_FOLDED : other,
        .figures = &edge->figures,
        .label = other == NSP_NO_CALLER
                     ? (edge->figures.of_samples ? "(no caller)" : "(no traced caller)")
                     : NULL,
        .recursive = edge->caller == edge->callee};
}

struct nsp_row nsp_details_row_of(const struct nsp_edge *edge, bool of_caller)
{
    return row_of(edge, of_caller ? CALLERS : CALLEES);
}

uint64_t nsp_details_folded_calls(const struct nsp_function_row *function,
                                  const struct nsp_neighbours *neighbours)
{
    return function->figures.calls - NSP_MIN(neighbours->calls, function->figures.calls);
}

/* Returns the marks that it used. */
static unsigned print_edges(struct nsp_view *view, const struct nsp_function_row *function,
                            const struct nsp_edge_list *edges, enum side side, uint64_t top)
{
    enum nsp_field share = function->figures.timed ? NSP_FIELD_TOTAL : NSP_FIELD_CALLS;
    double whole = nsp_field_value(&function->figures, share);
    struct nsp_rows_layout layout = {
        .columns = {{NSP_FIELD_SHARE, 1},
                    {NSP_FIELD_BAR, 2},
                    {NSP_FIELD_TOTAL, 0},
                    {NSP_FIELD_TOTAL_ERROR, 3},
                    {NSP_FIELD_CALLS, 0},
                    {NSP_FIELD_P50, 5},
                    {NSP_FIELD_P99, 4},
                    {NSP_FIELD_MARKS, 0},
                    {NSP_FIELD_NAME, 0},
                    {NSP_FIELD_SOURCE, 6},
                    {NSP_FIELD_MODULE, 7}},
        .count = 11,
        .name_title = side == CALLERS ? "called by" : "calls to",
        .name_width = NAME_WIDTH,
        .share = share,
        .whole = whole,
        .full_bar = whole,
    };
    size_t shown = view->all ? edges->count : NSP_MIN(edges->count, top);
    struct nsp_rows rows;
    nsp_rows_init(&rows, view, &layout);
    for (size_t i = 0; i < shown; i++)
        nsp_rows_expect(&rows, row_of(edges->items[i], side).function);
    for (size_t i = 0; i < shown; i++) {
        struct nsp_row row = row_of(edges->items[i], side);
        struct nsp_figures figures = *row.figures;
        figures.self_includes_leaves = false; /* No self time is shown. */
        row.figures = &figures;
        nsp_rows_add(&rows, &row);
    }
    unsigned marks = nsp_rows_print(&rows);
    if (shown < edges->count)
        nsp_terminal_say(&view->terminal, NSP_STYLE_DIM,
                         "Hid %s more %s%s; --all or -n N shows more.",
                         nsp_format_count(edges->count - shown).text,
                         side == CALLERS ? "caller" : "callee", nsp_plural(edges->count - shown));
    return marks;
}

static void print_neighbours(struct nsp_view *view, const struct nsp_function_row *function,
                             const struct nsp_neighbours *neighbours, uint64_t top)
{
    const struct nsp_terminal *terminal = &view->terminal;
    unsigned marks = print_edges(view, function, &neighbours->callers, CALLERS, top);
    if (neighbours->callers.count)
        nsp_terminal_blank_line(terminal);
    marks |= print_edges(view, function, &neighbours->callees, CALLEES, top);
    uint64_t folded = nsp_details_folded_calls(function, neighbours);
    if (folded)
        nsp_terminal_say(
            terminal, NSP_STYLE_WARNING,
            "Callers and callees are incomplete: %s of its calls %s in rare paths that "
            "were folded (record --max-paths).",
            nsp_format_count(folded).text, folded == 1 ? "is" : "are");
    else if (!neighbours->callees.count)
        nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "%s",
                         function->figures.of_samples ? "All of its samples are its own."
                                                      : "It called no traced function.");
    if (neighbours->recursive)
        nsp_terminal_say(
            terminal, NSP_STYLE_PLAIN,
            "It is recursive, so these totals overlap. Each counts nested calls once.");
    nsp_rows_print_legend(terminal, marks);
}

static void print_histogram(const struct nsp_view *view, const struct nsp_function_row *function)
{
    NSP_AUTO_VECTOR struct nsp_bins whole = nsp_histogram_bins(function->durations, 0);
    uint64_t finished = 0;
    NSP_EACH (bin, &whole)
        finished += bin->count;
    const struct nsp_figures *figures = &function->figures;
    if (finished == 1)
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "Its one finished call took %s.",
                         nsp_format_time(figures->max_ns).text);
    if (finished < 2)
        return;
    nsp_print_histogram(&view->terminal, function->durations, view->summary->step_ns, "calls");
    nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "min %s, p50 %s, p90 %s, p99 %s, max %s",
                     nsp_format_time(figures->min_ns).text, nsp_format_time(figures->p50_ns).text,
                     nsp_format_time(figures->p90_ns).text, nsp_format_time(figures->p99_ns).text,
                     nsp_format_time(figures->max_ns).text);
}

void nsp_details_print_title(const struct nsp_view *view, uint32_t number)
{
    const struct nsp_trace_function *function = &view->summary->catalog->functions.items[number];
    NSP_AUTO_FREE char *name = nsp_name_typed(function->symbol);
    NSP_AUTO_FREE char *place =
        nsp_format("in %s", nsp_trace_module_name(view->trace, function->module));
    if (*function->file)
        nsp_text_append(&place, ", ", "at %s", function->file);
    if (*function->file && function->line)
        nsp_text_append(&place, ":", "%u", function->line);
    nsp_terminal_say(&view->terminal, NSP_STYLE_BOLD, "%s", name);
    nsp_terminal_say(&view->terminal, NSP_STYLE_DIM, "%s", place);
}

void nsp_details_print(struct nsp_view *view, const struct nsp_function_row *function,
                       const struct nsp_edges *edges, uint64_t top)
{
    nsp_details_print_title(view, function->function);
    nsp_terminal_blank_line(&view->terminal);
    print_neighbours(view, function, &edges->of[function->function], top);
    if (function->figures.by_instructions || function->figures.of_samples)
        return;
    if (function->figures.has_percentiles)
        print_histogram(view, function);
    else if (!nsp_is_probe(&view->summary->catalog->functions.items[function->function]))
        nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN, "%s",
                         function->figures.timed
                             ? "No call of it finished, so it has no durations."
                             : "It was counted and not timed; record -f NAME times it.");
    nsp_terminal_blank_line(&view->terminal);
}

static void write_edges(struct nsp_view *view, struct nsp_json *json,
                        const struct nsp_neighbours *neighbours, enum side side)
{
    nsp_json_begin_array(json, side == CALLERS ? "callers" : "callees");
    NSP_EACH (edge, list_of(neighbours, side)) {
        struct nsp_row row = row_of(*edge, side);
        nsp_json_begin_object(json, NULL);
        nsp_row_write_json(view, json, &row);
        nsp_json_optional(json, "function_id", row.function != NSP_FOLDED, row.function);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_histogram(const struct nsp_view *view, struct nsp_json *json,
                            const struct nsp_function_row *function)
{
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(function->durations, NSP_FINEST_BINS);
    nsp_json_begin_array(json, "histogram");
    NSP_EACH (bin, &bins) {
        nsp_json_begin_object(json, NULL);
        nsp_json_time(json, "from_ns", true, (double)bin->first * view->summary->step_ns);
        nsp_json_time(json, "to_ns", true, (double)bin->end * view->summary->step_ns);
        nsp_json_integer(json, "calls", bin->count);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

void nsp_details_write_json(struct nsp_view *view, struct nsp_json *json,
                            const struct nsp_function_row *function, const struct nsp_edges *edges)
{
    const struct nsp_neighbours *neighbours = &edges->of[function->function];
    write_edges(view, json, neighbours, CALLERS);
    write_edges(view, json, neighbours, CALLEES);
    nsp_json_integer(json, "folded_calls", nsp_details_folded_calls(function, neighbours));
    write_histogram(view, json, function);
}

void nsp_skipped_write_json(const struct nsp_view *view, struct nsp_json *json,
                            const struct nsp_trace_skipped *skipped)
{
    NSP_AUTO_FREE char *name = nsp_name_plain(skipped->symbol);
    nsp_json_begin_object(json, NULL);
    nsp_json_string(json, "name", name);
    nsp_json_string(json, "module", nsp_trace_module_name(view->trace, skipped->module));
    nsp_json_string(json, "reason", skipped->reason);
    nsp_json_string(json, "mangled_name", skipped->symbol);
    nsp_json_end_object(json);
}
