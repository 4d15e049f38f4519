#include "query/parallel/thread_reader.h"

#include "analysis/trie.h"

enum {
    EXCHANGE_WORDS = 7,   /* No action has more. */
    POLLING_GAP_NS = 200, /* Two hooks and a loop take less, and useful work hardly does. */
    OUTSIDE = NSP_DOINGS, /* Of any span: computing, unless the thread is a pool's. */
};

struct frame {
    uint32_t function;
    uint32_t path; /* NSP_NONE until it is needed. */
};

struct span {
    size_t depth;
    const struct nsp_span_kind *kind;
    uint64_t start, arrival; /* The second is later if it has run tasks. */
    uint32_t call;
    uint32_t blocking[NSP_COLLECTIVE + 1]; /* Its operations that have no request, by kind. */
    /* Of a thread's share of a region. */
    int64_t region;
    int32_t barriers;
    uint32_t body;
    bool has_region, has_joined;
    bool has_received; /* That may be its last hook. */
};

struct reader {
    struct nsp_activity *activity;
    const struct nsp_span_kind *kinds; /* By function. */
    struct nsp_map paths;
    struct nsp_map requests; /* Of which only the start or the end has been seen. */

    /* The thread in hand. */
    uint32_t thread, pid;
    struct nsp_thread_activity *sums;
    uint64_t now, since, polled;
    uint64_t away;    /* Of the time since `since`: preempted, or waiting for the recorder. */
    bool has_polled;  /* Its last span was a test that ended nothing, and no work has followed. */
    bool has_entered; /* A function, since the latest span began. */
    uint64_t steps[OUTSIDE + 1];
    struct NSP_VECTOR(struct frame) frames;
    struct NSP_VECTOR(struct span) spans;
    size_t forks;
    bool has_finalized;

    /* The words that are awaited. */
    uint32_t function;
    size_t wanted, word_count;
    int64_t words[EXCHANGE_WORDS];
};

static uint32_t child_path(struct reader *reader, uint32_t parent, uint32_t function)
{
    uint64_t key = nsp_trie_key(parent, function), found = nsp_map_get(&reader->paths, key);
    if (!found) {
        NSP_PUSH(&reader->activity->paths, {parent, function});
        nsp_map_put(&reader->paths, key, found = reader->activity->paths.count);
    }
    return (uint32_t)found - 1;
}

static uint32_t path_at(struct reader *reader, size_t depth)
{
    struct frame *frames = reader->frames.items;
    size_t known = depth;
    while (known && frames[known - 1].path == NSP_NONE)
        known--;
    for (; known < depth; known++)
        frames[known].path =
            child_path(reader, known ? frames[known - 1].path : NSP_NONE, frames[known].function);
    return frames[depth - 1].path;
}

static uint32_t add_call(struct reader *reader, uint64_t start, uint32_t path, bool is_transfer)
{
    NSP_PUSH(&reader->activity->calls,
             {start, reader->now, reader->polled, reader->thread, path, is_transfer});
    reader->polled = 0;
    return (uint32_t)reader->activity->calls.count - 1;
}

/* Of the innermost span. */
static uint32_t open_call(struct reader *reader)
{
    struct span *span = &NSP_LAST(&reader->spans);
    if (span->call == NSP_NONE)
        span->call = add_call(reader, span->start, path_at(reader, span->depth),
                              !span->kind->only_waits && !reader->has_finalized);
    return span->call;
}

static uint32_t add_operation(struct reader *reader)
{
    NSP_PUSH(&reader->activity->operations,
             {.start_call = NSP_NONE, .end_call = NSP_NONE, .partner = NSP_NONE});
    return (uint32_t)reader->activity->operations.count - 1;
}

/* Another thread may end a request, and may have been read first. */
static struct nsp_operation *operation_of(struct reader *reader, int64_t request)
{
    uint64_t key = nsp_map_key_with(reader->pid, (uint64_t)request);
    uint64_t found = nsp_map_get(&reader->requests, key);
    if (found)
        nsp_map_remove(&reader->requests, key);
    else
        nsp_map_put(&reader->requests, key, found = add_operation(reader) + UINT64_C(1));
    return &reader->activity->operations.items[found - 1];
}

static struct nsp_operation *start_operation(struct reader *reader, enum nsp_operation_kind kind,
                                             int64_t comm, int64_t request)
{
    uint32_t call = open_call(reader);
    if (!request)
        NSP_LAST(&reader->spans).blocking[kind] = add_operation(reader);
    struct nsp_operation *operation =
        request ? operation_of(reader, request) : &NSP_LAST(&reader->activity->operations);
    operation->kind = kind;
    operation->start = reader->now;
    operation->start_call = call;
    operation->comm = comm;
    return operation;
}

/* NULL if a blocking call has no such operation. */
static struct nsp_operation *end_operation(struct reader *reader, enum nsp_operation_kind kind,
                                           int64_t request)
{
    uint32_t blocking = NSP_LAST(&reader->spans).blocking[kind];
    if (!request && blocking == NSP_NONE)
        return NULL;
    struct nsp_operation *operation =
        request ? operation_of(reader, request) : &reader->activity->operations.items[blocking];
    operation->end = reader->now;
    operation->end_call = open_call(reader);
    return operation;
}

static void describe_message(struct reader *reader, struct nsp_operation *operation)
{
    operation->peer = (int32_t)reader->words[0];
    operation->tag = (int32_t)reader->words[1];
    operation->bytes = (uint64_t)reader->words[2];
    operation->mark = reader->function;
}

static void post(struct reader *reader, int64_t from, int64_t tag, int64_t comm, int64_t request)
{
    if (from == NSP_NOBODY)
        return;
    struct nsp_operation *operation = start_operation(reader, NSP_RECEIVE, comm, request);
    if (operation->end_call == NSP_NONE) {
        operation->peer = (int32_t)from;
        operation->tag = (int32_t)tag;
    }
}

static void cancel(struct reader *reader, int64_t request)
{
    for (int kind = NSP_SEND; kind <= (request ? NSP_SEND : NSP_COLLECTIVE); kind++) {
        struct nsp_operation *operation = end_operation(reader, kind, request);
        if (operation)
            operation->is_cancelled = true;
    }
}

static void act(struct reader *reader)
{
    const struct nsp_span_kind *kind = &reader->kinds[reader->function];
    const int64_t *words = reader->words;
    struct nsp_operation *operation = NULL;
    if (kind->part == NSP_SHARES_REGION) {
        NSP_LAST(&reader->spans).region = words[0];
        NSP_LAST(&reader->spans).has_region = true;
    } else if (kind->action == NSP_SENDS) {
        if (words[0] >= 0)
            describe_message(reader, start_operation(reader, NSP_SEND, words[3], words[4]));
        if (kind->words == EXCHANGE_WORDS)
            post(reader, words[5], words[6], words[3], 0);
    } else if (kind->action == NSP_POSTS) {
        post(reader, words[0], words[1], words[2], words[3]);
    } else if (kind->action == NSP_RECEIVES) {
        if ((operation = end_operation(reader, NSP_RECEIVE, words[4])))
            describe_message(reader, operation);
        NSP_LAST(&reader->spans).has_received = true;
    } else if (kind->action == NSP_JOINS) {
        operation = start_operation(reader, NSP_COLLECTIVE, words[3], words[4]);
        operation->holds_all = kind->only_waits || (kind->needs_all && words[2] > 0);
    } else if (kind->action == NSP_COMPLETES) {
        end_operation(reader, NSP_SEND, words[0]);
    } else if (kind->action == NSP_CANCELS) {
        cancel(reader, words[0]);
    }
}

static void await_words(struct reader *reader, uint32_t function)
{
    reader->function = function;
    reader->word_count = 0;
    reader->wanted = reader->spans.count ? reader->kinds[function].words : 0;
}

static void account_as(struct reader *reader, size_t doing)
{
    if (!reader->has_finalized)
        reader->steps[doing] +=
            nsp_steps_in_focus(&reader->activity->trace->focus, reader->since, reader->now);
    reader->since = reader->now;
    reader->away = 0;
    reader->has_polled = false;
}

/* Gives the time since the last change to what the thread was doing. */
static void account(struct reader *reader)
{
    account_as(reader, reader->spans.count ? NSP_LAST(&reader->spans).kind->doing : OUTSIDE);
}

static bool only_polls(const struct reader *reader, const struct nsp_span_kind *next)
{
    return reader->has_polled && next->part == NSP_POLLS &&
           (double)(reader->now - reader->since - reader->away) *
                   reader->activity->trace->whole->step_ns <
               POLLING_GAP_NS;
}

static void begin_span(struct reader *reader, const struct nsp_span_kind *kind)
{
    if (only_polls(reader, kind)) {
        reader->polled += reader->now - reader->since;
        account_as(reader, NSP_WAITING);
    }
    account(reader);
    NSP_PUSH(&reader->spans, {.depth = reader->frames.count,
                              .kind = kind,
                              .start = reader->now,
                              .arrival = reader->now,
                              .call = NSP_NONE,
                              .blocking = {NSP_NONE, NSP_NONE, NSP_NONE},
                              .body = NSP_NONE});
    reader->sums->uses_runtime = true;
    reader->sums->is_pooled |= kind->part == NSP_SHARES_REGION && !reader->forks;
    reader->forks += kind->part == NSP_FORKS_TEAM;
    if (kind->part == NSP_FINALIZES && !reader->has_finalized) {
        reader->has_finalized = true;
        reader->sums->last = reader->now;
        start_operation(reader, NSP_COLLECTIVE, 0, 0);
    }
}

static struct span *open_share(struct reader *reader)
{
    for (size_t i = reader->spans.count; i-- > 0;) {
        enum nsp_span_part part = reader->spans.items[i].kind->part;
        if (part == NSP_SHARES_REGION || part == NSP_FORKS_TEAM)
            return reader->spans.items[i].has_region ? &reader->spans.items[i] : NULL;
    }
    return NULL;
}

/* The innermost span is the barrier, or the share itself. */
static void meet_team(struct reader *reader, enum nsp_operation_kind kind, uint64_t arrival)
{
    struct span *share = open_share(reader);
    if (!share || share->has_joined)
        return;
    share->has_joined = kind == NSP_TEAM_JOIN;
    uint32_t path = path_at(reader, share->has_joined ? share->depth : reader->frames.count);
    if (share->has_joined && share->body != NSP_NONE)
        path = child_path(reader, path, share->body);
    reader->polled = 0;
    uint32_t call = add_call(reader, arrival, path, false);
    NSP_PUSH(&reader->activity->operations, {.start = arrival,
                                             .end = reader->now,
                                             .comm = share->region,
                                             .tag = share->has_joined ? -1 : share->barriers++,
                                             .start_call = call,
                                             .end_call = call,
                                             .partner = NSP_NONE,
                                             .kind = kind,
                                             .holds_all = true});
}

/* Moves a call's time to where its operations show that it belongs. */
static void close_call(struct reader *reader, const struct span *span, bool has_returned)
{
    for (int kind = NSP_SEND; has_returned && kind <= NSP_COLLECTIVE; kind++)
        if (kind != NSP_RECEIVE)
            end_operation(reader, kind, 0);
    struct nsp_runtime_call *call = &reader->activity->calls.items[span->call];
    call->end = reader->now;
    call->is_transfer &= has_returned;
    if (reader->has_finalized)
        return;
    uint64_t steps = nsp_steps_in_focus(&reader->activity->trace->focus, span->start, reader->now);
    steps = NSP_MIN(steps, reader->steps[span->kind->doing]);
    reader->steps[span->kind->doing] -= steps;
    reader->steps[call->is_transfer ? NSP_COMMUNICATING : NSP_WAITING] += steps;
}

static void end_span(struct reader *reader, bool has_returned)
{
    account(reader);
    struct span *span = &NSP_LAST(&reader->spans);
    enum nsp_span_part part = span->kind->part;
    reader->has_polled = part == NSP_POLLS && span->call == NSP_NONE;
    if (span->call != NSP_NONE)
        close_call(reader, span, has_returned);
    else if (reader->has_polled)
        reader->polled += reader->now - span->start;
    else if (part == NSP_BARS_TEAM || part == NSP_JOINS_TEAM)
        meet_team(reader, part == NSP_BARS_TEAM ? NSP_TEAM_BARRIER : NSP_TEAM_JOIN, span->arrival);
    else if (part == NSP_SHARES_REGION)
        meet_team(reader, NSP_TEAM_JOIN, reader->now);
    reader->forks -= part == NSP_FORKS_TEAM;
    if (part == NSP_INITIALISES) {
        memset(reader->steps, 0, sizeof reader->steps);
        reader->sums->first = reader->now;
        reader->sums->initialises = true;
    }
    if (--reader->spans.count && span->kind->doing == NSP_COMPUTING)
        span[-1].arrival = reader->now;
}

static inline void leave(struct reader *reader, struct nsp_event event)
{
    struct span *span = reader->spans.count ? &NSP_LAST(&reader->spans) : NULL;
    if (span && span->depth == reader->frames.count)
        end_span(reader, event.kind == NSP_EVENT_LEAVE ||
                             (event.kind == NSP_EVENT_CLOSE && span->has_received));
    else if (span && span->depth + 1 == reader->frames.count)
        span->body = NSP_LAST(&reader->frames).function;
    reader->has_polled &= !reader->has_entered;
    reader->frames.count--;
    reader->wanted = 0;
}

static inline void take_event(struct reader *reader, struct nsp_event event)
{
    reader->now += nsp_event_steps(event);
    if (nsp_event_is(event, NSP_OPENS)) {
        NSP_PUSH(&reader->frames, {event.function, NSP_NONE});
        reader->wanted = 0;
        reader->has_entered = !reader->kinds[event.function].is_span;
        if (reader->has_entered)
            return;
        begin_span(reader, &reader->kinds[event.function]);
        if (event.kind == NSP_EVENT_ENTER)
            await_words(reader, event.function);
    } else if (nsp_event_is(event, NSP_CLOSES)) {
        leave(reader, event);
    } else if (event.kind == NSP_EVENT_PROBE) {
        await_words(reader, event.function);
    } else if (reader->word_count < reader->wanted &&
               nsp_event_is(event, 1 << NSP_EVENT_ARGUMENT | 1 << NSP_EVENT_DATUM)) {
        reader->words[reader->word_count++] = (int64_t)event.value;
        if (reader->word_count == reader->wanted)
            act(reader);
    } else if (event.kind == NSP_EVENT_PREEMPTED || event.kind == NSP_EVENT_PAUSE) {
        reader->away += event.value;
    } else if (event.kind == NSP_EVENT_COUNT) {
        reader->has_polled = false;
    }
}

static struct nsp_error *read_thread(struct reader *reader, struct nsp_trace_file *file,
                                     size_t number)
{
    struct nsp_activity *activity = reader->activity;
    const struct nsp_catalog *catalog = activity->trace->whole->catalog;
    const struct nsp_trace_thread *facts = &catalog->threads.items[number];
    struct nsp_sieve everything = {.function_count = catalog->functions.count};
    NSP_CLEANUP(nsp_lane_deinit) struct nsp_lane lane = {0};
    nsp_lane_init(&lane, &everything, nsp_trace_lane_source(activity->trace, number, file), 0,
                  UINT64_MAX);
    struct nsp_thread_activity *sums = reader->sums = &activity->threads[number];
    *sums = (struct nsp_thread_activity){.first = lane.start, .first_call = activity->calls.count};
    reader->thread = (uint32_t)number;
    reader->pid = facts->pid;
    reader->now = reader->since = lane.start;
    reader->polled = reader->wanted = 0;
    reader->has_finalized = false;
    memset(reader->steps, 0, sizeof reader->steps);
    for (struct nsp_event_run run; (run = nsp_lane_next(&lane)).count;)
        NSP_EACH (event, &run)
            take_event(reader, *event);
    account(reader);

    sums->last = reader->has_finalized ? sums->last : reader->now;
    sums->finalizes = reader->has_finalized;
    sums->call_count = activity->calls.count - sums->first_call;
    sums->is_pooled &= facts->tid != facts->pid;
    memcpy(sums->steps, reader->steps, sizeof sums->steps);
    sums->steps[NSP_COMPUTING] += sums->is_pooled ? 0 : reader->steps[OUTSIDE];
    struct nsp_error *damage = lane.damage;
    lane.damage = NULL;
    return damage;
}

struct nsp_error *nsp_activity_read(struct nsp_activity *activity,
                                    const struct nsp_span_kind *kinds, size_t first, size_t end)
{
    const struct nsp_trace *trace = activity->trace;
    struct nsp_trace_file *file = nsp_trace_file_borrow(nsp_summary_file(trace->whole));
    struct reader reader = {.activity = activity, .kinds = kinds};
    struct nsp_error *damage = NULL;
    for (size_t i = first; i < end; i++) {
        bool is_device = trace->whole->threads.items[i].tid >= NSP_FIRST_DEVICE_TID;
        struct nsp_error *err = is_device ? NULL : read_thread(&reader, file, i);
        nsp_error_destroy(damage ? err : NULL);
        damage = damage ? damage : err;
        nsp_progress_add(trace->progress, 1);
    }
    nsp_trace_file_close(file);
    nsp_map_deinit(&reader.paths);
    nsp_map_deinit(&reader.requests);
    NSP_RELEASE(&reader.frames);
    NSP_RELEASE(&reader.spans);
    return damage;
}
