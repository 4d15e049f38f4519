/* RFC 4180 CSV, with a row for each span and for each time that a thread left or changed its CPU.
 * Text is always quoted, since readers guess the dialect from the first rows. */
#include "export/arguments.h"
#include "export/export.h"
#include "export/labels.h"
#include "export/sample_csv.h"
#include "query/cursor.h"
#include "query/value_json.h"

static const char header[] =
    "pid,tid,thread,process_name,thread_name,name,module,kind,calls,depth,start_ns,end_ns,"
    "duration_ns,self_ns,error_ns,off_cpu_ns,ending,cpu,arguments,result";

enum {
    LONGEST_FIGURES = 16 * NSP_MOST_DIGITS /* From `kind` to `cpu`. */
};

struct csv {
    struct nsp_trace *trace;
    struct nsp_cursor *cursor;
    bool raw;
    struct nsp_snippets names; /* By label. */
    struct nsp_map process_names;
    uint32_t thread;
    struct nsp_snippet thread_cells;
    struct nsp_output output;
    struct nsp_output cell; /* Passes text on to `output`, with its quotes doubled. */
};

static inline char *write_text(char *at, const char *text)
{
    return mempcpy(at, text, strlen(text));
}

static inline char *write_figure(char *at, uint64_t value)
{
    if (value < 10)
        *at++ = (char)('0' + value);
    else
        at = nsp_write_integer(at, value);
    *at++ = ',';
    return at;
}

static inline char *write_optional(char *at, bool known, uint64_t value)
{
    return known ? write_figure(at, value) : write_text(at, ",");
}

static inline char *write_call(const struct csv *csv, char *at, const struct nsp_span *span)
{
    at = span->flags & NSP_SPAN_BEGAN_EARLIER ? write_text(at, "resumed,0,")
                                              : write_text(at, "call,1,");
    at = write_figure(at, span->depth);
    at = write_figure(at, span->start_ns);
    at = write_figure(at, span->end_ns);
    at = write_figure(at, csv->raw ? span->raw_ns : span->duration_ns);
    at = write_figure(at, csv->raw ? span->raw_self_ns : span->self_ns);
    at = write_optional(at, !csv->raw && !csv->trace->flow_functions, span->error_ns);
    at = write_optional(at, csv->trace->summary.knows_off_cpu, span->off_cpu_ns);
    if (span->flags & NSP_SPAN_ENDS_LATER)
        at = write_text(at, "later");
    else if (span->flags & NSP_SPAN_END_UNSEEN)
        at = write_text(at, "unseen");
    return write_text(at, ",,");
}

static inline char *write_leaf(char *at, const struct nsp_trace_event *event)
{
    at = write_figure(write_text(at, event->kind == NSP_COUNT ? "counted,1," : "probe,1,"),
                      event->depth);
    return write_text(write_figure(at, event->time_ns), ",,,,,,,");
}

static char *write_scheduling(char *at, const struct nsp_trace_event *event)
{
    bool migrated = event->kind == NSP_MIGRATED;
    at = write_figure(write_text(at, "sched,0,"), event->depth);
    at = write_figure(at, event->time_ns);
    at = write_optional(at, !migrated, event->time_ns + event->length_ns);
    at = write_optional(at, !migrated, event->length_ns);
    return write_optional(write_text(at, ",,,,"), migrated, event->cpu);
}

static ssize_t double_quotes(void *output, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"')
            nsp_output_text(output, "\"");
        nsp_output_bytes(output, &text[i], 1);
    }
    return (ssize_t)size;
}

static void begin_cell(struct csv *csv)
{
    nsp_output_text(&csv->output, "\"");
}

static void finish_cell(struct csv *csv)
{
    nsp_output_flush(&csv->cell);
    nsp_output_text(&csv->output, "\"");
}

/* As JSON objects, which are no formulas, and which no reader takes for a column of numbers. */
static void write_values(struct csv *csv)
{
    size_t count = 0;
    const struct nsp_value *arguments = nsp_cursor_arguments(csv->cursor, &count);
    if (count) {
        begin_cell(csv);
        nsp_output_json_arguments(&csv->cell, arguments, count);
        finish_cell(csv);
    }
    nsp_output_text(&csv->output, ",");
    const struct nsp_value *result = nsp_cursor_result(csv->cursor);
    if (result) {
        begin_cell(csv);
        nsp_output_text(&csv->cell, "{");
        nsp_output_json_string(&csv->cell, *result->name ? result->name : "value");
        nsp_output_text(&csv->cell, ":");
        nsp_output_json_value(&csv->cell, result);
        nsp_output_text(&csv->cell, "}");
        finish_cell(csv);
    }
}

/* `span` may be NULL. */
static void write_instructions(struct nsp_output *output, const struct nsp_span *span)
{
    char *at = write_text(nsp_output_reserve(output, LONGEST_FIGURES), ",");
    at = write_optional(at, span, span ? span->instructions : 0);
    nsp_output_commit(output, span ? nsp_write_integer(at, span->self_instructions) : at);
}

static void write_row(struct csv *csv, const struct nsp_trace_event *event)
{
    struct nsp_output *output = &csv->output;
    uint32_t label = nsp_label_of_event(event);
    if (NSP_UNLIKELY(!csv->thread_cells.text || event->thread != csv->thread))
        nsp_snippet_set(&csv->thread_cells, nsp_csv_thread_cells(csv->trace, &csv->process_names,
                                                                 csv->thread = event->thread));
    if (NSP_UNLIKELY(!csv->names.items[label].text))
        nsp_snippet_set(&csv->names.items[label], nsp_csv_name_cells(csv->trace, label));
    nsp_output_snippet(output, &csv->thread_cells);
    nsp_output_snippet(output, &csv->names.items[label]);
    char *at = nsp_output_reserve(output, LONGEST_FIGURES);
    nsp_output_commit(output, event->kind == NSP_LEAVE ? write_call(csv, at, event->span)
                              : event->span            ? write_leaf(at, event)
                                                       : write_scheduling(at, event));
    write_values(csv);
    if (csv->trace->flow_functions)
        write_instructions(output, event->span);
    nsp_output_text(output, "\r\n");
}

static void release_csv(struct csv *csv)
{
    if (csv->cell.stream)
        fclose(csv->cell.stream);
    nsp_cursor_close(csv->cursor);
    nsp_snippets_release(&csv->names);
    nsp_map_free_values(&csv->process_names);
    free(csv->thread_cells.text);
}

static struct nsp_error *write_csv(const struct nsp_export *export)
{
    if (export->trace->summary.of_samples)
        return nsp_export_sample_csv(export);
    NSP_CLEANUP(release_csv)
    struct csv csv = {.trace = export->trace,
                      .raw = export->times == NSP_TIMES_RAW,
                      .names = nsp_snippets_for_labels(export->trace),
                      .process_names = nsp_process_names(export->trace),
                      .output.stream = export->stream};
    NSP_TRY(nsp_cursor_open(export->trace, NULL, NSP_BY_THREAD, &csv.cursor));
    csv.cell.stream =
        fopencookie(&csv.output, "w", (cookie_io_functions_t){.write = double_quotes});
    if (!csv.cell.stream)
        nsp_out_of_memory();
    setvbuf(csv.cell.stream, NULL, _IONBF, 0);
    nsp_output_text(&csv.output, header);
    nsp_output_text(&csv.output,
                    csv.trace->flow_functions ? ",instructions,self_instructions\r\n" : "\r\n");
    for (const struct nsp_trace_event *event;
         !ferror_unlocked(export->stream) && (event = nsp_cursor_next(csv.cursor));)
        if (event->kind != NSP_ENTER)
            write_row(&csv, event);
    nsp_output_flush(&csv.output);
    return NULL;
}

const struct nsp_export_format nsp_export_csv = {
    .name = "csv", .extensions = {".csv"}, .needs = NSP_NEED_TIMELINE, .write = write_csv};
