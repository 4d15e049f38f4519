/* library JOB ARGUMENT...: one use of libnanospan, to be timed. Together, the jobs call every
 * function that it has. */
#include <nanospan/instrument.h>
#include <nanospan/record.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

enum {
    SEEKS = 100,
    GLIMPSE_NS = 10000000,
};

static void check(const struct nsp_error *err)
{
    if (err)
        die(nsp_error_message(err));
}

static struct nsp_trace *open_trace(const char *path)
{
    struct nsp_trace *trace = NULL;
    check(nsp_trace_open(path, &trace));
    return trace;
}

/* Jobs on a trace. Each returns how many things it read. */

static uint64_t read_catalog(struct nsp_trace *trace)
{
    size_t threads = 0, functions = 0, notices = 0;
    while (nsp_trace_thread(trace, threads))
        threads++;
    while (nsp_trace_function(trace, functions))
        functions++;
    while (nsp_trace_notice(trace, notices))
        notices++;
    return threads + functions + notices;
}

static struct nsp_cursor *open_cursor(struct nsp_trace *trace, struct nsp_filter *filter,
                                      enum nsp_order order)
{
    struct nsp_cursor *cursor = NULL;
    check(nsp_cursor_open(trace, filter, order, &cursor));
    return cursor;
}

static uint64_t close_cursor(struct nsp_cursor *cursor, uint64_t count)
{
    check(nsp_cursor_error(cursor));
    nsp_cursor_close(cursor);
    return count;
}

static uint64_t read_events(struct nsp_trace *trace)
{
    struct nsp_cursor *cursor = open_cursor(trace, NULL, NSP_BY_TIME);
    uint64_t count = 0;
    while (nsp_cursor_next(cursor))
        count++;
    return close_cursor(cursor, count);
}

static uint64_t read_slow_spans(struct nsp_trace *trace)
{
    struct nsp_filter *filter = nsp_filter_create();
    check(nsp_filter_add(filter, "min-time", "1us"));
    struct nsp_cursor *cursor = open_cursor(trace, filter, NSP_BY_THREAD);
    nsp_filter_destroy(filter);
    uint64_t count = 0;
    while (nsp_cursor_next_span(cursor))
        count++;
    return close_cursor(cursor, count);
}

static uint64_t read_values(struct nsp_trace *trace)
{
    struct nsp_cursor *cursor = open_cursor(trace, NULL, NSP_BY_THREAD);
    uint64_t count = 0;
    while (nsp_cursor_next_span(cursor)) {
        size_t arguments = 0;
        nsp_cursor_arguments(cursor, &arguments);
        count += arguments + (nsp_cursor_result(cursor) != NULL);
    }
    return close_cursor(cursor, count);
}

static uint64_t seek_events(struct nsp_trace *trace)
{
    struct nsp_cursor *cursor = open_cursor(trace, NULL, NSP_BY_TIME);
    uint64_t count = 0, state = 0;
    for (int i = 0; i < SEEKS; i++) {
        nsp_cursor_seek(cursor, nsp_trace_end_ns(trace) / SEEKS * (next_random(&state) % SEEKS));
        count += nsp_cursor_next(cursor) != NULL;
    }
    return close_cursor(cursor, count);
}

static uint64_t read_frames(struct nsp_trace *trace)
{
    struct nsp_sample_cursor *cursor = NULL;
    check(nsp_sample_cursor_open(trace, NULL, NSP_BY_TIME, &cursor));
    uint64_t count = 0;
    while (nsp_sample_cursor_next(cursor))
        for (size_t i = 0; nsp_sample_cursor_frame(cursor, i); i++)
            count++;
    nsp_sample_cursor_close(cursor);
    return count;
}

static struct nsp_item_cursor *open_items(struct nsp_trace *trace)
{
    struct nsp_item_cursor *cursor = NULL;
    check(nsp_item_cursor_open(trace, 0, &cursor));
    return cursor;
}

static uint64_t describe_items(struct nsp_trace *trace)
{
    struct nsp_item_cursor *cursor = open_items(trace);
    uint64_t count = 0;
    while (nsp_item_cursor_step(cursor, 1))
        count += nsp_item_cursor_instruction(cursor) != NULL;
    nsp_item_cursor_close(cursor);
    return count;
}

static uint64_t read_items_backwards(struct nsp_trace *trace)
{
    struct nsp_item_cursor *cursor = open_items(trace);
    uint64_t count = 0;
    nsp_item_cursor_seek(cursor, nsp_item_cursor_count(cursor));
    while (nsp_item_cursor_step(cursor, -1))
        count++;
    nsp_item_cursor_close(cursor);
    return count;
}

static uint64_t seek_items(struct nsp_trace *trace)
{
    struct nsp_item_cursor *cursor = open_items(trace);
    uint64_t count = 0, state = 0, items = nsp_item_cursor_count(cursor);
    for (int i = 0; i < SEEKS; i++)
        count += nsp_item_cursor_seek(cursor, next_random(&state) % items) != NULL;
    nsp_item_cursor_close(cursor);
    return count;
}

/* Jobs on a program. `words` are the arguments after the job's name. */

static pid_t read_pid(char **words)
{
    return (pid_t)count_argument(1, words, 0, 0);
}

static uint64_t list_functions(struct nsp_options *options, char **words)
{
    struct nsp_program *program = NULL;
    check(nsp_program_open_process(read_pid(words), options, &program));
    size_t count = 0;
    while (nsp_program_function(program, count))
        count++;
    nsp_program_close(program);
    return count;
}

static uint64_t list_calls(struct nsp_options *options, char **words)
{
    struct nsp_program *program = NULL;
    check(nsp_program_open(words[0], options, &program));
    uint64_t count = 0;
    for (size_t function = 0; nsp_program_function(program, function); function++)
        for (size_t call = 0; nsp_program_call(program, function, call); call++)
            count++;
    nsp_program_close(program);
    return count;
}

static uint64_t launch_process(struct nsp_options *options, char **words)
{
    struct nsp_process *process = NULL;
    int status = 0;
    nsp_error_destroy(nsp_options_set(options, "no-such-option", NULL));
    check(nsp_options_trace(options, "*"));
    check(nsp_options_replace(options, "setlocale", NULL, NULL));
    check(nsp_process_launch(words, options, &process));
    check(nsp_process_wait(process, &status));
    nsp_process_close(process);
    return !status;
}

static uint64_t attach_process(struct nsp_options *options, char **words)
{
    struct nsp_process *process = NULL;
    check(nsp_process_attach(read_pid(words), options, &process));
    check(nsp_process_detach(process));
    size_t notes = 0;
    while (nsp_process_note(process, notes))
        notes++;
    bool is_same = nsp_process_id(process) == read_pid(words);
    nsp_process_close(process);
    return is_same;
}

static void count_note(void *count, const char *text, bool is_routine)
{
    (void)text, (void)is_routine;
    ++*(uint64_t *)count;
}

static uint64_t record_command(struct nsp_options *options, char **words)
{
    uint64_t notes = 0;
    int status = 0;
    nsp_options_listen(options, count_note, &notes);
    check(nsp_recorder_launch(words, options, &status));
    return status ? 0 : notes;
}

static bool take_one_glimpse(void *traced, struct nsp_glimpse *glimpse)
{
    *(uint64_t *)traced = glimpse->functions_traced;
    return false;
}

static uint64_t watch_process(struct nsp_options *options, char **words)
{
    uint64_t traced = 0;
    check(nsp_options_watch(options, GLIMPSE_NS, take_one_glimpse, &traced));
    check(nsp_recorder_attach(read_pid(words), options));
    return traced;
}

CALLED void unit(void)
{
    __asm__ volatile("");
}

static uint64_t save_clips(char **argv, long count)
{
    check(nsp_record_relaunch(argv, NULL));
    for (long i = 0; i < count; i++) {
        struct nsp_clip *clip = NULL;
        check(nsp_record_start("clip.data", &clip));
        for (int call = 0; call < 1000; call++)
            unit();
        check(nsp_record_stop(clip));
    }
    return (uint64_t)count;
}

static const struct job {
    const char *name;
    uint64_t (*read)(struct nsp_trace *trace);
    uint64_t (*instrument)(struct nsp_options *options, char **words);
} jobs[] = {
    {"catalog", .read = read_catalog},        {"events", .read = read_events},
    {"slow-spans", .read = read_slow_spans},  {"values", .read = read_values},
    {"seek-events", .read = seek_events},     {"frames", .read = read_frames},
    {"items", .read = describe_items},        {"items-backwards", .read = read_items_backwards},
    {"seek-items", .read = seek_items},       {"functions", .instrument = list_functions},
    {"call-sites", .instrument = list_calls}, {"launch", .instrument = launch_process},
    {"attach", .instrument = attach_process}, {"record", .instrument = record_command},
    {"watch", .instrument = watch_process},
};

static uint64_t run(const struct job *job, char **words)
{
    struct nsp_trace *trace = job->read ? open_trace(words[0] ? words[0] : "nanospan.data") : NULL;
    struct nsp_options *options = job->read ? NULL : nsp_options_create();
    uint64_t count = job->read ? job->read(trace) : job->instrument(options, words);
    nsp_options_destroy(options);
    nsp_trace_close(trace);
    while (wait(NULL) > 0)
        continue;
    return count;
}

/* Fails if the job read or did nothing. */
int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "clips"))
        return !save_clips(argv, count_argument(argc, argv, 2, 1));
    /* A recorder is started as an orphan. Adopting it adds its time to ours. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (size_t i = 0; argc > 1 && i < sizeof jobs / sizeof *jobs; i++)
        if (!strcmp(argv[1], jobs[i].name))
            return !run(&jobs[i], argv + 2);
    die("no such job");
}
