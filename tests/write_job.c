/* Writes the folder of a made-up MPI job, for tests and benchmarks. Each line of standard input is
 * one of these, with times in nanoseconds since the rank's start, by its own clock:
 *
 *     rank RANK SIZE HOST STEP_NS START_NS   A new file. Its host's clock reads START_NS.
 *     thread TID TIME
 *     enter TIME NAME WORD...
 *     leave TIME
 *     probe TIME NAME WORD...
 *     calls TIME COUNT FUNCTIONS             Short calls, of so many functions, until TIME. */
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#include "analysis/recording/recording.h"
#include "base/map.h"
#include "trace/parallel.h"
#include "trace/records.h"

enum {
    PID = 100,
    MOST_WORDS = 8,
};

static const struct {
    const char *name;
    enum nsp_role role;
    const char *words;
} kinds[] = {
    {"MPI_Send", NSP_TRANSFERS, NSP_SENDS_WORDS},
    {"MPI_Isend", NSP_TRANSFERS, NSP_SENDS_WORDS},
    {"MPI_Recv", NSP_TRANSFERS, NSP_POSTS_WORDS},
    {"MPI_Irecv", NSP_TRANSFERS, NSP_POSTS_WORDS},
    {"MPI_Allreduce", NSP_TRANSFERS, NSP_JOINS_WORDS},
    {"MPI_Waitall", NSP_WAITS, ""},
    {"MPI_Test", NSP_WAITS, ""},
    {"mpi:receive", NSP_IS_PROBE, NSP_RECEIVES_WORDS},
    {"mpi:complete", NSP_IS_PROBE, NSP_COMPLETES_WORDS},
    {"mpi:cancel", NSP_IS_PROBE, NSP_CANCELS_WORDS},
};

struct writer {
    const char *folder;
    struct nsp_recording *recording;
    struct nsp_track *track;
    struct nsp_map functions;
    struct NSP_VECTOR(uint32_t) leaves;
    double step_ns;
    uint64_t step, seed;
};

static void check(struct nsp_error *err)
{
    if (!err)
        return;
    fprintf(stderr, "%s\n", err->message);
    exit(1);
}

static void describe(struct writer *writer, uint32_t function, enum nsp_role role,
                     const char *words)
{
    NSP_CLEANUP(nsp_signature_deinit) struct nsp_signature signature = {0};
    for (; *words; words += strspn(words, ", ")) {
        int length = (int)strcspn(words, ",");
        NSP_PUSH(&signature.parameters,
                 {.name = nsp_format("%.*s", length, words), .type = NSP_TYPE_SIGNED, .size = 8});
        words += length;
    }
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    nsp_put_signature(&records, function, &signature);
    nsp_recording_add_record(writer->recording, &records);
    nsp_recording_give_role(writer->recording, function, role, NULL);
}

static uint32_t function_named(struct writer *writer, const char *name)
{
    uint64_t key = nsp_map_key_of(name), known = nsp_map_get(&writer->functions, key);
    if (known)
        return (uint32_t)known - 1;
    uint32_t function = nsp_recording_add_function(writer->recording, 0, name, (uint32_t)key,
                                                   nsp_starts_with(name, "mpi:"));
    nsp_map_put(&writer->functions, key, function + 1);
    for (size_t i = 0; i < NSP_LENGTH(kinds); i++)
        if (!strcmp(name, kinds[i].name))
            describe(writer, function, kinds[i].role, kinds[i].words);
    return function;
}

static char *next_word(void)
{
    return strtok(NULL, " \n");
}

static double next_number(void)
{
    const char *word = next_word();
    return word ? strtod(word, NULL) : 0;
}

/* Reads a time, and moves there. */
static uint64_t next_gap(struct writer *writer)
{
    uint64_t before = writer->step;
    writer->step = (uint64_t)fmax(round(next_number() / writer->step_ns), (double)before);
    return writer->step - before;
}

static void end_thread(struct writer *writer)
{
    if (writer->track)
        nsp_track_end(writer->track, NULL);
    writer->track = NULL;
}

static void end_rank(struct writer *writer)
{
    end_thread(writer);
    if (writer->recording)
        check(nsp_recording_finish(writer->recording, 0, &(struct nsp_recording_totals){0}));
    nsp_map_deinit(&writer->functions);
    NSP_RELEASE(&writer->leaves);
}

static void begin_rank(struct writer *writer)
{
    uint32_t rank = (uint32_t)next_number(), size = (uint32_t)next_number();
    char *host = next_word();
    writer->step_ns = next_number();
    NSP_AUTO_FREE char *path = nsp_format("%s/rank-%u", writer->folder, rank);
    check(nsp_recording_create(
        &(struct nsp_recording_options){.path = path,
                                        .command = (char *[]){"./solver", NULL},
                                        .clock = {writer->step_ns, true},
                                        .overhead = {8, 1, 1, 1, 8, 1}},
        &writer->recording));
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    nsp_put_host(&records, &(struct nsp_trace_host){.name = host, .clock = host, .job = "made up"});
    nsp_put_rank(&records, (struct nsp_trace_rank){PID, rank, size});
    nsp_put_communicator(&records,
                         &(struct nsp_trace_communicator){.pid = PID, .rank = rank, .size = size});
    nsp_recording_add_record(writer->recording, &records);
    nsp_recording_anchor(writer->recording, 0, (uint64_t)next_number());
    nsp_recording_add_module(writer->recording, "/bin/solver", "ab12", 0);
}

static void add_event(struct writer *writer, enum nsp_event_kind kind, enum nsp_event_kind of_words)
{
    struct nsp_event events[MOST_WORDS] = {{next_gap(writer), 0, kind}};
    size_t count = 1;
    if (kind != NSP_EVENT_LEAVE)
        events[0].function = function_named(writer, next_word());
    for (const char *word; count < MOST_WORDS && (word = next_word());)
        events[count++] = (struct nsp_event){(uint64_t)strtoll(word, NULL, 10), 0, of_words};
    nsp_track_append(writer->track, events, count);
}

static void add_calls(struct writer *writer)
{
    uint64_t steps = next_gap(writer), count = (uint64_t)next_number();
    for (size_t functions = (size_t)next_number(); writer->leaves.count < functions;) {
        NSP_AUTO_FREE char *name = nsp_format("_ZN6solver10kernel%04zuEPdi", writer->leaves.count);
        NSP_PUSH(&writer->leaves, function_named(writer, name));
    }
    NSP_AUTO_VECTOR struct nsp_events events = {0};
    for (uint64_t mean = steps / NSP_MAX(2 * count, 1); count-- && writer->leaves.count;) {
        writer->seed = nsp_map_key_with(writer->seed, count + 1);
        uint64_t inside = mean + (writer->seed >> 32) % (mean + 1);
        NSP_PUSH(&events,
                 {2 * mean - inside, writer->leaves.items[writer->seed % writer->leaves.count],
                  NSP_EVENT_ENTER});
        NSP_PUSH(&events, {inside, 0, NSP_EVENT_LEAVE});
        steps -= 2 * mean;
    }
    NSP_PUSH(&events, {steps, 0, NSP_EVENT_ELAPSE});
    nsp_track_append(writer->track, events.items, events.count);
}

static void take_line(struct writer *writer, char *line)
{
    const char *verb = strtok(line, " \n");
    if (verb && !strcmp(verb, "rank")) {
        end_rank(writer);
        begin_rank(writer);
    } else if (verb && writer->recording && !strcmp(verb, "thread")) {
        end_thread(writer);
        uint32_t tid = (uint32_t)next_number();
        writer->step = 0;
        writer->track = nsp_track_begin(writer->recording, PID, tid, "solver", next_gap(writer));
    } else if (!verb || !writer->track) {
        check(nsp_error_create("a line is out of place"));
    } else if (!strcmp(verb, "calls")) {
        add_calls(writer);
    } else if (!strcmp(verb, "probe")) {
        add_event(writer, NSP_EVENT_PROBE, NSP_EVENT_DATUM);
    } else {
        add_event(writer, strcmp(verb, "enter") != 0 ? NSP_EVENT_LEAVE : NSP_EVENT_ENTER,
                  NSP_EVENT_ARGUMENT);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2 || mkdir(argv[1], S_IRWXU))
        check(nsp_error_create("usage: write_job NEW-FOLDER < LINES"));
    struct writer writer = {.folder = argv[1]};
    for (char line[BUFSIZ]; fgets(line, sizeof line, stdin);)
        take_line(&writer, line);
    end_rank(&writer);
}
