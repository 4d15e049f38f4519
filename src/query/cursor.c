#include "query/cursor.h"

#include "base/heap.h"
#include "query/skim.h"
#include "trace/values.h"

struct nsp_cursor {
    struct nsp_trace *trace;
    struct nsp_focus own_focus;
    const struct nsp_focus *focus;
    enum nsp_order order;
    uint64_t from;
    const bool *wanted; /* By function; NULL for all. */
    /* Threads are taken up only when their time comes, so that few chunks are in memory. */
    struct NSP_VECTOR(struct waiting_thread) waiting; /* The next is last. */
    struct NSP_VECTOR(struct nsp_walk *) walks;       /* A heap, by the time of their events. */
    bool handed_out;                                  /* The first walk's event was. */
    struct nsp_error *damage;
    struct nsp_values arguments, result;
};

struct waiting_thread {
    uint64_t start_ns;
    size_t number;
};

static bool is_before(const struct nsp_walk *a, const struct nsp_walk *b)
{
    return a->event.time_ns != b->event.time_ns ? a->event.time_ns < b->event.time_ns
                                                : a->event.thread < b->event.thread;
}

static void end_walk(struct nsp_cursor *cursor, struct nsp_walk *walk)
{
    if (walk->lane.damage && !cursor->damage) {
        cursor->damage =
            nsp_error_create("%s is corrupt: %s", cursor->trace->path, walk->lane.damage->message);
        nsp_trace_note_damage(cursor->trace, walk->lane.damage);
        walk->lane.damage = NULL;
    }
    nsp_walk_deinit(walk);
    free(walk);
}

static void take_up_thread(struct nsp_cursor *cursor)
{
    struct nsp_walk *walk = nsp_alloc(1, sizeof *walk);
    nsp_walk_init(walk, cursor->trace, cursor->focus,
                  cursor->waiting.items[--cursor->waiting.count].number, cursor->from);
    if (!nsp_walk_next(walk)) {
        end_walk(cursor, walk);
        return;
    }
    NSP_HEAP_PUSH(&cursor->walks, is_before, walk);
}

static void end_walks(struct nsp_cursor *cursor)
{
    NSP_EACH (walk, &cursor->walks)
        end_walk(cursor, *walk);
    cursor->walks.count = cursor->waiting.count = 0;
    cursor->handed_out = false;
}

static int by_falling_start(const void *left, const void *right)
{
    const struct waiting_thread *a = left, *b = right;
    return a->start_ns != b->start_ns ? NSP_COMPARE(b->start_ns, a->start_ns)
                                      : NSP_COMPARE(b->number, a->number);
}

void nsp_cursor_seek(struct nsp_cursor *cursor, uint64_t time_ns)
{
    const struct nsp_trace *trace = cursor->trace;
    uint64_t from = nsp_trace_step_at(trace, (double)time_ns), chunks = 0;
    end_walks(cursor);
    cursor->from = NSP_MAX(from, cursor->focus->from);
    NSP_EACH (number, &cursor->focus->threads) {
        const struct nsp_trace_thread *thread = &trace->whole->catalog->threads.items[*number];
        if (thread->end_step < cursor->from || thread->start_step >= cursor->focus->to)
            continue;
        uint64_t start_ns = nsp_ns_of_steps(thread->start_step, trace->whole->step_ns);
        NSP_PUSH(&cursor->waiting, {cursor->order == NSP_BY_TIME ? start_ns : 0, *number});
        chunks += nsp_lane_chunks(nsp_trace_lane_source(trace, *number, NULL), cursor->from,
                                  cursor->focus->to, &(size_t){0});
    }
    NSP_SORT(&cursor->waiting, by_falling_start);
    nsp_progress_begin(trace->progress, chunks);
}

struct nsp_error *nsp_cursor_open(struct nsp_trace *trace, struct nsp_filter *filter,
                                  enum nsp_order order, struct nsp_cursor **out)
{
    NSP_TRY(nsp_trace_check_timeline(trace));
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = nsp_alloc(1, sizeof *cursor);
    *cursor = (struct nsp_cursor){.trace = trace, .focus = &trace->focus, .order = order};
    if (filter) {
        NSP_TRY(nsp_focus_init(&cursor->own_focus, trace, filter));
        cursor->focus = &cursor->own_focus;
    }
    nsp_cursor_seek(cursor, 0);
    *out = cursor;
    cursor = NULL;
    return NULL;
}

void nsp_cursor_close(struct nsp_cursor *cursor)
{
    if (!cursor)
        return;
    end_walks(cursor);
    NSP_RELEASE(&cursor->walks);
    NSP_RELEASE(&cursor->waiting);
    nsp_focus_deinit(&cursor->own_focus);
    nsp_values_deinit(&cursor->arguments);
    nsp_values_deinit(&cursor->result);
    nsp_error_destroy(cursor->damage);
    free(cursor);
}

void nsp_cursor_want(struct nsp_cursor *cursor, const bool *wanted)
{
    cursor->wanted = wanted;
}

static bool is_due(const struct nsp_cursor *cursor)
{
    return !cursor->walks.count ||
           (cursor->order == NSP_BY_TIME &&
            NSP_LAST(&cursor->waiting).start_ns <= cursor->walks.items[0]->event.time_ns);
}

const struct nsp_trace_event *nsp_cursor_next(struct nsp_cursor *cursor)
{
    if (cursor->handed_out) {
        if (cursor->wanted)
            nsp_walk_skim(cursor->walks.items[0], cursor->wanted);
        if (!nsp_walk_next(cursor->walks.items[0])) {
            end_walk(cursor, cursor->walks.items[0]);
            cursor->walks.items[0] = cursor->walks.items[--cursor->walks.count];
        }
        if (cursor->walks.count > 1)
            NSP_HEAP_SINK(&cursor->walks, is_before);
    }
    while (cursor->waiting.count && is_due(cursor))
        take_up_thread(cursor);
    cursor->handed_out = cursor->walks.count;
    return cursor->handed_out ? &cursor->walks.items[0]->event : NULL;
}

const struct nsp_span *nsp_cursor_next_span(struct nsp_cursor *cursor)
{
    for (const struct nsp_trace_event *event; (event = nsp_cursor_next(cursor));)
        if (event->span && event->kind != NSP_ENTER)
            return event->span;
    return NULL;
}

const struct nsp_trace_event *nsp_cursor_finish_call(struct nsp_cursor *cursor)
{
    struct nsp_walk *walk = cursor->walks.items[0];
    return nsp_walk_leaves_next(walk) && nsp_walk_next(walk) ? &walk->event : NULL;
}

struct nsp_odometer nsp_cursor_odometer(const struct nsp_cursor *cursor)
{
    return nsp_walk_odometer(cursor->walks.items[0]);
}

const struct nsp_counts *nsp_cursor_counts(const struct nsp_cursor *cursor)
{
    return &cursor->walks.items[0]->event_counts;
}

const struct nsp_walk *nsp_cursor_walk(const struct nsp_cursor *cursor)
{
    return cursor->walks.items[0];
}

const uint64_t *nsp_cursor_words(const struct nsp_cursor *cursor, size_t *count)
{
    *count = cursor->walks.items[0]->argument_count;
    return cursor->walks.items[0]->argument_words;
}

const struct nsp_error *nsp_cursor_error(const struct nsp_cursor *cursor)
{
    return cursor->damage;
}

static const struct nsp_trace_function *function_in_hand(const struct nsp_cursor *cursor)
{
    return &cursor->trace->whole->catalog->functions
                .items[cursor->walks.items[0]->event.span->function];
}

const struct nsp_value *nsp_cursor_arguments(struct nsp_cursor *cursor, size_t *count)
{
    const struct nsp_walk *walk = cursor->handed_out ? cursor->walks.items[0] : NULL;
    *count = 0;
    if (!walk || !walk->argument_count)
        return NULL;
    nsp_values_decode(&cursor->arguments, function_in_hand(cursor), false, walk->argument_words,
                      walk->argument_count);
    *count = cursor->arguments.count;
    return *count ? cursor->arguments.items : NULL;
}

const struct nsp_value *nsp_cursor_result(struct nsp_cursor *cursor)
{
    const struct nsp_walk *walk = cursor->handed_out ? cursor->walks.items[0] : NULL;
    if (!walk || !walk->result_count)
        return NULL;
    nsp_values_decode(&cursor->result, function_in_hand(cursor), true, walk->result_words,
                      walk->result_count);
    return cursor->result.count ? cursor->result.items : NULL;
}
