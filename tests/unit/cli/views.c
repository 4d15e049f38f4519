#include "views.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "scratch.h"
#include "text/text.h"
#include "trace/counts.h"
#include "trace/records.h"

enum {
    STEP_NS = 10,
    MS = 1000000,
};

/* What the borrowed results point into. */
static struct {
    char *out, *err, *line;
    json_t *json;
} held;

int enter_scratch(void **state)
{
    return scratch_enter(state) || setenv("LC_ALL", "C", 1);
}

static void release_held(void)
{
    free(held.out);
    free(held.err);
    free(held.line);
    json_decref(held.json);
}

int leave_full_scratch(void **state)
{
    release_held();
    return scratch_leave(state);
}

int leave_scratch(void **state)
{
    NSP_AUTO_FREE char *directory = *state;
    unlink(NSP_DEFAULT_TRACE);
    unlink(NSP_DEFAULT_TRACE ".old");
    release_held();
    return rmdir(directory); /* Fails if a view left a file behind. */
}

struct nsp_recording_options script_options(double hook_ns)
{
    static char *const command[] = {"./app", "two words", NULL};
    return (struct nsp_recording_options){
        .path = NSP_DEFAULT_TRACE,
        .command = command,
        .clock = {.step_ns = STEP_NS, .invariant = true},
        .overhead = {.timed_ns = hook_ns,
                     .timed_error_ns = hook_ns / 10,
                     .sparse_ns = hook_ns,
                     .sparse_error_ns = hook_ns / 10},
    };
}

struct script script_begin(struct nsp_recording_options options)
{
    struct script script = {0};
    assert_ok(nsp_recording_create(&options, &script.recording));
    nsp_recording_anchor(script.recording, 0, 0);
    script.module = nsp_recording_add_module(script.recording, "/opt/app", "abcd", 4);
    script.track = nsp_track_begin(script.recording, 100, 101, "app", 0);
    return script;
}

uint32_t script_function(struct script *script, const char *symbol)
{
    return nsp_recording_add_function(script->recording, script->module, symbol, 0x1000, false);
}

static void append(struct script *script, uint32_t kind, uint64_t ns, uint32_t function)
{
    struct nsp_event event = {.kind = kind, .value = ns / STEP_NS, .function = function};
    script->step += event.value;
    nsp_track_append(script->track, &event, 1);
}

void script_enter(struct script *script, uint64_t ns_before, uint32_t function)
{
    append(script, NSP_EVENT_ENTER, ns_before, function);
}

void script_leave(struct script *script, uint64_t ns_before)
{
    append(script, NSP_EVENT_LEAVE, ns_before, 0);
}

void script_call(struct script *script, uint32_t function, uint64_t ns)
{
    script_enter(script, 0, function);
    script_leave(script, ns);
}

void script_count(struct script *script, uint32_t leaf)
{
    append(script, NSP_EVENT_COUNT, 0, leaf);
}

void script_block(struct script *script, uint64_t ns)
{
    append(script, NSP_EVENT_BLOCKED, ns, 0);
}

void script_counter(struct script *script, struct nsp_trace_counter counter)
{
    NSP_AUTO_VECTOR struct nsp_bytes record = {0};
    nsp_put_counter(&record, &counter);
    nsp_recording_add_record(script->recording, &record);
}

void script_advance(struct script *script, uint32_t counter, uint64_t amount)
{
    struct nsp_event event = nsp_counter_advance(counter, amount);
    nsp_track_append(script->track, &event, 1);
}

uint32_t script_probe(struct script *script, const char *name, enum nsp_role role, const char *kind,
                      const char *datum)
{
    uint32_t probe =
        nsp_recording_add_function(script->recording, script->module, name, 0x3000, true);
    nsp_recording_give_role(script->recording, probe, role, kind);
    if (!datum)
        return probe;
    struct nsp_parameter parameter = {.name = (char *)datum, .type = NSP_TYPE_SIGNED, .size = 8};
    NSP_AUTO_VECTOR struct nsp_bytes record = {0};
    nsp_put_signature(&record, probe, &(struct nsp_signature){.parameters = {&parameter, 1, 1}});
    nsp_recording_add_record(script->recording, &record);
    return probe;
}

void script_hit(struct script *script, uint64_t ns_before, uint32_t probe)
{
    append(script, NSP_EVENT_PROBE, ns_before, probe);
}

void script_hit_with(struct script *script, uint64_t ns_before, uint32_t probe, int64_t datum)
{
    struct nsp_event events[] = {{ns_before / STEP_NS, probe, NSP_EVENT_PROBE},
                                 {(uint64_t)datum, 0, NSP_EVENT_DATUM}};
    script->step += events[0].value;
    nsp_track_append(script->track, events, NSP_LENGTH(events));
}

void script_preempt(struct script *script, uint64_t ns)
{
    append(script, NSP_EVENT_PREEMPTED, ns, 0);
}

void script_next_thread(struct script *script, uint32_t tid)
{
    nsp_track_end(script->track, "app");
    script->track = nsp_track_begin(script->recording, 100, tid, "app", 0);
}

void script_end(struct script *script, int status)
{
    nsp_track_end(script->track, "app");
    nsp_recording_anchor(script->recording, script->step, script->step * STEP_NS);
    struct nsp_recording_totals totals;
    assert_ok(nsp_recording_finish(script->recording, status, &totals));
}

struct script script_sample(double hook_ns)
{
    struct script script = script_begin(script_options(hook_ns));
    struct nsp_recording *recording = script.recording;
    uint32_t top = script_function(&script, "main"), work = script_function(&script, "work");
    uint32_t parse = script_function(&script, "_ZN3app5parseEi");
    uint32_t tiny = nsp_recording_add_function(recording, script.module, "tiny", 0x2000, true);
    nsp_recording_locate_function(recording, work, "/src/work.c", 42);
    nsp_recording_add_skipped(recording, script.module, "_ZN3app4onceEv", "too short");
    nsp_recording_add_skipped(recording, script.module, "stub", "too short");
    nsp_recording_add_skipped(recording, script.module, "table", "holds data");

    script_enter(&script, 0, top);
    for (int call = 0; call < 2; call++) {
        script_enter(&script, 0, work);
        for (int i = 0; i < 5; i++)
            script_count(&script, tiny);
        script_call(&script, parse, MS / 2);
        script_leave(&script, 3 * (uint64_t)MS);
    }
    script_call(&script, parse, 2 * (uint64_t)MS);
    script_leave(&script, MS);
    return script;
}

void write_sample(void)
{
    struct script script = script_sample(0);
    script_end(&script, 0);
}

struct capture {
    int fd, saved, file;
};

static struct capture begin_capture(int fd)
{
    struct capture capture = {fd, dup(fd), memfd_create("output", 0)};
    assert_true(capture.saved >= 0 && capture.file >= 0);
    fflush(NULL);
    dup2(capture.file, fd);
    return capture;
}

static const char *end_capture(struct capture capture, char **text)
{
    fflush(NULL);
    dup2(capture.saved, capture.fd);
    close(capture.saved);
    size_t size = (size_t)lseek(capture.file, 0, SEEK_END);
    free(*text);
    *text = nsp_alloc(size + 1, 1);
    assert_int_equal(pread(capture.file, *text, size, 0), size);
    close(capture.file);
    return *text;
}

struct outcome run_command(int (*command)(int, char **), char **argv)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    struct capture out = begin_capture(STDOUT_FILENO), err = begin_capture(STDERR_FILENO);
    struct outcome outcome = {.status = command(argc, argv)};
    outcome.err = end_capture(err, &held.err);
    outcome.out = end_capture(out, &held.out);
    return outcome;
}

json_t *parse_json(struct outcome outcome)
{
    assert_string_equal(outcome.err, "");
    assert_int_equal(outcome.status, 0);
    return parse_output(outcome);
}

json_t *parse_output(struct outcome outcome)
{
    json_error_t error;
    json_decref(held.json);
    held.json = json_loads(outcome.out, JSON_REJECT_DUPLICATES, &error);
    if (!held.json)
        fail_msg("line %d: %s", error.line, error.text);
    return held.json;
}

static json_t *find_row(json_t *root, const char *array, const char *key, const char *value)
{
    json_t *rows = json_object_get(root, array);
    assert_true(json_is_array(rows));
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (!strcmp(string_at(json_array_get(rows, i), key), value))
            return json_array_get(rows, i);
    return NULL;
}

json_t *row_named(json_t *root, const char *array, const char *name)
{
    json_t *row = find_row(root, array, "name", name);
    if (!row)
        fail_msg("no %s among the %s", name, array);
    return row;
}

json_int_t integer_at(json_t *object, const char *key)
{
    if (!json_is_integer(json_object_get(object, key)))
        fail_msg("%s is not an integer", key);
    return json_integer_value(json_object_get(object, key));
}

const char *string_at(json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (!text)
        fail_msg("%s is not a string", key);
    return text ? text : "";
}

void assert_null_at(json_t *object, const char *key)
{
    if (!json_is_null(json_object_get(object, key)))
        fail_msg("%s is not null", key);
}

const char *notice_of(json_t *root, const char *kind)
{
    json_t *notice = find_row(root, "notices", "kind", kind);
    return notice ? string_at(notice, "message") : NULL;
}

void assert_says(const char *text, const char *words)
{
    if (!text || !strstr(text, words))
        fail_msg("wanted \"%s\" in:\n%s", words, text ? text : "nothing");
}

void assert_lacks(const char *text, const char *words)
{
    if (strstr(text, words))
        fail_msg("did not want \"%s\" in:\n%s", words, text);
}

const char *line_with(const char *text, const char *words)
{
    assert_says(text, words);
    const char *at = strstr(text, words);
    while (at > text && at[-1] != '\n')
        at--;
    free(held.line);
    char *end = held.line = nsp_alloc(strcspn(at, "\n") + 1, 1);
    for (; *at && *at != '\n'; at++)
        if (*at != ' ' || (end > held.line && end[-1] != ' '))
            *end++ = *at;
    return held.line;
}

size_t widest_line(const char *text)
{
    NSP_AUTO_FREE char *copy = nsp_strdup(text);
    size_t widest = 0;
    for (char *rest = copy; rest;) {
        size_t width = nsp_text_width(strsep(&rest, "\n"));
        widest = NSP_MAX(widest, width);
    }
    return widest;
}
