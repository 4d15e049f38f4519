#include "cli/replay/replay_json.h"

#include "query/value_json.h"

static const char *const kinds[] = {
    [NSP_ENTER] = "\"enter\"",         [NSP_LEAVE] = "\"leave\"",
    [NSP_COUNT] = "\"count\"",         [NSP_BLOCKED] = "\"blocked\"",
    [NSP_PREEMPTED] = "\"preempted\"", [NSP_PROBE_HIT] = "\"probe\"",
    [NSP_MIGRATED] = "\"migrated\""};

static void write_value(struct nsp_json *json, const char *key, const struct nsp_value *value)
{
    nsp_json_begin_object(json, key);
    if (*value->name)
        nsp_json_string(json, "name", value->name);
    nsp_json_begin_member(json, "value");
    nsp_output_json_value(&json->output, value);
    nsp_json_string(json, "text", value->text);
    nsp_json_end_object(json);
}

static void write_arguments(struct nsp_cursor *cursor, struct nsp_json *json)
{
    size_t count = 0;
    const struct nsp_value *values = nsp_cursor_arguments(cursor, &count);
    if (!count)
        return;
    nsp_json_begin_array(json, "arguments");
    for (size_t i = 0; i < count; i++)
        write_value(json, NULL, &values[i]);
    nsp_json_end_array(json);
}

static void write_end(const struct nsp_view *view, struct nsp_cursor *cursor,
                      const struct nsp_span *span, struct nsp_json *json)
{
    bool raw = view->times == NSP_TIMES_RAW, scheduled = view->summary->knows_off_cpu;
    nsp_json_integer(json, "start_ns", span->start_ns);
    nsp_json_integer(json, "duration_ns", raw ? span->raw_ns : span->duration_ns);
    nsp_json_optional(json, "error_ns", !raw && !view->trace->flow_functions, span->error_ns);
    if (view->trace->flow_functions) {
        nsp_json_integer(json, "instructions", span->instructions);
        nsp_json_integer(json, "self_instructions", span->self_instructions);
    }
    nsp_json_integer(json, "self_ns", raw ? span->raw_self_ns : span->self_ns);
    nsp_json_optional(json, "off_cpu_ns", scheduled, span->off_cpu_ns);
    nsp_json_optional(json, "preemptions", scheduled, span->preemptions);
    nsp_json_optional(json, "migrations", scheduled, span->migrations);
    if (span->flags & NSP_SPAN_ENDS_LATER)
        nsp_json_bool(json, "ends_later", true);
    if (span->flags & NSP_SPAN_END_UNSEEN)
        nsp_json_bool(json, "end_unseen", true);
    const struct nsp_value *result = nsp_cursor_result(cursor);
    if (result)
        write_value(json, "result", result);
}

/* `names` keeps them, by function. */
static const char *quoted_name(struct nsp_view *view, char **names, uint32_t function)
{
    if (!names[function])
        names[function] = nsp_json_quote(nsp_trace_name(view->trace, function));
    return names[function];
}

static void write_event(struct nsp_view *view, char **names, struct nsp_cursor *cursor,
                        const struct nsp_trace_event *event, struct nsp_json *json)
{
    const struct nsp_thread_row *thread = &view->trace->whole->threads.items[event->thread];
    const struct nsp_span *span = event->span;
    nsp_json_begin_object(json, NULL);
    nsp_json_literal(json, "kind", kinds[event->kind]);
    nsp_json_integer(json, "time_ns", event->time_ns);
    nsp_json_integer(json, "pid", thread->pid);
    nsp_json_integer(json, "tid", thread->tid);
    nsp_json_integer(json, "depth", event->depth);
    if (span) {
        nsp_json_literal(json, "name", quoted_name(view, names, span->function));
        if (span->flags & NSP_SPAN_BEGAN_EARLIER)
            nsp_json_integer(json, "earlier_ns", span->earlier_ns);
        write_arguments(cursor, json);
        if (event->kind == NSP_LEAVE)
            write_end(view, cursor, span, json);
    } else if (event->kind == NSP_MIGRATED) {
        nsp_json_integer(json, "cpu", event->cpu);
    } else {
        nsp_json_integer(json, "duration_ns", event->length_ns);
    }
    nsp_json_end_object(json);
}

void nsp_replay_write_json(struct nsp_view *view, struct nsp_cursor *cursor, struct nsp_json *json)
{
    size_t functions = view->summary->catalog->functions.count;
    char **names = (char **)nsp_alloc(functions, sizeof *names);
    for (const struct nsp_trace_event *event;
         !ferror_unlocked(json->output.stream) && (event = nsp_cursor_next(cursor));)
        write_event(view, names, cursor, event, json);
    for (size_t i = 0; i < functions; i++)
        free(names[i]);
    free((void *)names);
}
