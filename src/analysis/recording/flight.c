#include "analysis/recording/flight.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/stat.h>

#include "analysis/recording/recording_state.h"
#include "text/text.h"
#include "text/units.h"
#include "trace/records.h"

#define DEFAULT_BUDGET ((size_t)128 << 20)

enum {
    DEFAULT_MOST_SAVES = 100,
    MOST_WAITING = 16,
    KEPT_HOLDS = 4096,
    /* The recorder may learn of a slow call or a death this long after it, at the latest. */
    SLACK_NS = 500000000,
    /* If the recording ends within this long of a death, the last window shows that. */
    DEATH_DELAY_NS = 200000000,
    TOGETHER_NS = 20000,
};

enum cause {
    TRIGGER,
    DEATH,
    USER /* No limit applies. */
};

struct request {
    enum cause cause;
    /* Steps. The window reaches back from `active`, when the last hook of interest ran. */
    uint64_t active, to;
    char *reason;
    uint32_t pid; /* That died. */
};

struct nsp_window {
    struct nsp_recording_options options; /* For its file, but for the path. */
    struct nsp_snapshot snapshot;
    char *reason;
    const char *shortfall; /* NULL if it has all that was asked for. */
    struct nsp_bytes names;
    uint32_t function_count, probe_count, place_count;
    struct nsp_trace_anchor anchors[2];
};

struct hold {
    uint64_t step, steps;
};

struct fault {
    uint64_t step, noticed;
};

struct nsp_flight {
    struct nsp_recording *recording;
    struct nsp_recording_options options;
    uint64_t length; /* Steps. */
    struct nsp_history history;
    struct nsp_bytes names;
    struct nsp_map trigger_names;
    struct NSP_VECTOR(struct request) requests;
    uint64_t saves_left, unsaved;
    struct hold holds[KEPT_HOLDS]; /* A ring. */
    uint64_t hold_count;
    struct NSP_VECTOR(struct fault) faults;

    pthread_t saver;
    bool has_saver;
    uint64_t number;      /* The saver's own: of its last file. */
    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    struct NSP_VECTOR(struct nsp_window) queue; /* The first is being written. */
    uint64_t saved;
    bool finishing;
};

static uint64_t steps_in(const struct nsp_flight *flight, uint64_t ns)
{
    return (uint64_t)((double)ns / flight->options.clock.step_ns);
}

/* Takes over the reason. Requests for nearly the same window, as when a slow call and its callers
 * end together or a process takes all its threads with it, make one file. */
static void request(struct nsp_flight *flight, struct request wanted)
{
    uint64_t near =
        wanted.cause == DEATH ? steps_in(flight, DEATH_DELAY_NS) : steps_in(flight, TOGETHER_NS);
    NSP_EACH (other, &flight->requests)
        if (other->cause == wanted.cause && wanted.cause != USER && other->pid == wanted.pid &&
            NSP_MAX(other->to, wanted.to) - NSP_MIN(other->to, wanted.to) <= near) {
            other->active = NSP_MAX(other->active, wanted.active);
            other->to = NSP_MAX(other->to, wanted.to);
            free(wanted.reason);
            return;
        }
    if (wanted.cause != USER && (!flight->saves_left || flight->requests.count >= MOST_WAITING)) {
        flight->unsaved++;
        free(wanted.reason);
        return;
    }
    flight->saves_left -= wanted.cause != USER;
    NSP_PUSH(&flight->requests, wanted);
}

static bool is_due(const struct nsp_flight *flight, const struct request *request, uint64_t step)
{
    return request->cause != DEATH || request->to + steps_in(flight, DEATH_DELAY_NS) <= step;
}

static void fire(void *context, uint32_t function, uint64_t step, uint64_t steps)
{
    struct nsp_flight *flight = context;
    if (!flight->saves_left) {
        flight->unsaved++;
        return;
    }
    char *reason =
        nsp_format("%s took %s", (char *)nsp_map_get_pointer(&flight->trigger_names, function),
                   nsp_format_time((double)steps * flight->options.clock.step_ns).text);
    request(flight, (struct request){TRIGGER, step, step + 1, reason, 0});
}

struct nsp_flight *nsp_flight_create(struct nsp_recording *recording,
                                     const struct nsp_recording_options *options)
{
    const struct nsp_keeping *keep = &options->keep;
    struct nsp_flight *flight = nsp_alloc(1, sizeof *flight);
    *flight =
        (struct nsp_flight){.recording = recording,
                            .options = *options,
                            .saves_left = keep->most_saves ? keep->most_saves : DEFAULT_MOST_SAVES,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    flight->options.keep = (struct nsp_keeping){.max_nodes = keep->max_nodes};
    flight->length = steps_in(flight, keep->window_ns);
    flight->history =
        (struct nsp_history){.kept_steps = flight->length + steps_in(flight, SLACK_NS),
                             .budget = keep->max_size ? keep->max_size : DEFAULT_BUDGET};
    if (keep->on_request) { /* A cut may reach back any distance, so only the budget counts. */
        flight->history.kept_steps = UINT64_MAX / 2;
        flight->saves_left = 0;
    }
    recording->triggers.fire = fire;
    recording->triggers.context = flight;
    return flight;
}

void nsp_flight_add_names(struct nsp_flight *flight, const struct nsp_bytes *records)
{
    nsp_put_bytes(&flight->names, records->items, records->count);
}

void nsp_flight_add_chunk(struct nsp_flight *flight, struct nsp_chunk_entry entry,
                          uint64_t end_step, const struct nsp_block *blocks, size_t count)
{
    flight->history.latest = flight->recording->latest_hook;
    nsp_history_add_chunk(&flight->history, entry, end_step, blocks, count);
}

void nsp_flight_add_mark(struct nsp_flight *flight, struct nsp_history_mark mark)
{
    nsp_history_add_mark(&flight->history, mark);
}

void nsp_flight_add_hold(struct nsp_flight *flight, uint64_t step, uint64_t steps)
{
    flight->holds[flight->hold_count++ % KEPT_HOLDS] = (struct hold){step, steps};
}

void nsp_flight_add_fault(struct nsp_flight *flight, uint64_t step, uint64_t noticed)
{
    NSP_PUSH(&flight->faults, {step, noticed});
}

void nsp_flight_add_death(struct nsp_flight *flight, struct nsp_trace_death death, uint32_t pid,
                          uint64_t step, uint64_t lead_in)
{
    nsp_history_add_mark(
        &flight->history,
        (struct nsp_history_mark){
            .step = step, .died = true, .death = death, .lead_in = step - NSP_MIN(lead_in, step)});
    request(flight,
            (struct request){DEATH, death.last_step, step + 1,
                             nsp_format("process %" PRIu32 " crashed or was killed", pid), pid});
}

void nsp_flight_add_trigger(struct nsp_flight *flight, uint32_t function, char *name, uint64_t ns)
{
    struct nsp_watch *triggers = &flight->recording->triggers;
    while (triggers->limits.count <= function)
        NSP_PUSH(&triggers->limits, UINT64_MAX);
    triggers->limits.items[function] = steps_in(flight, ns);
    nsp_map_put(&flight->trigger_names, function, (uintptr_t)name);
}

static void fill(struct nsp_recording *recording, const struct nsp_window *window)
{
    const struct nsp_snapshot *snapshot = &window->snapshot;
    nsp_put_window(nsp_recording_records(recording),
                   &(struct nsp_trace_window){snapshot->from, snapshot->to, window->reason});
    if (window->shortfall)
        nsp_recording_add_warning(recording, window->shortfall);
    nsp_snapshot_replay(snapshot, recording);
}

/* Never one that exists, so that no earlier window is lost. */
static char *next_path(struct nsp_flight *flight)
{
    struct stat status;
    bool is_file = stat(flight->options.path, &status) != 0 || S_ISREG(status.st_mode);
    for (;;) {
        char *path = nsp_format("%s.%" PRIu64, is_file ? flight->options.path : "nanospan.window",
                                ++flight->number);
        if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) != 0)
            return path;
        free(path);
    }
}

static struct nsp_error *write_window(const struct nsp_window *window, const char *path)
{
    struct nsp_recording_options options = window->options;
    options.path = path;
    struct nsp_recording *recording = NULL;
    struct nsp_recording_totals totals;
    NSP_TRY(nsp_recording_create(&options, &recording));
    nsp_recording_add_record(recording, &window->names);
    recording->function_count = window->function_count;
    recording->probe_count = window->probe_count;
    recording->code.place_count = window->place_count;
    nsp_snapshot_write_code(&window->snapshot, recording);
    for (size_t i = 0; i < NSP_LENGTH(window->anchors); i++)
        nsp_recording_anchor(recording, window->anchors[i].step, window->anchors[i].monotonic_ns);
    fill(recording, window);
    return nsp_recording_finish(recording, -1, &totals);
}

static bool write_file(struct nsp_flight *flight, const struct nsp_window *window)
{
    NSP_AUTO_FREE char *path = next_path(flight);
    struct nsp_error *err = write_window(window, path);
    NSP_AUTO_FREE char *quoted = nsp_shell_quote(path);
    NSP_AUTO_FREE char *message = err ? nsp_format("%s, but %s", window->reason, err->message)
                                      : nsp_format("%s: saved %s", window->reason, quoted);
    flight->options.tell(message);
    nsp_error_destroy(err);
    return !err;
}

static void release_window(struct nsp_window *window)
{
    nsp_snapshot_deinit(&window->snapshot);
    NSP_RELEASE(&window->names);
    free(window->reason);
}

/* Returns when none is left. Needs the lock. */
static void write_queue(struct nsp_flight *flight)
{
    while (flight->queue.count) {
        struct nsp_window window = flight->queue.items[0];
        pthread_mutex_unlock(&flight->lock);
        bool saved = write_file(flight, &window);
        release_window(&window);
        pthread_mutex_lock(&flight->lock);
        flight->saved += saved;
        NSP_ERASE(&flight->queue, 0, 1);
    }
}

static void *run_saver(void *argument)
{
    struct nsp_flight *flight = argument;
    pthread_mutex_lock(&flight->lock);
    for (write_queue(flight); !flight->finishing; write_queue(flight))
        pthread_cond_wait(&flight->changed, &flight->lock);
    pthread_mutex_unlock(&flight->lock);
    return NULL;
}

static struct nsp_window take_snapshot(const struct nsp_flight *flight,
                                       const struct request *request)
{
    uint64_t horizon = flight->history.horizon, end = request->active + 1;
    struct nsp_window window = {.reason = request->reason};
    if (request->cause == DEATH && end <= horizon) {
        window.shortfall =
            "The process had been idle for long, and its last calls are no longer kept.";
        end = request->to;
    }
    uint64_t from = end - NSP_MIN(flight->length, end);
    NSP_EACH (fault, &flight->faults)
        if (fault->noticed >= from && fault->step < end)
            from = NSP_MIN(from, fault->step - NSP_MIN(flight->length, fault->step));
    if (from < horizon)
        window.shortfall =
            "The window is shorter than --last asked: the rest did not fit in memory "
            "(record --max-size).";
    for (uint64_t back = 1; back <= NSP_MIN(flight->hold_count, KEPT_HOLDS); back++) {
        struct hold hold = flight->holds[(flight->hold_count - back) % KEPT_HOLDS];
        from -= hold.step >= from && hold.step < end ? NSP_MIN(hold.steps, from) : 0;
    }
    window.snapshot = nsp_history_snapshot(&flight->history, from, request->to);
    return window;
}

/* Copies what it needs to make a file of its own. */
static void detach(const struct nsp_flight *flight, struct nsp_window *window)
{
    const struct nsp_recording *recording = flight->recording;
    window->options = flight->options;
    window->function_count = recording->function_count;
    window->probe_count = recording->probe_count;
    window->place_count = recording->code.place_count;
    window->anchors[0] = recording->timing.first_anchor;
    window->anchors[1] = recording->timing.last_anchor;
    nsp_put_bytes(&window->names, flight->names.items, flight->names.count);
}

/* Takes over the request's reason. */
static void submit(struct nsp_flight *flight, const struct request *request)
{
    struct nsp_window window = take_snapshot(flight, request);
    detach(flight, &window);

    pthread_mutex_lock(&flight->lock);
    size_t waiting = 0;
    NSP_EACH (other, &flight->queue)
        waiting += other->snapshot.size;
    bool by_user = request->cause == USER;
    size_t most = by_user ? 2 * MOST_WAITING : MOST_WAITING;
    if (flight->queue.count < most && (by_user || waiting <= flight->history.budget)) {
        NSP_PUSH(&flight->queue, window);
    } else {
        flight->unsaved++;
        flight->saves_left += !by_user;
        release_window(&window);
    }
    flight->has_saver =
        flight->has_saver || !pthread_create(&flight->saver, NULL, run_saver, flight);
    if (!flight->has_saver)
        write_queue(flight);
    pthread_cond_signal(&flight->changed);
    pthread_mutex_unlock(&flight->lock);
}

void nsp_recording_request_save(struct nsp_recording *recording, uint64_t step, const char *reason)
{
    request(recording->flight, (struct request){USER, step, step + 1, nsp_strdup(reason), 0});
}

bool nsp_recording_wants_to_save(const struct nsp_recording *recording, uint64_t step)
{
    if (recording->flight)
        NSP_EACH (request, &recording->flight->requests)
            if (is_due(recording->flight, request, step))
                return true;
    return false;
}

void nsp_recording_save(struct nsp_recording *recording, uint64_t step)
{
    struct nsp_flight *flight = recording->flight;
    nsp_tracks_describe(recording, step + 1);
    nsp_recording_write_records(recording);
    size_t kept = 0;
    NSP_EACH (request, &flight->requests)
        if (is_due(flight, request, step))
            submit(flight, request);
        else
            flight->requests.items[kept++] = *request;
    flight->requests.count = kept;
}

struct nsp_window *nsp_recording_cut(struct nsp_recording *recording, uint64_t from, uint64_t to,
                                     uint64_t step)
{
    const struct nsp_flight *flight = recording->flight;
    nsp_tracks_describe(recording, step + 1);
    nsp_recording_write_records(recording);
    struct nsp_window *window = nsp_alloc(1, sizeof *window);
    window->reason = nsp_strdup("the program stopped its clip");
    if (from < flight->history.horizon)
        window->shortfall =
            "The clip lacks its beginning, which did not fit in memory (record --max-size).";
    window->snapshot = nsp_history_snapshot(&flight->history, from, to);
    detach(flight, window);
    return window;
}

struct nsp_error *nsp_window_save(struct nsp_window *window, const char *path)
{
    struct nsp_error *err = write_window(window, path);
    release_window(window);
    free(window);
    return err;
}

static void stop_saver(struct nsp_flight *flight)
{
    pthread_mutex_lock(&flight->lock);
    flight->finishing = true;
    pthread_cond_signal(&flight->changed);
    pthread_mutex_unlock(&flight->lock);
    if (flight->has_saver)
        pthread_join(flight->saver, NULL);
}

void nsp_flight_finish(struct nsp_flight *flight)
{
    struct nsp_recording *recording = flight->recording;
    struct request end = {USER, recording->latest_hook, recording->latest_step + 1,
                          nsp_strdup("the recording ended"), 0};
    NSP_EACH (mark, &flight->history.marks) /* A thread in no call has no event for its death. */
        end.to = mark->died ? NSP_MAX(end.to, mark->step + 1) : end.to;
    nsp_recording_write_records(recording);
    NSP_EACH (request, &flight->requests) {
        if (request->cause == DEATH && end.active <= request->active + flight->length / 10)
            free(request->reason);
        else
            submit(flight, request);
    }
    stop_saver(flight);

    struct nsp_window last = take_snapshot(flight, &end);
    nsp_history_deinit(&flight->history);
    recording->flight = NULL;
    recording->thins = recording->scope.rooted = false;
    recording->scope.depth = recording->track_count = 0;
    recording->totals.saved_windows = flight->saved;
    recording->totals.unsaved_windows = flight->unsaved;
    recording->totals.lost_events = 0;
    fill(recording, &last);
    release_window(&last);

    nsp_map_free_values(&flight->trigger_names);
    NSP_RELEASE(&flight->names);
    NSP_RELEASE(&flight->faults);
    NSP_RELEASE(&flight->requests);
    NSP_RELEASE(&flight->queue);
    free(flight);
}
