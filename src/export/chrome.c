/* Chrome's Trace Event Format, which is JSON.
 *
 * Readers sort events by time, and disagree about ties: newer versions of Perfetto put ends first,
 * even before their own beginnings. So whatever follows a beginning comes at least 1 ns after it.
 * Every call takes longer than that, so the shift never adds up. */
#include "export/arguments.h"
#include "export/slices.h"
#include "query/value_json.h"
#include "text/json.h"

enum {
    FIRST_MADE_UP_TID = 1 << 22, /* Linux stays below it. */
    LONGEST_TIME = NSP_MOST_DIGITS + sizeof ".000",
};

struct chrome {
    struct nsp_trace *trace;
    struct nsp_snippets names;    /* By label. */
    struct nsp_snippets rows;     /* Of the thread in hand: from an event's phase to its time. */
    struct nsp_map process_names; /* Those that are still to be written. */
    struct nsp_map last_threads;  /* From a pid and tid to the last thread that had them. */
    uint32_t made_up_tids;
    uint64_t earliest_ns; /* For the thread's next event. */
    bool has_events;
    struct nsp_output output;
};

static uint64_t ids_of(const struct nsp_thread_row *thread)
{
    return (uint64_t)thread->pid << 32 | thread->tid;
}

static void name_track(struct chrome *chrome, const char *kind, uint32_t pid, uint32_t tid,
                       const char *name)
{
    NSP_AUTO_FREE char *quoted = nsp_quote(name, '\\');
    NSP_AUTO_FREE char *event = nsp_format(
        "%s\n{\"ph\":\"M\",\"pid\":%u,\"tid\":%u,\"name\":\"%s\",\"args\":{\"name\":%s}}",
        chrome->has_events ? "," : "", pid, tid, kind, quoted);
    nsp_output_text(&chrome->output, event);
    chrome->has_events = true;
}

/* A row is known by its tid alone, so one that cannot have the thread's own gets a made-up one. */
static void add_row(void *state, const struct nsp_thread_row *thread, uint32_t row)
{
    struct chrome *chrome = state;
    NSP_AUTO_FREE char *process = nsp_map_get_pointer(&chrome->process_names, thread->pid);
    if (process) {
        nsp_map_remove(&chrome->process_names, thread->pid);
        name_track(chrome, "process_name", thread->pid, thread->tid, process);
    }
    bool own_tid = !row && nsp_map_get(&chrome->last_threads, ids_of(thread)) == thread->number + 1;
    uint32_t tid = own_tid ? thread->tid : FIRST_MADE_UP_TID + chrome->made_up_tids++;
    NSP_AUTO_FREE char *name = own_tid ? nsp_strdup(thread->name)
                               : row   ? nsp_format("%s (tid %u, from depth %u)", thread->name,
                                                    thread->tid, row * NSP_LEVELS_PER_ROW)
                                       : nsp_format("%s (tid %u)", thread->name, thread->tid);
    name_track(chrome, "thread_name", thread->pid, tid, name);
    if (!row)
        chrome->earliest_ns = 0;
    if (row == chrome->rows.count)
        NSP_PUSH(&chrome->rows, {0});
    nsp_snippet_set(&chrome->rows.items[row],
                    nsp_format("\",\"pid\":%u,\"tid\":%u,\"ts\":", thread->pid, tid));
}

static inline void write_microseconds(struct nsp_output *output, uint64_t ns)
{
    char *at = nsp_write_integer(nsp_output_reserve(output, LONGEST_TIME), ns / 1000);
    *at++ = '.';
    nsp_output_commit(output, nsp_write_digits(at, ns % 1000, 3));
}

/* Follows the phase. */
static inline void write_place(struct chrome *chrome, uint32_t row, uint64_t time_ns)
{
    chrome->earliest_ns = NSP_MAX(chrome->earliest_ns, time_ns);
    nsp_output_snippet(&chrome->output, &chrome->rows.items[row]);
    write_microseconds(&chrome->output, chrome->earliest_ns);
}

/* Each member is followed by a comma. */
static void write_values(struct nsp_output *output, const struct nsp_slice *slice)
{
    for (size_t i = 0; i < slice->fact_count; i++) {
        nsp_output_json_string(output, slice->facts[i].name);
        nsp_output_text(output, ":");
        nsp_output_json_value(output, &slice->facts[i]);
        nsp_output_text(output, ",");
    }
    if (!slice->argument_count)
        return;
    nsp_output_text(output, "\"arguments\":");
    nsp_output_json_arguments(output, slice->arguments, slice->argument_count);
    nsp_output_text(output, ",");
}

static inline void finish_event(struct nsp_output *output, const struct nsp_slice *slice)
{
    bool has_values = slice->fact_count || slice->argument_count;
    if (!has_values && !slice->has_duration) {
        nsp_output_text(output, "}");
        return;
    }
    nsp_output_text(output, ",\"args\":{");
    if (NSP_UNLIKELY(has_values))
        write_values(output, slice);
    if (slice->has_duration) {
        nsp_output_text(output, "\"duration_ns\":");
        nsp_output_integer(output, slice->duration_ns);
    } else {
        output->used--; /* The last comma, which is still in the buffer. */
    }
    nsp_output_text(output, "}}");
}

static inline void write_name(struct chrome *chrome, const struct nsp_slice *slice)
{
    struct nsp_output *output = &chrome->output;
    struct nsp_snippet *name = &chrome->names.items[slice->label];
    if (NSP_UNLIKELY(!name->text)) {
        NSP_AUTO_FREE char *text = nsp_label_name(chrome->trace, slice->label);
        NSP_AUTO_FREE char *quoted = nsp_quote(text, '\\');
        nsp_snippet_set(name, nsp_format(",\"name\":%s", quoted));
    }
    nsp_output_snippet(output, name);
    if (slice->category != NSP_CATEGORY_CALL) {
        nsp_output_text(output, ",\"cat\":\"");
        nsp_output_text(output, nsp_category_names[slice->category]);
        nsp_output_text(output, "\"");
    }
    if (NSP_UNLIKELY(slice->arrow.id)) {
        nsp_output_text(output, slice->arrow.is_head ? ",\"flow_in\":true,\"bind_id\":"
                                                     : ",\"flow_out\":true,\"bind_id\":");
        nsp_output_integer(output, slice->arrow.id);
    }
}

static void begin_slice(void *state, const struct nsp_slice *slice)
{
    struct chrome *chrome = state;
    nsp_output_text(&chrome->output, ",\n{\"ph\":\"B");
    write_place(chrome, slice->row, slice->start_ns);
    chrome->earliest_ns++;
    write_name(chrome, slice);
    finish_event(&chrome->output, slice);
}

static void end_slice(void *state, const struct nsp_slice *slice)
{
    struct chrome *chrome = state;
    nsp_output_text(&chrome->output, ",\n{\"ph\":\"E");
    write_place(chrome, slice->row, slice->end_ns);
    finish_event(&chrome->output, slice);
}

static void write_slice(void *state, const struct nsp_slice *slice)
{
    struct chrome *chrome = state;
    nsp_output_text(&chrome->output, ",\n{\"ph\":\"X");
    write_place(chrome, slice->row, slice->start_ns);
    uint64_t width_ns = slice->end_ns - NSP_MIN(chrome->earliest_ns, slice->end_ns);
    chrome->earliest_ns += NSP_MAX(width_ns, 1);
    nsp_output_text(&chrome->output, ",\"dur\":");
    write_microseconds(&chrome->output, width_ns);
    write_name(chrome, slice);
    finish_event(&chrome->output, slice);
}

static void write_metadata(const struct nsp_export *export)
{
    NSP_AUTO_FREE char *command = nsp_export_command(export);
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = nsp_slices_notices(export);
    struct nsp_json json = {.output.stream = export->stream};
    nsp_json_begin_object(&json, NULL);
    nsp_json_string(&json, "command", command);
    nsp_notices_to_json(&notices, &json);
    nsp_json_end_object(&json);
}

static void release_chrome(struct chrome *chrome)
{
    nsp_snippets_release(&chrome->names);
    nsp_snippets_release(&chrome->rows);
    nsp_map_free_values(&chrome->process_names);
    nsp_map_deinit(&chrome->last_threads);
}

static struct nsp_error *write_chrome(const struct nsp_export *export)
{
    static const struct nsp_slice_encoder encoder = {add_row, begin_slice, end_slice, write_slice};
    NSP_CLEANUP(release_chrome)
    struct chrome chrome = {.trace = export->trace,
                            .names = nsp_snippets_for_labels(export->trace),
                            .process_names = nsp_process_names(export->trace),
                            .output.stream = export->stream};
    NSP_EACH (thread, &export->trace->summary.threads)
        nsp_map_put(&chrome.last_threads, ids_of(thread), thread->number + 1);
    nsp_output_text(&chrome.output, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    NSP_TRY(nsp_slices_encode(export, &encoder, &chrome, &chrome.output));
    nsp_output_text(&chrome.output, "\n],\"metadata\":");
    nsp_output_flush(&chrome.output);
    write_metadata(export);
    fputs("}\n", export->stream);
    return NULL;
}

const struct nsp_export_format nsp_export_chrome = {.name = "chrome",
                                                    .extensions = {".json"},
                                                    .needs = NSP_NEED_TIMELINE,
                                                    .holds_notices = true,
                                                    .write = write_chrome};
