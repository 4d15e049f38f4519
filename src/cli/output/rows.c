#include "cli/output/rows.h"

#include <math.h>

#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum mark {
    MARK_OVERHEAD,
    MARK_LEAVES,
    MARK_RECURSIVE,
    MARK_PARTIAL,
    MARK_UNPATCHED,
    MARK_PROBE,
    MARK_INLINED,
    MARK_INTERPRETED,
    MARK_COUNTED, /* Stands in the row's times, not beside its name. */
    MARKS
};

static const struct {
    char symbol;
    const char *meaning;
} marks[MARKS] = {
    [MARK_OVERHEAD] = {'~', "may be mostly overhead"},
    [MARK_LEAVES] = {'*', "self includes counted leaves"},
    [MARK_RECURSIVE] = {'@', "recursive"},
    [MARK_PARTIAL] = {'+', "total may miss folded paths"},
    [MARK_UNPATCHED] = {'!', "unpatched for the budget: later calls are missing"},
    [MARK_PROBE] = {'^', "a probe: its count is of hits"},
    [MARK_INLINED] = {'i', "inlined, in some or all samples"},
    [MARK_INTERPRETED] = {'b', "run as bytecode, in some or all samples"},
    [MARK_COUNTED] = {'-', "counted only"},
};

static const struct nsp_column field_columns[NSP_FIELDS] = {
    [NSP_FIELD_SHARE] = {.title = "share"},
    [NSP_FIELD_BAR] = {.kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_ACCENT, .joined = true},
    [NSP_FIELD_SELF] = {.title = "self"},
    [NSP_FIELD_SELF_ERROR] = {.title = "error",
                              .kind = NSP_COLUMN_TEXT,
                              .style = NSP_STYLE_DIM,
                              .joined = true},
    [NSP_FIELD_TOTAL] = {.title = "total"},
    [NSP_FIELD_TOTAL_ERROR] = {.title = "error",
                               .kind = NSP_COLUMN_TEXT,
                               .style = NSP_STYLE_DIM,
                               .joined = true},
    [NSP_FIELD_OFF_CPU] = {.title = "off CPU"},
    [NSP_FIELD_SELF_OFF_CPU] = {.title = "self off"},
    [NSP_FIELD_CALLS] = {.title = "calls"},
    [NSP_FIELD_ITERATIONS] = {.title = "iterations"},
    [NSP_FIELD_P50] = {.title = "p50"},
    [NSP_FIELD_P99] = {.title = "p99"},
    [NSP_FIELD_MAX] = {.title = "max"},
    [NSP_FIELD_OVERHEAD] = {.title = "overhead"},
    [NSP_FIELD_MARKS] = {.style = NSP_STYLE_WARNING, .joined = true},
    [NSP_FIELD_NAME] = {.title = "function", .kind = NSP_COLUMN_NAME},
    [NSP_FIELD_NOTE] = {.style = NSP_STYLE_DIM},
    [NSP_FIELD_SOURCE] = {.title = "source", .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_DIM},
    [NSP_FIELD_MODULE] = {.title = "module", .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_DIM},
};

static double error_of(const struct nsp_figures *figures, double ns, uint64_t samples)
{
    if (figures->by_samples)
        return ceil(NSP_SAMPLING_DEVIATIONS * sqrt((double)samples));
    return figures->timed ? ns : -1;
}

double nsp_field_value(const struct nsp_figures *figures, enum nsp_field field)
{
    switch (field) {
    case NSP_FIELD_SELF:
        return figures->timed ? nsp_figures_self(figures) : -1;
    case NSP_FIELD_SELF_ERROR:
        return error_of(figures, figures->self_error_ns, figures->self_samples);
    case NSP_FIELD_TOTAL:
        return figures->timed ? nsp_figures_total(figures) : -1;
    case NSP_FIELD_TOTAL_ERROR:
        return error_of(figures, figures->total_error_ns, figures->samples);
    case NSP_FIELD_OFF_CPU:
        return figures->has_off_cpu ? figures->off_cpu_ns : -1;
    case NSP_FIELD_SELF_OFF_CPU:
        return figures->has_off_cpu ? figures->self_off_cpu_ns : -1;
    case NSP_FIELD_CALLS:
        return (double)figures->calls;
    case NSP_FIELD_ITERATIONS:
        return figures->is_loop ? (double)figures->iterations : -1;
    case NSP_FIELD_P50:
        return figures->has_percentiles ? figures->p50_ns : -1;
    case NSP_FIELD_P99:
        return figures->has_percentiles ? figures->p99_ns : -1;
    case NSP_FIELD_MAX:
        return figures->has_percentiles ? figures->max_ns : -1;
    case NSP_FIELD_OVERHEAD:
        return figures->hook_cost_ns;
    default:
        return -1;
    }
}

void nsp_rows_init(struct nsp_rows *rows, struct nsp_view *view,
                   const struct nsp_rows_layout *layout)
{
    struct nsp_column columns[NSP_FIELDS];
    for (size_t i = 0; i < layout->count; i++) {
        columns[i] = field_columns[layout->columns[i].field];
        columns[i].drop_order = layout->columns[i].drop_order;
        columns[i].wanted_width = layout->name_width;
        if (layout->columns[i].field == NSP_FIELD_NOTE)
            columns[i].title = layout->note_title;
        if (layout->columns[i].field == NSP_FIELD_NAME && layout->name_title)
            columns[i].title = layout->name_title;
        if (layout->columns[i].field == NSP_FIELD_NAME && layout->names_are_paths)
            columns[i].kind = NSP_COLUMN_PATH;
    }
    *rows = (struct nsp_rows){.view = view, .layout = layout};
    rows->table = nsp_table_create(&view->terminal, columns, layout->count);
}

/* NULL for a folded node, or a row with a label. */
static const struct nsp_trace_function *function_of(const struct nsp_view *view,
                                                    const struct nsp_row *row)
{
    const struct nsp_catalog *catalog = view->summary->catalog;
    return row->label || row->function == NSP_FOLDED ? NULL
                                                     : &catalog->functions.items[row->function];
}

const char *nsp_row_name(struct nsp_view *view, const struct nsp_row *row)
{
    return row->label ? row->label : nsp_trace_name(view->trace, row->function);
}

/* The low bits of an entry in `namesakes`. */
enum {
    NAME_SEEN = 1,
    SYMBOLS_DIFFER = 2,
    ONLY_MODULES_DIFFER = 4,
    ONLY_FILES_DIFFER = 8,
    NAMESAKE_BITS = 4
};

static uint64_t name_key(struct nsp_view *view, uint32_t function)
{
    return nsp_map_key_of(nsp_trace_name(view->trace, function));
}

void nsp_rows_expect(struct nsp_rows *rows, uint32_t function)
{
    if (function == NSP_FOLDED)
        return;
    const struct nsp_trace_function *all = rows->view->summary->catalog->functions.items;
    uint64_t key = name_key(rows->view, function), entry = nsp_map_get(&rows->namesakes, key);
    if (!entry)
        entry = (uint64_t)function << NAMESAKE_BITS | NAME_SEEN;
    const struct nsp_trace_function *first = &all[entry >> NAMESAKE_BITS];
    if (strcmp(first->symbol, all[function].symbol) != 0)
        entry |= SYMBOLS_DIFFER;
    else if (first->module != all[function].module)
        entry |= ONLY_MODULES_DIFFER;
    else if (strcmp(first->file, all[function].file) != 0)
        entry |= ONLY_FILES_DIFFER;
    nsp_map_put(&rows->namesakes, key, entry);
}

static void add_name(struct nsp_rows *rows, const struct nsp_row *row)
{
    struct nsp_view *view = rows->view;
    const struct nsp_trace_function *function = function_of(view, row);
    uint64_t entry = function ? nsp_map_get(&rows->namesakes, name_key(view, row->function)) : 0;
    NSP_AUTO_FREE char *name = entry & SYMBOLS_DIFFER ? nsp_name_typed(function->symbol)
                                                      : nsp_strdup(nsp_row_name(view, row));
    if (entry & ONLY_MODULES_DIFFER)
        nsp_text_append(&name, " ", "[%s]", nsp_trace_module_name(view->trace, function->module));
    if (entry & ONLY_FILES_DIFFER && *function->file)
        nsp_text_append(&name, " ", "[%s]", nsp_trace_source_name(view->trace, row->function));
    nsp_table_add_prefixed(rows->table, row->branches ? row->branches : "", name);
}

static void add_marks(struct nsp_rows *rows, const struct nsp_row *row)
{
    const struct nsp_trace_function *function = function_of(rows->view, row);
    bool is_probe = function && nsp_is_probe(function);
    const bool applies[MARKS] = {
        [MARK_OVERHEAD] = row->figures->timed && row->figures->overhead_dominates,
        [MARK_LEAVES] = row->figures->self_includes_leaves,
        [MARK_RECURSIVE] = row->recursive,
        [MARK_PARTIAL] = row->partial,
        [MARK_UNPATCHED] = function && function->unpatched_step && !row->figures->of_samples,
        [MARK_PROBE] = is_probe,
        [MARK_INLINED] = row->figures->inlined,
        [MARK_INTERPRETED] = row->figures->interpreted,
        [MARK_COUNTED] = !row->figures->timed && !is_probe};
    char symbols[MARKS] = "", *end = symbols;
    for (unsigned mark = 0; mark < MARKS; mark++) {
        rows->marks |= (unsigned)applies[mark] << mark;
        if (applies[mark] && mark != MARK_COUNTED)
            *end++ = marks[mark].symbol;
    }
    nsp_table_add(rows->table, symbols);
}

static void add_source(struct nsp_rows *rows, const struct nsp_row *row)
{
    const struct nsp_trace_function *function = function_of(rows->view, row);
    NSP_AUTO_FREE char *source =
        nsp_strdup(function ? nsp_trace_source_name(rows->view->trace, row->function) : "");
    if (function && *source && function->line)
        nsp_text_append(&source, ":", "%u", function->line);
    nsp_table_add(rows->table, source);
}

static void add_cell(struct nsp_rows *rows, const struct nsp_row *row, enum nsp_field field)
{
    struct nsp_view *view = rows->view;
    struct nsp_table *table = rows->table;
    const struct nsp_rows_layout *layout = rows->layout;
    const struct nsp_trace_function *function = function_of(view, row);
    bool is_share = field == NSP_FIELD_SHARE || field == NSP_FIELD_BAR;
    double value = nsp_field_value(row->figures, is_share ? layout->share : field);

    switch (field) {
    case NSP_FIELD_SHARE:
        nsp_table_add(table, value < 0 ? "" : nsp_format_share(value, layout->whole).text);
        break;
    case NSP_FIELD_BAR:
        nsp_table_add_bar(table, layout->full_bar > 0 ? value / layout->full_bar : 0);
        break;
    case NSP_FIELD_SELF_ERROR:
    case NSP_FIELD_TOTAL_ERROR:
        nsp_table_add_bound(table, value, row->figures->by_samples);
        break;
    case NSP_FIELD_CALLS:
        nsp_table_add(table,
                      row->figures->of_samples ? "" : nsp_format_count(row->figures->calls).text);
        break;
    case NSP_FIELD_ITERATIONS:
        nsp_table_add(table, value < 0 ? "" : nsp_format_count(row->figures->iterations).text);
        break;
    case NSP_FIELD_MARKS:
        add_marks(rows, row);
        break;
    case NSP_FIELD_NAME:
        add_name(rows, row);
        break;
    case NSP_FIELD_NOTE:
        nsp_table_add(table, row->note ? row->note : "");
        break;
    case NSP_FIELD_SOURCE:
        add_source(rows, row);
        break;
    case NSP_FIELD_MODULE:
        nsp_table_add(table, function && view->summary->catalog->modules.count > 1
                                 ? nsp_trace_module_name(view->trace, function->module)
                                 : "");
        break;
    case NSP_FIELD_SELF:
    case NSP_FIELD_TOTAL:
        nsp_table_add(
            table,
            value < 0 ? "-" : nsp_format_amount(value, nsp_figures_are_counts(row->figures)).text);
        break;
    default:
        /* Beside exact counts, interpolated times show only where they were asked for. */
        nsp_table_add(table,
                      value < 0 || (row->figures->by_instructions && field != layout->sorted_by)
                          ? ""
                          : nsp_format_time(value).text);
    }
}

void nsp_rows_add(struct nsp_rows *rows, const struct nsp_row *row)
{
    for (size_t i = 0; i < rows->layout->count; i++)
        add_cell(rows, row, rows->layout->columns[i].field);
    rows->count++;
}

void nsp_rows_add_heading(struct nsp_rows *rows, const char *title,
                          const struct nsp_figures *figures)
{
    for (size_t i = 0; rows->count && i < rows->layout->count; i++)
        nsp_table_add(rows->table, "");
    struct nsp_text total =
        nsp_format_amount(nsp_figures_total(figures), nsp_figures_are_counts(figures));
    struct nsp_text calls = nsp_format_count(figures->calls);
    const char *cells[NSP_FIELDS] = {[NSP_FIELD_TOTAL] = total.text,
                                     [NSP_FIELD_CALLS] = figures->of_samples ? "" : calls.text,
                                     [NSP_FIELD_NAME] = title};
    for (size_t i = 0; i < rows->layout->count; i++) {
        const char *text = cells[rows->layout->columns[i].field];
        nsp_table_add_styled(rows->table, NSP_STYLE_BOLD, text ? text : "");
    }
    rows->count++;
}

unsigned nsp_rows_print(struct nsp_rows *rows)
{
    nsp_table_finish(rows->table);
    rows->table = NULL;
    nsp_map_deinit(&rows->namesakes);
    return rows->marks;
}

void nsp_rows_print_legend(const struct nsp_terminal *terminal, unsigned used)
{
    NSP_AUTO_FREE char *legend = NULL;
    for (unsigned mark = 0; mark < MARKS; mark++)
        if (used & 1U << mark)
            nsp_text_append(&legend, "  ", "%c %s", marks[mark].symbol, marks[mark].meaning);
    if (legend)
        nsp_terminal_say(terminal, NSP_STYLE_DIM, "%s", legend);
    nsp_terminal_blank_line(terminal);
}

void nsp_rows_finish(struct nsp_rows *rows)
{
    nsp_rows_print_legend(&rows->view->terminal, nsp_rows_print(rows));
}

void nsp_amounts_write_json(const struct nsp_view *view, struct nsp_json *json,
                            const struct nsp_figures *figures)
{
    if (figures->has_instructions) {
        nsp_json_integer(json, "instructions", figures->instructions);
        nsp_json_integer(json, "self_instructions", figures->self_instructions);
    }
    if (figures->has_samples) {
        nsp_json_integer(json, "samples", figures->samples);
        nsp_json_integer(json, "self_samples", figures->self_samples);
    }
    bool timed =
        figures->timed && (!figures->of_samples || view->summary->catalog->sampling.period_ns);
    bool bounded = timed && !figures->has_instructions;
    nsp_json_time(json, "total_ns", timed, figures->total_ns);
    nsp_json_time(json, "error_ns", bounded, ceil(figures->total_error_ns));
    nsp_json_time(json, "self_ns", timed, figures->self_ns);
    nsp_json_time(json, "self_error_ns", bounded, ceil(figures->self_error_ns));
}

void nsp_row_write_json(struct nsp_view *view, struct nsp_json *json, const struct nsp_row *row)
{
    const struct nsp_trace_function *function = function_of(view, row);
    nsp_json_string(json, "name", nsp_row_name(view, row));
    nsp_json_string(json, "module",
                    function ? nsp_trace_module_name(view->trace, function->module) : NULL);
    const struct nsp_figures *figures = row->figures;
    nsp_json_optional(json, "calls", !figures->of_samples, figures->calls);
    if (figures->is_loop)
        nsp_json_integer(json, "iterations", figures->iterations);
    nsp_amounts_write_json(view, json, figures);
    nsp_json_time(json, "min_ns", figures->has_percentiles, figures->min_ns);
    nsp_json_time(json, "p50_ns", figures->has_percentiles, figures->p50_ns);
    nsp_json_time(json, "p90_ns", figures->has_percentiles, figures->p90_ns);
    nsp_json_time(json, "p99_ns", figures->has_percentiles, figures->p99_ns);
    nsp_json_time(json, "max_ns", figures->has_percentiles, figures->max_ns);
    nsp_json_time(json, "off_cpu_ns", figures->has_off_cpu, figures->off_cpu_ns);
    nsp_json_time(json, "self_off_cpu_ns", figures->has_off_cpu, figures->self_off_cpu_ns);
    if (figures->has_samples) {
        nsp_json_bool(json, "inlined", figures->inlined);
        nsp_json_bool(json, "interpreted", figures->interpreted);
    }
    nsp_json_bool(json, "timed", figures->timed);
    nsp_json_bool(json, "overhead_dominates", figures->overhead_dominates);
    nsp_json_bool(json, "self_includes_leaves", figures->self_includes_leaves);
}

void nsp_thread_write_json(struct nsp_json *json, const struct nsp_thread_row *thread,
                           const struct nsp_figures *figures)
{
    nsp_json_integer(json, "id", thread->number);
    nsp_json_integer(json, "pid", thread->pid);
    nsp_json_integer(json, "tid", thread->tid);
    nsp_json_string(json, "name", thread->name);
    nsp_json_optional(json, "calls", !figures->of_samples, figures->calls);
    if (figures->has_instructions)
        nsp_json_integer(json, "instructions", figures->instructions);
    if (figures->has_samples)
        nsp_json_integer(json, "samples", figures->samples);
    nsp_json_time(json, "total_ns", figures->total_ns > 0 || !figures->samples, figures->total_ns);
    nsp_json_time(json, "off_cpu_ns", figures->has_off_cpu, figures->off_cpu_ns);
}
