/* Paraver's trace: a .prv file of records in the order of time, a .pcf that names their values, and
 * a .row that names the threads. States and event types are Extrae's, which Paraver's own views
 * expect. */
#include <time.h>

#include "export/export.h"
#include "export/extrae_types.h"
#include "export/labels.h"
#include "query/cursor.h"
#include "query/parallel/span_kinds.h"
#include "text/text.h"

enum state {
    IDLE,
    RUNNING,
    RECEIVING = 3,
    SENDING,
    SYNCHRONISING,
    TESTING,
    FORKING,
    WAITING,
    STARTING_SEND = 10,
    STARTING_RECEIVE,
    IN_GROUP = 13,
    OTHER = 15,
    EXCHANGING,
    COPYING,
    STATES
};

static const char *const state_names[STATES] = {[IDLE] = "Idle",
                                                [RUNNING] = "Running",
                                                [RECEIVING] = "Waiting a message",
                                                [SENDING] = "Blocking Send",
                                                [SYNCHRONISING] = "Synchronization",
                                                [TESTING] = "Test/Probe",
                                                [FORKING] = "Scheduling and Fork/Join",
                                                [WAITING] = "Wait/WaitAll",
                                                [STARTING_SEND] = "Immediate Send",
                                                [STARTING_RECEIVE] = "Immediate Receive",
                                                [IN_GROUP] = "Group Communication",
                                                [OTHER] = "Others",
                                                [EXCHANGING] = "Send Receive",
                                                [COPYING] = "Memory transfer"};

/* An event's value is its function plus 1, or 0 where the call ends. */
enum type {
    POINT_TO_POINT,
    COLLECTIVE,
    OTHER_MPI,
    FUNCTION,
    OTHER_RUNTIME,
    PROBE,
    TYPES
};

static const struct {
    uint32_t number;
    const char *name;
} types[TYPES] = {
    {50000001, "MPI Point-to-point"}, {50000002, "MPI Collective Comm"}, {50000003, "MPI Other"},
    {60000019, "User function"},      {95000001, "OpenMP or CUDA"},      {95000002, "Probe"},
};

struct meaning {
    uint8_t type, state;
    bool is_span, is_hidden;
    bool is_extraes; /* Its data are the event's type and value. */
};

/* A state or a message. */
struct record {
    uint64_t start_ns, end_ns;
    const struct nsp_operation *send; /* NULL for a state. */
    uint32_t thread, state;
};

struct paraver {
    struct nsp_trace *trace;
    const struct nsp_activity *activity;
    struct meaning *meanings; /* By function. */
    /* Those in the focus, by task. A task is a process, and they are in the order of their ranks.
     */
    struct NSP_VECTOR(const struct nsp_thread_row *) threads;
    struct nsp_snippets places; /* By thread number: `CPU:application:task:thread:`. */
    struct NSP_VECTOR(struct record) records;
};

static enum state state_of(const struct nsp_trace_function *function,
                           const struct nsp_span_kind *kind, bool is_mpi)
{
    bool is_immediate = nsp_starts_with(function->symbol, "MPI_I");
    if (function->role == NSP_WORKS)
        return RUNNING;
    if (kind->part == NSP_POLLS)
        return TESTING;
    if (kind->action == NSP_SENDS)
        return is_immediate                       ? STARTING_SEND
               : strstr(function->symbol, "recv") ? EXCHANGING
                                                  : SENDING;
    if (kind->action == NSP_POSTS)
        return is_immediate ? STARTING_RECEIVE : RECEIVING;
    if (function->role == NSP_WAITS)
        return nsp_starts_with(function->symbol, "MPI_Wait") ? WAITING : SYNCHRONISING;
    if (function->role == NSP_TRANSFERS)
        return kind->action == NSP_JOINS ? IN_GROUP : is_mpi ? OTHER : COPYING;
    return kind->part == NSP_FORKS_TEAM ? FORKING : OTHER;
}

static struct meaning meaning_of(const struct nsp_trace_function *function,
                                 const struct nsp_span_kind *kind)
{
    if (!kind->is_span)
        return (struct meaning){.type = nsp_is_probe(function) ? PROBE : FUNCTION,
                                .is_hidden = kind->action,
                                .is_extraes = nsp_is_probe(function) &&
                                              !strcmp(function->symbol, NSP_EXTRAE_EVENT) &&
                                              function->signature.parameters.count == 2};
    bool is_mpi = nsp_starts_with(function->symbol, "MPI_");
    enum state state = state_of(function, kind, is_mpi);
    enum type type = !is_mpi                                                      ? OTHER_RUNTIME
                     : kind->action == NSP_JOINS && function->role != NSP_MANAGES ? COLLECTIVE
                     : state == OTHER || state == SYNCHRONISING                   ? OTHER_MPI
                                                                                  : POINT_TO_POINT;
    return (struct meaning){type, state, .is_span = true};
}

static int by_task(const void *left, const void *right)
{
    const struct nsp_thread_row *a = *(const struct nsp_thread_row *const *)left,
                                *b = *(const struct nsp_thread_row *const *)right;
    if (a->has_rank != b->has_rank || a->rank != b->rank)
        return a->has_rank != b->has_rank ? b->has_rank - a->has_rank
                                          : NSP_COMPARE(a->rank, b->rank);
    return a->pid != b->pid ? NSP_COMPARE(a->pid, b->pid) : NSP_COMPARE(a->number, b->number);
}

static bool starts_task(const struct paraver *paraver, size_t index)
{
    return !index || paraver->threads.items[index - 1]->pid != paraver->threads.items[index]->pid;
}

static struct paraver prepare(struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    struct paraver paraver = {
        .trace = trace, .meanings = nsp_alloc(catalog->functions.count, sizeof(struct meaning))};
    NSP_AUTO_FREE struct nsp_span_kind *kinds = nsp_span_kinds(catalog);
    for (size_t i = 0; i < catalog->functions.count; i++)
        paraver.meanings[i] = meaning_of(&catalog->functions.items[i], &kinds[i]);
    NSP_EACH (number, &trace->focus.threads)
        NSP_PUSH(&paraver.threads, &trace->whole->threads.items[*number]);
    NSP_SORT(&paraver.threads, by_task);
    while (paraver.places.count < catalog->threads.count)
        NSP_PUSH(&paraver.places, {0});
    for (size_t i = 0, task = 0, thread = 0; i < paraver.threads.count; i++) {
        task += starts_task(&paraver, i);
        thread = starts_task(&paraver, i) ? 1 : thread + 1;
        nsp_snippet_set(&paraver.places.items[paraver.threads.items[i]->number],
                        nsp_format("%zu:1:%zu:%zu:", i + 1, task, thread));
    }
    return paraver;
}

static void release(struct paraver *paraver)
{
    free(paraver->meanings);
    NSP_RELEASE(&paraver->threads);
    nsp_snippets_release(&paraver->places);
    NSP_RELEASE(&paraver->records);
}

/* The latest record is the thread's state until now. */
static void change_state(struct paraver *paraver, const struct nsp_trace_event *event,
                         uint32_t state)
{
    struct record *last = paraver->records.count ? &NSP_LAST(&paraver->records) : NULL;
    if (last && last->thread == event->thread) {
        last->end_ns = event->time_ns;
        if (last->state == state)
            return;
        paraver->records.count -= last->start_ns == last->end_ns;
    }
    NSP_PUSH(&paraver->records, {event->time_ns, event->time_ns, NULL, event->thread, state});
}

/* A state's record comes at its start and tells its end, so they take a pass of their own. */
static struct nsp_error *find_states(struct paraver *paraver)
{
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    NSP_TRY(nsp_cursor_open(paraver->trace, NULL, NSP_BY_THREAD, &cursor));
    NSP_AUTO_VECTOR struct NSP_VECTOR(uint32_t) states = {0};
    for (const struct nsp_trace_event *event; (event = nsp_cursor_next(cursor));) {
        const struct meaning *meaning =
            event->span ? &paraver->meanings[event->span->function] : NULL;
        if (meaning && meaning->is_span && event->kind == NSP_ENTER)
            NSP_PUSH(&states, meaning->state);
        else if (meaning && meaning->is_span && event->kind == NSP_LEAVE && states.count)
            states.count--;
        bool is_idle =
            paraver->activity->threads[event->thread].is_pooled ||
            paraver->trace->whole->threads.items[event->thread].tid >= NSP_FIRST_DEVICE_TID;
        change_state(paraver, event, states.count ? NSP_LAST(&states) : is_idle ? IDLE : RUNNING);
    }
    return NULL;
}

static uint64_t ns_of(const struct paraver *paraver, uint64_t step)
{
    return nsp_ns_of_steps(step, paraver->trace->whole->step_ns);
}

static void find_messages(struct paraver *paraver)
{
    const struct nsp_activity *activity = paraver->activity;
    NSP_AUTO_FREE bool *is_chosen = nsp_focus_thread_set(paraver->trace, &paraver->trace->focus);
    NSP_EACH (send, &activity->operations)
        if (nsp_message_is_in_focus(activity, is_chosen, send))
            NSP_PUSH(&paraver->records, {.start_ns = ns_of(paraver, send->start),
                                         .send = send,
                                         .thread = activity->calls.items[send->start_call].thread});
}

static int by_start(const void *left, const void *right)
{
    const struct record *a = left, *b = right;
    return a->start_ns != b->start_ns ? NSP_COMPARE(a->start_ns, b->start_ns)
                                      : NSP_COMPARE(a->thread, b->thread);
}

static void write_fields(const struct paraver *paraver, struct nsp_output *output, const char *kind,
                         uint32_t thread, const uint64_t *fields, size_t count)
{
    nsp_output_text(output, kind);
    nsp_output_snippet(output, &paraver->places.items[thread]);
    for (size_t i = 0; i < count; i++) {
        nsp_output_bytes(output, ":", i > 0);
        nsp_output_integer(output, fields[i]);
    }
}

/* A message's logical times are when its calls began, and its physical ones when it left and came.
 */
static void write_record(const struct paraver *paraver, struct nsp_output *output,
                         const struct record *record)
{
    if (record->send) {
        const struct nsp_operation *receive = nsp_receive_of(paraver->activity, record->send);
        const struct nsp_runtime_call *call = &paraver->activity->calls.items[receive->end_call];
        write_fields(paraver, output, "3:", record->thread,
                     (uint64_t[]){record->start_ns, record->start_ns}, 2);
        write_fields(paraver, output, ":", call->thread,
                     (uint64_t[]){ns_of(paraver, call->start), ns_of(paraver, receive->end),
                                  record->send->bytes, (uint32_t)record->send->tag},
                     4);
    } else if (record->end_ns > record->start_ns) {
        write_fields(paraver, output, "1:", record->thread,
                     (uint64_t[]){record->start_ns, record->end_ns, record->state}, 3);
    } else {
        return;
    }
    nsp_output_text(output, "\n");
}

static void write_event(const struct paraver *paraver, struct nsp_output *output,
                        const struct nsp_trace_event *event, const struct nsp_cursor *cursor)
{
    const struct meaning *meaning = event->span ? &paraver->meanings[event->span->function] : NULL;
    if (!meaning || meaning->is_hidden)
        return;
    uint64_t fields[] = {event->time_ns, types[meaning->type].number,
                         event->kind == NSP_LEAVE ? 0 : event->span->function + UINT64_C(1)};
    size_t count = 0;
    const uint64_t *words = meaning->is_extraes ? nsp_cursor_words(cursor, &count) : NULL;
    if (count == 2) {
        fields[1] = (uint32_t)words[0];
        fields[2] = words[1];
    }
    for (int edges = event->kind == NSP_COUNT ? 2 : 1; edges--; fields[2] = 0) {
        write_fields(paraver, output, "2:", event->thread, fields, NSP_LENGTH(fields));
        nsp_output_text(output, "\n");
    }
}

static void write_header(const struct paraver *paraver, FILE *stream)
{
    time_t seconds = paraver->trace->whole->catalog->start_unix_ns / 1000000000;
    struct tm parts = {0};
    localtime_r(&seconds, &parts);
    size_t tasks = 0;
    for (size_t i = 0; i < paraver->threads.count; i++)
        tasks += starts_task(paraver, i);
    fprintf(stream, "#Paraver (%02d/%02d/%d at %02d:%02d):%lu_ns:1(%zu):1:%zu(", parts.tm_mday,
            parts.tm_mon + 1, parts.tm_year + 1900, parts.tm_hour, parts.tm_min,
            nsp_trace_end_ns(paraver->trace), paraver->threads.count, tasks);
    for (size_t i = 1, first = 0; i <= paraver->threads.count; i++) {
        if (i < paraver->threads.count && !starts_task(paraver, i))
            continue;
        fprintf(stream, "%s%zu:1", first ? "," : "", i - first);
        first = i;
    }
    fputs("),0\n", stream);
}

static struct nsp_error *write_records(const struct nsp_export *export)
{
    NSP_CLEANUP(release) struct paraver paraver = prepare(export->trace);
    if (!paraver.threads.count)
        return nsp_error_create("%s has no thread, and Paraver needs one", export->trace->path);
    paraver.activity = nsp_trace_activity(export->trace);
    NSP_TRY(find_states(&paraver));
    find_messages(&paraver);
    NSP_SORT(&paraver.records, by_start);
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    NSP_TRY(nsp_cursor_open(export->trace, NULL, NSP_BY_TIME, &cursor));
    write_header(&paraver, export->stream);
    struct nsp_output output = {.stream = export->stream};
    size_t next = 0;
    for (bool goes_on = true; goes_on && !ferror_unlocked(export->stream);) {
        const struct nsp_trace_event *event = nsp_cursor_next(cursor);
        for (; next < paraver.records.count &&
               (!event || paraver.records.items[next].start_ns <= event->time_ns);
             next++)
            write_record(&paraver, &output, &paraver.records.items[next]);
        if ((goes_on = event))
            write_event(&paraver, &output, event, cursor);
    }
    nsp_output_flush(&output);
    return NULL;
}

static void write_values(const struct nsp_export *export)
{
    NSP_CLEANUP(release) struct paraver paraver = prepare(export->trace);
    FILE *stream = export->stream;
    fputs("DEFAULT_OPTIONS\n\nLEVEL THREAD\nUNITS NANOSEC\n\n\nDEFAULT_SEMANTIC\n\n"
          "THREAD_FUNC State As Is\n\n\nSTATES\n",
          stream);
    for (int state = 0; state < STATES; state++)
        if (state_names[state])
            fprintf(stream, "%d    %s\n", state, state_names[state]);
    for (int type = 0; type < TYPES; type++) {
        fprintf(stream, "\n\nEVENT_TYPE\n0    %u    %s\nVALUES\n0    End\n", types[type].number,
                types[type].name);
        for (uint32_t i = 0; i < export->trace->whole->catalog->functions.count; i++) {
            if (paraver.meanings[i].type != type || paraver.meanings[i].is_hidden ||
                paraver.meanings[i].is_extraes)
                continue;
            NSP_AUTO_FREE char *name = nsp_label_name(export->trace, nsp_label_of_function(i));
            fprintf(stream, "%u    %s\n", i + 1, name);
        }
    }
    nsp_extrae_types_write(&export->trace->whole->catalog->notes, stream);
}

static void write_rows(const struct nsp_export *export)
{
    NSP_CLEANUP(release) struct paraver paraver = prepare(export->trace);
    fprintf(export->stream, "LEVEL THREAD SIZE %zu\n", paraver.threads.count);
    NSP_EACH (thread, &paraver.threads) {
        NSP_AUTO_FREE char *name = nsp_text_harmless((*thread)->name, true);
        fprintf(export->stream, "%s (tid %u)\n", name, (*thread)->tid);
    }
}

const struct nsp_export_format nsp_export_paraver = {
    .name = "paraver",
    .extensions = {".prv"},
    .needs = NSP_NEED_TIMELINE,
    .needs_calls = true,
    .write = write_records,
    .companions = {{".pcf", write_values}, {".row", write_rows}}};
