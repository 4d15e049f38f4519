#include "query/outline.h"

#include "analysis/histogram.h"
#include "analysis/pruning.h"
#include "base/parallel.h"
#include "query/walk.h"

enum {
    MOST_EVENTS_OF_A_THREAD = 1 << 20
};

struct reading {
    const struct nsp_trace *trace;
    struct nsp_focus focus; /* It borrows the trace's. */
    enum nsp_times times;
    size_t most;
    uint64_t most_events; /* Of a piece. */
    struct nsp_scan_guest guest;
    uint64_t guest_steps; /* What the guest thins to; 0 if there is none. */
    struct nsp_scan_pieces pieces;
    size_t next_piece; /* Atomic. */
};

struct worker {
    struct reading *reading;
    struct nsp_outline outline;
    struct nsp_error *damage;
    size_t number;
};

/* Whatever one worker drops, all would together, so the result does not depend on their number. */
static void thin(struct nsp_outline *outline, size_t most)
{
    struct nsp_weights lengths = {0};
    NSP_EACH (mark, &outline->marks)
        if (!mark->at_seam)
            NSP_PUSH(&lengths, (double)mark->duration_ns);
    uint64_t least_ns = (uint64_t)(nsp_weights_cutoff(&lengths, most) + 1);
    outline->least_ns = NSP_MAX(outline->least_ns, least_ns);
    size_t kept = 0;
    NSP_EACH (mark, &outline->marks)
        if (mark->at_seam || mark->duration_ns >= outline->least_ns)
            outline->marks.items[kept++] = *mark;
    outline->marks.count = kept;
}

void nsp_outline_add(struct nsp_outline *outline, struct nsp_outline_mark mark, size_t most)
{
    /* The callers of a deeper one are as long, and would fill the outline by themselves. */
    if (mark.depth > most || (!mark.at_seam && mark.duration_ns < outline->least_ns))
        return;
    NSP_PUSH(&outline->marks, mark);
    if (outline->marks.count >= outline->thin_at) {
        thin(outline, most);
        outline->thin_at = outline->marks.count + most;
    }
}

static struct nsp_outline_mark mark_of(const struct nsp_trace_event *event, enum nsp_times times)
{
    const struct nsp_span *span = event->span;
    struct nsp_outline_mark mark = {
        .thread = event->thread, .depth = event->depth, .kind = (uint8_t)event->kind};
    if (!span) {
        mark.start_ns = event->time_ns;
        mark.end_ns = event->time_ns + event->length_ns;
        mark.duration_ns = event->length_ns;
        return mark;
    }
    mark.start_ns = span->start_ns;
    mark.end_ns = span->end_ns;
    mark.function = span->function;
    mark.flags = (uint8_t)span->flags;
    if (event->kind == NSP_LEAVE) {
        mark.duration_ns = times == NSP_TIMES_RAW ? span->raw_ns : span->duration_ns;
        mark.error_ns = times == NSP_TIMES_RAW ? 0 : span->error_ns;
    }
    return mark;
}

/* Short ones are the recording of values, which is part of nearly every call that has them. */
#define LEAST_PAUSE_NS 20000

/* Where the walk's previous event ended, and how long it had waited by then. */
struct pause_watch {
    uint64_t time_ns, paused_ns;
};

static void add_pause(struct worker *worker, const struct nsp_walk *walk, uint64_t paused_ns,
                      struct pause_watch *watch)
{
    uint64_t length_ns = paused_ns - watch->paused_ns;
    if (length_ns >= LEAST_PAUSE_NS)
        nsp_outline_add(&worker->outline,
                        (struct nsp_outline_mark){.start_ns = watch->time_ns,
                                                  .end_ns = watch->time_ns + length_ns,
                                                  .duration_ns = length_ns,
                                                  .thread = walk->event.thread,
                                                  .kind = NSP_OUTLINE_PAUSE},
                        worker->reading->most);
    *watch = (struct pause_watch){walk->event.time_ns + walk->event.length_ns, paused_ns};
}

static void read_piece(struct worker *worker, const struct nsp_scan_piece *piece,
                       struct nsp_trace_file *file)
{
    const struct reading *reading = worker->reading;
    struct nsp_outline *outline = &worker->outline;
    struct nsp_focus focus = reading->focus;
    focus.to = piece->to;
    /* Deeper calls get no marks, and a walk would hold much for each. */
    size_t levels = reading->most + 1;
    if (!reading->guest_steps && (!focus.sieve.scope.depth || focus.sieve.scope.depth > levels))
        focus.sieve.scope.depth = levels;
    uint64_t from_ns = nsp_ns_of_steps(piece->from, reading->trace->whole->step_ns);
    uint64_t to_ns = piece->to == UINT64_MAX
                         ? UINT64_MAX
                         : nsp_ns_of_steps(piece->to, reading->trace->whole->step_ns);
    NSP_CLEANUP(nsp_walk_deinit) struct nsp_walk walk = {0};
    nsp_walk_init_through(&walk, reading->trace, &focus, piece->number, piece->from, file);
    walk.lane.thinner.is_raw =
        reading->times == NSP_TIMES_RAW && !reading->trace->focus.sieve.least_steps;
    if (reading->guest_steps)
        reading->guest.attach(reading->guest.context, worker->number,
                              (size_t)(piece - reading->pieces.items), &walk.lane,
                              reading->guest_steps, levels);
    struct pause_watch watch = {.time_ns = walk.now_ns};
    for (uint64_t events = 0; nsp_walk_next(&walk); events++) {
        if (events == reading->most_events) {
            outline->time.to_ns = walk.event.time_ns;
            break;
        }
        add_pause(worker, &walk, walk.event_sums.paused_ns, &watch);
        if (walk.event.kind == NSP_ENTER || walk.event.kind == NSP_MIGRATED)
            continue;
        struct nsp_outline_mark mark = mark_of(&walk.event, reading->times);
        mark.at_seam = (mark.flags & NSP_SPAN_BEGAN_EARLIER && mark.start_ns <= from_ns) ||
                       (mark.flags & NSP_SPAN_ENDS_LATER && mark.end_ns >= to_ns);
        nsp_outline_add(outline, mark, reading->most);
    }
    add_pause(worker, &walk, walk.sums.paused_ns, &watch);
    if (!worker->damage) {
        worker->damage = walk.lane.damage;
        walk.lane.damage = NULL;
    }
}

static void work(void *item)
{
    struct worker *worker = item;
    struct reading *reading = worker->reading;
    struct nsp_trace_file *file = nsp_trace_file_borrow(nsp_summary_file(reading->trace->whole));
    for (size_t next; (next = __atomic_fetch_add(&reading->next_piece, 1, __ATOMIC_RELAXED)) <
                      reading->pieces.count;)
        read_piece(worker, &reading->pieces.items[next], file);
    nsp_trace_file_close(file);
}

static int in_drawing_order(const void *left, const void *right)
{
    const struct nsp_outline_mark *a = left, *b = right;
    return a->thread != b->thread       ? NSP_COMPARE(a->thread, b->thread)
           : a->start_ns != b->start_ns ? NSP_COMPARE(a->start_ns, b->start_ns)
           : a->depth != b->depth       ? NSP_COMPARE(a->depth, b->depth)
           : a->end_ns != b->end_ns     ? NSP_COMPARE(a->end_ns, b->end_ns)
                                        : NSP_COMPARE(a->function, b->function);
}

static bool continues(const struct nsp_outline_mark *first, const struct nsp_outline_mark *rest)
{
    return rest->flags & NSP_SPAN_BEGAN_EARLIER && first->flags & NSP_SPAN_ENDS_LATER &&
           first->function == rest->function && first->end_ns == rest->start_ns;
}

/* Makes one mark again of each call that was read in several pieces. */
static void join_seams(struct nsp_outline_marks *marks)
{
    NSP_SORT(marks, in_drawing_order);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map unfinished = {0}; /* By thread and depth. */
    size_t kept = 0;
    NSP_EACH (mark, marks) {
        uint64_t key = (uint64_t)mark->thread << 32 | mark->depth;
        struct nsp_outline_mark *first =
            mark->at_seam ? nsp_map_get_pointer(&unfinished, key) : NULL;
        if (first && continues(first, mark)) {
            first->end_ns = mark->end_ns;
            first->duration_ns += mark->duration_ns;
            first->error_ns += mark->error_ns;
            first->flags = (uint8_t)((first->flags & NSP_SPAN_BEGAN_EARLIER) |
                                     (mark->flags & ~NSP_SPAN_BEGAN_EARLIER));
            continue;
        }
        if (mark->at_seam)
            nsp_map_put(&unfinished, key, (uintptr_t)&marks->items[kept]);
        marks->items[kept] = *mark;
        marks->items[kept++].at_seam = false;
    }
    marks->count = kept;
}

void nsp_outline_finish(struct nsp_outline *outline, size_t most)
{
    thin(outline, most); /* So that there is less to sort. */
    join_seams(&outline->marks);
    thin(outline, most);
}

static struct nsp_outline read_pieces(struct nsp_trace *trace, struct reading *reading,
                                      struct nsp_outline outline, size_t chunks)
{
    size_t count = nsp_parallel_pieces(NSP_MIN(reading->pieces.count, chunks / 4), 1);
    NSP_AUTO_FREE struct worker *workers = nsp_alloc(count, sizeof *workers);
    for (size_t i = 0; i < count; i++)
        workers[i] = (struct worker){reading, outline, NULL, i};
    nsp_progress_begin(trace->progress, chunks);
    nsp_parallel_run(work, workers, count, sizeof *workers);
    for (struct worker *worker = workers; worker < workers + count; worker++) {
        NSP_ABSORB(&outline.marks, &worker->outline.marks);
        outline.least_ns = NSP_MAX(outline.least_ns, worker->outline.least_ns);
        outline.time.to_ns = NSP_MIN(outline.time.to_ns, worker->outline.time.to_ns);
        nsp_trace_note_damage(trace, worker->damage);
    }
    NSP_RELEASE(&reading->pieces);
    nsp_outline_finish(&outline, reading->most);
    return outline;
}

/* A duration in steps that over `most` calls reach, and no more than need be; or 0. */
static uint64_t least_worth_reading(const struct nsp_function_rows *rows, size_t most)
{
    NSP_CLEANUP(nsp_histogram_deinit) struct nsp_histogram all = {0};
    uint64_t calls = 0;
    NSP_EACH (row, rows) {
        calls += row->figures.calls;
        if (row->durations)
            nsp_histogram_merge(&all, row->durations, &(size_t){0});
    }
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(&all, NSP_FINEST_BINS);
    uint64_t longer = 0;
    for (size_t i = bins.count; i-- > 0;) {
        longer += bins.items[i].count;
        if (longer > most)
            return NSP_MAX(bins.items[i].first, 1);
    }
    return calls > most;
}

struct nsp_outline nsp_outline_trace(struct nsp_trace *trace, const struct nsp_function_rows *rows,
                                     enum nsp_times times, size_t most, struct nsp_scan_guest guest)
{
    struct reading reading = {.trace = trace,
                              .guest = guest,
                              .focus = trace->focus,
                              .times = times,
                              .most = most,
                              .most_events = UINT64_MAX};
    uint64_t least = least_worth_reading(rows, most);
    struct nsp_outline outline = {.time = nsp_trace_focused_time(trace)};
    /* One thinner cannot go by both raw times and the filter's, which are net. */
    bool can_thin = guest.attach || times != NSP_TIMES_RAW || !trace->focus.sieve.least_steps;
    if (can_thin && least > reading.focus.sieve.least_steps) {
        *(guest.attach ? &reading.guest_steps : &reading.focus.sieve.least_steps) = least;
        /* The filter goes by whole steps, so it may drop what is a part of one longer. */
        outline.least_ns = nsp_ns_of_steps(least + 1, trace->whole->step_ns);
    }
    size_t chunks = nsp_scan_cut(trace, trace->focus.threads.items, trace->focus.threads.count,
                                 &reading.pieces);
    return read_pieces(trace, &reading, outline, chunks);
}

struct nsp_outline nsp_outline_thread(struct nsp_trace *trace, size_t thread,
                                      struct nsp_time_span time, enum nsp_times times, size_t most)
{
    struct reading reading = {.trace = trace,
                              .focus = trace->focus,
                              .times = times,
                              .most = most,
                              .most_events = MOST_EVENTS_OF_A_THREAD};
    uint64_t from = nsp_trace_step_at(trace, (double)time.from_ns);
    uint64_t to = nsp_trace_step_at(trace, (double)time.to_ns);
    NSP_PUSH(&reading.pieces, {.number = thread,
                               .from = NSP_MAX(from, trace->focus.from),
                               .to = NSP_MIN(to, trace->focus.to)});
    return read_pieces(trace, &reading, (struct nsp_outline){.time = time}, 1);
}

const struct nsp_outline_mark *nsp_outline_longest(const struct nsp_outline *outline,
                                                   uint32_t function)
{
    const struct nsp_outline_mark *longest = NULL;
    NSP_EACH (mark, &outline->marks)
        if (mark->kind == NSP_LEAVE && mark->function == function &&
            !(mark->flags & NSP_SPAN_ENDS_LATER) &&
            (!longest || mark->duration_ns > longest->duration_ns))
            longest = mark;
    return longest;
}

void nsp_outline_deinit(struct nsp_outline *outline)
{
    NSP_RELEASE(&outline->marks);
}
