#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize") /* As in analysis/call_stack.c. */
#endif

#include "query/explain/census.h"

#include "base/parallel.h"
#include "query/explain/ballot.h"

enum {
    SLICE_EVENTS = 512,
    FEWEST_LEVELS = 16384, /* That are read quickly. */
};

/* A thread's sums, in steps. */
struct absence {
    uint64_t paused, preempted;
};

struct frame {
    struct nsp_cost start;
    uint64_t position; /* Of its first event, in the piece. */
    uint32_t function, subject;
    uint32_t unheld; /* The open calls directly above it that have no frames. */
    bool resumed;
    bool is_told;           /* The thinner knows of it. */
    bool has_absence;       /* Until they first change, the sums are still the thread's. */
    struct absence absence; /* At its start. */
};

/* All that a worker touches at most calls of one subject. A call is looked at if it is outermost,
 * and takes `limit` or has a lot of at most `rate`. */
struct gate {
    uint64_t limit; /* In fractions of a step. */
    uint32_t open, rate;
    uint64_t nested; /* Calls that have ended. */
};

/* An outermost call that was open at the start of a piece, or at its end. */
struct fragment {
    struct nsp_specimen call;
    uint32_t depth, subject;
    bool began_earlier, ends_later;
};

struct yield {
    bool is_read;
    struct NSP_VECTOR(struct fragment) fragments;
    struct nsp_landmarks landmarks;
};

struct worker {
    _Alignas(64) struct nsp_census_pass *pass;
    struct gate *gates;         /* By subject, from 1. */
    struct nsp_ballot *ballots; /* Likewise. */
    struct nsp_error *damage;
    struct nsp_event *ring;

    /* Of the piece in hand. */
    size_t piece;
    uint64_t start_step, position;
    const struct nsp_hook_costs *costs;
    struct nsp_thread_time time;
    uint64_t preempted;
    uint64_t busy_steps; /* At its last landmark. */
    struct NSP_VECTOR(struct frame) frames;
    size_t levels;              /* Past so many frames, only outermost calls get one. */
    struct nsp_thinner thinner; /* For a host, unless its `least` is 0. */
    struct nsp_events thinned;
};

struct nsp_census_pass {
    const struct nsp_census *census;
    struct nsp_scan_pieces pieces;
    struct yield *yields; /* By piece. */
    size_t chunks;
    size_t next_piece; /* Atomic. */
    struct worker workers[NSP_MOST_WORKERS];
};

static inline uint64_t order_of(size_t piece, uint64_t position)
{
    return ((uint64_t)piece << 36) + position;
}

/* The call of `frame`, up to the event at `position`, after which the thread's cost is `now`. */
static struct nsp_specimen describe(const struct worker *worker, const struct frame *frame,
                                    struct nsp_cost now, uint64_t position)
{
    struct absence after = {worker->time.paused, worker->preempted};
    struct absence before = frame->has_absence ? frame->absence : after;
    return (struct nsp_specimen){
        .order = order_of(worker->piece, frame->position),
        .thread = (uint32_t)worker->pass->pieces.items[worker->piece].number,
        .function = frame->function,
        .start_step = worker->start_step + frame->start.steps + before.paused,
        .end_step = worker->start_step + now.steps + after.paused,
        .events = position - frame->position + 1,
        .hooks = frame->start,
        .cost = nsp_cost_minus(now, frame->start),
        .preempted_steps = after.preempted - before.preempted};
}

static __attribute__((noinline)) void consider(struct worker *worker, const struct frame *frame,
                                               uint64_t steps, uint64_t overhead, uint64_t error,
                                               uint64_t position)
{
    struct nsp_cost now = {steps, overhead, error};
    struct nsp_candidate call = {.cost = nsp_cost_minus(now, frame->start),
                                 .order = order_of(worker->piece, frame->position),
                                 .events = position - frame->position + 1};
    struct nsp_ballot *ballot = &worker->ballots[frame->subject];
    if (nsp_ballot_count(ballot, &call))
        nsp_ballot_keep(ballot, &call, describe(worker, frame, now, position),
                        call.events <= NSP_RING_EVENTS - SLICE_EVENTS ? worker->ring : NULL,
                        frame->position);
}

static inline void begin_call(struct gate *gates, struct frame *frame, uint32_t function,
                              uint32_t subject, struct nsp_cost now, uint64_t position)
{
    frame->start = now;
    frame->position = position;
    frame->function = function;
    frame->subject = subject;
    frame->unheld = 0;
    frame->resumed = frame->is_told = frame->has_absence = false;
    gates[subject].open++;
}

static inline void end_call(struct worker *worker, struct gate *gate, const struct frame *frame,
                            struct nsp_cost now, uint64_t position, enum nsp_times times)
{
    uint64_t fractions = nsp_fractions_of(nsp_cost_minus(now, frame->start), times);
    uint32_t lot = nsp_lot_of(order_of(worker->piece, frame->position));
    bool is_outermost = --gate->open == 0;
    gate->nested += !is_outermost;
    if (NSP_UNLIKELY(is_outermost & ((fractions >= gate->limit) | (lot <= gate->rate))))
        consider(worker, frame, now.steps, now.overhead, now.error, position);
}

static void end_fragment(struct worker *worker, const struct frame *frame, bool ends_later)
{
    if (--worker->gates[frame->subject].open)
        return;
    struct nsp_specimen call = describe(worker, frame, worker->time.now, worker->position);
    const struct nsp_scan_piece *piece = &worker->pass->pieces.items[worker->piece];
    if ((ends_later && call.end_step >= piece->to) ||
        (frame->resumed && call.start_step <= piece->from))
        NSP_PUSH(
            &worker->pass->yields[worker->piece].fragments,
            {call, (uint32_t)worker->frames.count, frame->subject, frame->resumed, ends_later});
    else
        worker->ballots[frame->subject].found.incomplete++;
}

/* Tells the thinner of the open calls, which it takes to have begun after the last that it knows.
 */
static void tell_open_calls(struct worker *worker)
{
    struct frame *first = worker->frames.items + worker->frames.count, *end = first;
    while (first > worker->frames.items && !first[-1].is_told)
        first--;
    for (; first < end; first++) {
        first->is_told = true;
        worker->thinner.in =
            (struct nsp_thread_time){.now = first->start, .paused = worker->time.paused};
        nsp_thinner_take(&worker->thinner, (struct nsp_event){0, first->function, NSP_EVENT_ENTER},
                         &worker->thinned);
    }
}

static __attribute__((noinline)) void take_any(struct worker *worker, struct nsp_event event)
{
    if (worker->thinner.least)
        tell_open_calls(worker);
    if (event.kind == NSP_EVENT_PAUSE || event.kind == NSP_EVENT_PREEMPTED)
        for (size_t i = worker->frames.count; i-- > 0 && !worker->frames.items[i].has_absence;) {
            worker->frames.items[i].has_absence = true;
            worker->frames.items[i].absence =
                (struct absence){worker->time.paused, worker->preempted};
        }
    worker->preempted += event.kind == NSP_EVENT_PREEMPTED ? event.value : 0;
    nsp_thread_time_pass(&worker->time, worker->costs, event);
    if (nsp_event_is(event, NSP_OPENS)) {
        struct frame *frame = &worker->frames.items[worker->frames.count++];
        begin_call(worker->gates, frame, event.function,
                   worker->pass->census->subject_of[event.function], worker->time.now,
                   worker->position);
        frame->is_told = true;
        frame->resumed = event.kind == NSP_EVENT_RESUME;
    } else if (nsp_event_is(event, NSP_CLOSES)) {
        const struct frame *frame = &worker->frames.items[--worker->frames.count];
        if (frame->resumed || event.kind == NSP_EVENT_SUSPEND)
            end_fragment(worker, frame, event.kind == NSP_EVENT_SUSPEND);
        else
            end_call(worker, &worker->gates[frame->subject], frame, worker->time.now,
                     worker->position, worker->pass->census->times);
    }
    worker->position++;
    if (worker->thinner.least) {
        worker->thinner.in = worker->time;
        nsp_thinner_take(&worker->thinner, event, &worker->thinned);
    }
}

/* Takes the hooks of calls that are too short for the thinner, just as take_any would. Returns the
 * first event that is not one. */
static inline __attribute__((always_inline)) const struct nsp_event *
take_plain(struct worker *worker, const struct nsp_event *event, const struct nsp_event *end,
           enum nsp_times times)
{
    const struct nsp_hook_costs *costs = worker->costs;
    const uint32_t *subject_of = worker->pass->census->subject_of;
    struct gate *gates = worker->gates;
    const uint64_t least = worker->thinner.least ? worker->thinner.least : UINT64_MAX;
    struct frame *next = worker->frames.items + worker->frames.count;
    struct nsp_cost now = worker->time.now;
    uint64_t untimed = worker->time.untimed, position = worker->position;
    for (; event < end; event++, position++) {
        if (event->kind == NSP_EVENT_ENTER) {
            now = nsp_cost_after_gap(now, costs, event->value, untimed, true);
            untimed = 0;
            begin_call(gates, next++, event->function, subject_of[event->function], now, position);
        } else if (event->kind == NSP_EVENT_LEAVE || event->kind == NSP_EVENT_CLOSE) {
            bool is_timed = event->kind == NSP_EVENT_LEAVE;
            struct nsp_cost after =
                is_timed ? nsp_cost_after_gap(now, costs, event->value, untimed, true) : now;
            if (NSP_UNLIKELY(next[-1].is_told || after.steps - next[-1].start.steps >= least))
                break;
            now = after;
            untimed = is_timed ? 0 : untimed;
            next--;
            end_call(worker, &gates[next->subject], next, now, position, times);
        } else if (nsp_event_is(*event, NSP_UNTIMED_HOOKS)) {
            untimed++;
        } else if (event->kind == NSP_EVENT_TICK) {
            now = nsp_cost_after_gap(now, costs, event->value, untimed, true);
            untimed = 0;
        } else {
            break;
        }
    }
    worker->frames.count = (size_t)(next - worker->frames.items);
    worker->time.now = now;
    worker->time.untimed = untimed;
    worker->position = position;
    return event;
}

/* So memory does not grow with the depth of a recursion. */
static void take_deep(struct worker *worker, struct nsp_event event)
{
    struct frame *top = worker->frames.count < worker->levels ? NULL : &NSP_LAST(&worker->frames);
    struct gate *gate = &worker->gates[worker->pass->census->subject_of[event.function]];
    if (top && nsp_event_is(event, NSP_OPENS) && gate->open) {
        top->unheld++;
        gate->nested += event.kind == NSP_EVENT_ENTER;
    } else if (top && top->unheld && nsp_event_is(event, NSP_CLOSES)) {
        top->unheld--;
    } else {
        take_any(worker, event);
        return;
    }
    nsp_thread_time_pass(&worker->time, worker->costs, event);
    worker->position++;
}

static void take_slice(struct worker *worker, const struct nsp_event *events, size_t count)
{
    memcpy(worker->ring + worker->position % NSP_RING_EVENTS, events, count * sizeof *events);
    NSP_RESERVE(&worker->frames, count);
    const struct nsp_event *end = events + count;
    if (NSP_UNLIKELY(worker->frames.count + count >= worker->levels))
        while (events < end)
            take_deep(worker, *events++);
    while (events < end) {
        events = worker->pass->census->times == NSP_TIMES_RAW
                     ? take_plain(worker, events, end, NSP_TIMES_RAW)
                     : take_plain(worker, events, end, NSP_TIMES_CORRECTED);
        if (events < end)
            take_any(worker, *events++);
    }
}

static void add_landmark(struct worker *worker)
{
    uint64_t busy = nsp_steps_of_cost(worker->time.now, worker->pass->census->times);
    busy = NSP_MAX(busy - NSP_MIN(worker->preempted, busy), worker->busy_steps);
    NSP_PUSH(
        &worker->pass->yields[worker->piece].landmarks,
        {worker->start_step + nsp_thread_time_steps(&worker->time), busy - worker->busy_steps});
    worker->busy_steps = busy;
}

static struct nsp_event_run take_run(void *context, struct nsp_event_run run)
{
    struct worker *worker = context;
    worker->thinned.count = 0;
    if (!run.count && worker->position) {
        add_landmark(worker);
        worker->thinner.in = worker->time;
        if (worker->thinner.least)
            nsp_thinner_catch_up(&worker->thinner, &worker->thinned);
    }
    for (size_t count = 0; run.count; run.items += count, run.count -= count) {
        count = NSP_MIN(run.count, SLICE_EVENTS - worker->position % SLICE_EVENTS);
        take_slice(worker, run.items, count);
        if (worker->position % NSP_STRETCH_EVENTS == 0)
            add_landmark(worker);
    }
    if (worker->thinner.least)
        nsp_thinner_expect(&worker->thinner, 0, &worker->thinned);
    return (struct nsp_event_run){worker->thinned.items, worker->thinned.count};
}

static void start_worker(struct worker *worker)
{
    const struct nsp_census *census = worker->pass->census;
    worker->ring = nsp_alloc(NSP_RING_EVENTS, sizeof *worker->ring);
    worker->ballots = nsp_alloc(census->subjects.count + 1, sizeof *worker->ballots);
    worker->gates = nsp_alloc(census->subjects.count + 1, sizeof *worker->gates);
    worker->gates->open = 1; /* So no call of the other functions is outermost. */
    for (size_t i = 0; i < census->subjects.count; i++) {
        struct nsp_ballot *ballot = &worker->ballots[i + 1];
        nsp_ballot_init(ballot, census->subjects.items[i], census->times);
        worker->gates[i + 1] = (struct gate){.limit = ballot->limit, .rate = ballot->rate};
    }
}

static void attach(void *context, size_t number, size_t piece, struct nsp_lane *lane,
                   uint64_t least_steps, size_t levels)
{
    struct nsp_census_pass *pass = context;
    struct worker *worker = &pass->workers[number];
    if (!worker->gates)
        start_worker(worker);
    pass->yields[piece].is_read = true;
    worker->piece = piece;
    worker->levels = NSP_MAX(levels, FEWEST_LEVELS);
    worker->start_step = lane->start;
    worker->costs = lane->costs;
    worker->time = (struct nsp_thread_time){0};
    worker->position = worker->preempted = worker->busy_steps = 0;
    nsp_thinner_deinit(&worker->thinner);
    worker->thinner = (struct nsp_thinner){
        .costs = lane->costs, .least = least_steps, .is_raw = pass->census->times == NSP_TIMES_RAW};
    lane->stage = (struct nsp_lane_stage){take_run, worker};
}

static void read_piece(struct worker *worker, size_t index, struct nsp_trace_file *file)
{
    struct nsp_census_pass *pass = worker->pass;
    const struct nsp_trace *trace = pass->census->trace;
    const struct nsp_scan_piece *piece = &pass->pieces.items[index];
    struct nsp_lane_source source = nsp_trace_lane_source(trace, piece->number, file);
    source.progress = trace->progress;
    NSP_CLEANUP(nsp_lane_deinit) struct nsp_lane lane = {0};
    nsp_lane_init(&lane, &trace->focus.sieve, source, piece->from, piece->to);
    attach(pass, (size_t)(worker - pass->workers), index, &lane, 0, 0);
    nsp_lane_next(&lane); /* The stage leaves nothing, so this reads it all. */
    if (!worker->damage) {
        worker->damage = lane.damage;
        lane.damage = NULL;
    }
}

static void work(void *item)
{
    struct worker *worker = item;
    struct nsp_census_pass *pass = worker->pass;
    struct nsp_trace_file *file =
        nsp_trace_file_borrow(nsp_summary_file(pass->census->trace->whole));
    for (size_t next;
         (next = __atomic_fetch_add(&pass->next_piece, 1, __ATOMIC_RELAXED)) < pass->pieces.count;)
        if (!pass->yields[next].is_read)
            read_piece(worker, next, file);
    nsp_trace_file_close(file);
}

static bool continues(const struct fragment *first, const struct fragment *rest)
{
    return first->ends_later && rest->began_earlier && first->call.thread == rest->call.thread &&
           first->call.function == rest->call.function &&
           first->call.end_step == rest->call.start_step;
}

/* Makes one call again of each that was read in several pieces. */
static void join_fragments(struct worker *worker)
{
    const struct nsp_census_pass *pass = worker->pass;
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map latest = {0}; /* By depth. */
    for (struct yield *yield = pass->yields; yield < pass->yields + pass->pieces.count; yield++)
        NSP_EACH (fragment, &yield->fragments) {
            struct fragment *first = nsp_map_get_pointer(&latest, fragment->depth);
            if (!first || !continues(first, fragment)) {
                nsp_map_put(&latest, fragment->depth, (uintptr_t)fragment);
                continue;
            }
            first->call.end_step = fragment->call.end_step;
            first->call.events += fragment->call.events;
            first->call.cost = nsp_cost_plus(first->call.cost, fragment->call.cost);
            first->call.preempted_steps += fragment->call.preempted_steps;
            first->ends_later = fragment->ends_later;
            fragment->subject = 0;
        }
    for (struct yield *yield = pass->yields; yield < pass->yields + pass->pieces.count; yield++)
        NSP_EACH (fragment, &yield->fragments) {
            const struct nsp_specimen *call = &fragment->call;
            struct nsp_candidate candidate = {
                .cost = call->cost, .order = call->order, .events = call->events};
            struct nsp_ballot *ballot = &worker->ballots[fragment->subject];
            /* Or being first would depend on which pieces this worker got. */
            memset(ballot->seen_buckets, 0, sizeof ballot->seen_buckets);
            if (fragment->began_earlier || fragment->ends_later)
                ballot->found.incomplete++;
            else if (nsp_ballot_count(ballot, &candidate))
                nsp_ballot_keep(ballot, &candidate, *call, NULL, 0);
        }
}

static void end_worker(struct worker *worker)
{
    const struct nsp_census *census = worker->pass->census;
    for (size_t i = 0; i < census->subjects.count; i++) {
        census->subjects.items[i]->nested += worker->gates[i + 1].nested;
        nsp_ballot_hand_in(&worker->ballots[i + 1]);
    }
    nsp_trace_note_damage(census->trace, worker->damage);
    free(worker->gates);
    free(worker->ballots);
    free(worker->ring);
    NSP_RELEASE(&worker->frames);
    NSP_RELEASE(&worker->thinned);
    nsp_thinner_deinit(&worker->thinner);
}

static int in_order(const void *left, const void *right)
{
    const struct nsp_specimen *a = left, *b = right;
    return NSP_COMPARE(a->order, b->order);
}

struct nsp_scan_guest nsp_census_begin(struct nsp_census *census)
{
    const struct nsp_trace *trace = census->trace;
    struct nsp_census_pass *pass = census->pass = nsp_alloc_aligned(1, sizeof *pass);
    *pass = (struct nsp_census_pass){.census = census};
    pass->chunks =
        nsp_scan_cut(trace, trace->focus.threads.items, trace->focus.threads.count, &pass->pieces);
    pass->yields = nsp_alloc(pass->pieces.count, sizeof *pass->yields);
    for (size_t i = 0; i < NSP_MOST_WORKERS; i++)
        pass->workers[i].pass = pass;
    return (struct nsp_scan_guest){attach, pass};
}

void nsp_census_finish(struct nsp_census *census)
{
    struct nsp_census_pass *pass = census->pass;
    nsp_progress_begin(census->trace->progress, pass->chunks);
    nsp_parallel_run(work, pass->workers,
                     nsp_parallel_pieces(NSP_MIN(pass->pieces.count, pass->chunks / 4), 1),
                     sizeof *pass->workers);
    if (!pass->workers->gates)
        start_worker(pass->workers);
    join_fragments(pass->workers);
    for (size_t i = 0; i < NSP_MOST_WORKERS; i++)
        if (pass->workers[i].gates)
            end_worker(&pass->workers[i]);
    NSP_EACH (subject, &census->subjects) {
        NSP_SORT(&(*subject)->drawn, in_order);
        NSP_SORT(&(*subject)->firsts, in_order);
    }
    for (size_t i = 0; i < pass->pieces.count; i++) {
        struct yield *yield = &pass->yields[i];
        if (census->landmarks)
            NSP_ABSORB(&census->landmarks[pass->pieces.items[i].number], &yield->landmarks);
        NSP_RELEASE(&yield->landmarks);
        NSP_RELEASE(&yield->fragments);
    }
    free(pass->yields);
    NSP_RELEASE(&pass->pieces);
    free(pass);
    NSP_RELEASE(&census->subjects);
    free(census->subject_of);
    *census = (struct nsp_census){0};
}

void nsp_census_forget(struct nsp_census_subject *subject)
{
    nsp_histogram_deinit(&subject->durations);
    nsp_specimens_deinit(&subject->drawn);
    NSP_RELEASE(&subject->firsts);
    subject->seen = subject->nested = subject->incomplete = 0;
    free(subject->slow.spare.packed);
    free(subject->typical.spare.packed);
    subject->slow = subject->typical = (struct nsp_census_group){0};
    subject->slowest = (struct nsp_specimen){0};
}
