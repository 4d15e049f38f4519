#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize") /* As in analysis/call_stack.c. */
#endif

#include "query/transactions/txn_tracker.h"

#include "query/gaps.h"

struct tracked {
    struct nsp_txn txn;           /* First, so that each converts to the other. */
    struct nsp_odometer odometer; /* Its thread's, at its latest point. */
    struct nsp_heap_use heap;     /* Since that point. */
    /* Its neighbours in a queue: of its kind on its thread, or of all that are suspended. */
    struct tracked *older, *newer;
    uint64_t key; /* While it is suspended. */
};

struct queue {
    struct tracked *oldest, *newest;
    uint32_t count, kind;
};

struct heap_call {
    uint64_t bytes;
    uint32_t depth;
    bool is_open, is_calloc;
};

struct thread {
    struct nsp_txns open;
    struct NSP_VECTOR(struct queue) kinds; /* Those of `open`. None is empty. */
    struct heap_call heap_call;            /* The outermost that is open. */
};

struct nsp_txn_tracker {
    const struct nsp_trace *trace;
    const struct nsp_txn_site *sites;
    struct nsp_txn_observer observer;
    struct thread *threads;
    size_t thread_count;
    struct nsp_gaps gaps;
    struct queue suspended;
    struct nsp_map suspended_by_key;
    struct NSP_VECTOR(struct tracked *) spare;
};

/* An event at a site. */
struct hit {
    const struct nsp_trace_event *event;
    struct thread *thread;
    struct nsp_odometer odometer;
    uint32_t kind, point;
};

static inline void enqueue(struct queue *queue, struct tracked *tracked)
{
    tracked->older = queue->newest;
    tracked->newer = NULL;
    *(queue->newest ? &queue->newest->newer : &queue->oldest) = tracked;
    queue->newest = tracked;
    queue->count++;
}

static inline void dequeue(struct queue *queue, const struct tracked *tracked)
{
    *(tracked->older ? &tracked->older->newer : &queue->oldest) = tracked->newer;
    *(tracked->newer ? &tracked->newer->older : &queue->newest) = tracked->older;
    queue->count--;
}

static inline void tell(const struct nsp_txn_tracker *tracker, enum nsp_txn_change change,
                        struct tracked *tracked, const struct nsp_txn_segment *segment)
{
    tracker->observer.observe(tracker->observer.context, change, &tracked->txn, segment);
}

/* It must be in no queue. */
static void abandon(struct nsp_txn_tracker *tracker, struct tracked *tracked,
                    enum nsp_txn_flaw flaw)
{
    if (tracked->txn.flaw == NSP_TXN_WHOLE)
        tracked->txn.flaw = flaw;
    tell(tracker, NSP_TXN_ABANDONED, tracked, NULL);
    NSP_PUSH(&tracker->spare, tracked);
}

static inline struct queue *queue_of(const struct thread *thread, uint32_t kind)
{
    for (size_t i = thread->kinds.count; i-- > 0;)
        if (thread->kinds.items[i].kind == kind)
            return &thread->kinds.items[i];
    return NULL;
}

static inline void take_off_thread(struct thread *thread, struct queue *queue,
                                   struct tracked *tracked)
{
    dequeue(queue, tracked);
    if (!queue->count && queue != &thread->kinds.items[--thread->kinds.count])
        *queue = thread->kinds.items[thread->kinds.count];
    struct nsp_txn *moved = thread->open.items[--thread->open.count];
    for (size_t at = thread->open.count; moved != &tracked->txn;) {
        struct nsp_txn *before = thread->open.items[--at];
        thread->open.items[at] = moved;
        moved = before;
    }
}

/* Field by field, as in walk.c. */
static inline void note_odometer(struct tracked *tracked, const struct hit *hit)
{
    const struct nsp_odometer *now = &hit->odometer;
    tracked->odometer.paused_ns = now->paused_ns;
    tracked->odometer.overhead_ns = now->overhead_ns;
    tracked->odometer.error_ns = now->error_ns;
    tracked->odometer.off_cpu_ns = now->off_cpu_ns;
    tracked->odometer.preemptions = now->preemptions;
    tracked->odometer.migrations = now->migrations;
    tracked->heap = (struct nsp_heap_use){0};
}

static inline void put_on_thread(struct nsp_txn_tracker *tracker, const struct hit *hit,
                                 struct tracked *tracked)
{
    struct thread *thread = hit->thread;
    struct queue *queue = queue_of(thread, hit->kind);
    if (!queue) {
        NSP_RESERVE(&thread->kinds, 1);
        queue = &thread->kinds.items[thread->kinds.count++];
        *queue = (struct queue){.kind = hit->kind};
    } else if (queue->count == NSP_TXN_DEEPEST) {
        struct tracked *oldest = queue->oldest;
        take_off_thread(thread, queue, oldest);
        abandon(tracker, oldest, NSP_TXN_CROWDED_OUT);
    }
    enqueue(queue, tracked);
    NSP_PUSH(&thread->open, &tracked->txn);
    tracked->txn.thread = hit->event->thread;
    tracked->txn.depth = hit->event->depth;
    note_odometer(tracked, hit);
}

static inline uint64_t less(uint64_t a, uint64_t b)
{
    return a - NSP_MIN(a, b);
}

static inline void move_to(struct nsp_txn *txn, const struct hit *hit)
{
    txn->point = hit->point;
    txn->point_ns = hit->event->time_ns;
}

/* Ends the segment that it has been in on this thread. */
static inline void reach(struct tracked *tracked, const struct hit *hit,
                         struct nsp_txn_segment *segment)
{
    struct nsp_txn *txn = &tracked->txn;
    const struct nsp_odometer *now = &hit->odometer, *then = &tracked->odometer;
    struct nsp_txn_times *times = &segment->times;
    segment->from = txn->point;
    segment->to = hit->point;
    segment->is_wait = false;
    times->raw_ns = less(hit->event->time_ns - txn->point_ns, now->paused_ns - then->paused_ns);
    times->overhead_ns = less(now->overhead_ns, then->overhead_ns);
    times->error_ns = less(now->error_ns, then->error_ns);
    times->suspended_ns = 0;
    times->off_cpu_ns = now->off_cpu_ns - then->off_cpu_ns;
    times->preemptions = now->preemptions - then->preemptions;
    times->migrations = now->migrations - then->migrations;
    times->heap = tracked->heap;
    nsp_txn_times_add(&txn->total, times);
    note_odometer(tracked, hit);
    move_to(txn, hit);
}

static inline void pass(struct nsp_txn_tracker *tracker, const struct hit *hit)
{
    NSP_EACH (queue, &hit->thread->kinds) {
        struct nsp_txn_segment segment;
        reach(queue->newest, hit, &segment);
        tell(tracker, NSP_TXN_PASSES, queue->newest, &segment);
    }
}

static inline struct tracked *begin(struct nsp_txn_tracker *tracker, const struct hit *hit,
                                    enum nsp_txn_flaw flaw)
{
    struct tracked *tracked = tracker->spare.count ? tracker->spare.items[--tracker->spare.count]
                                                   : nsp_alloc(1, sizeof *tracked);
    struct nsp_txn *txn = &tracked->txn;
    txn->kind = hit->kind;
    txn->flaw = flaw;
    txn->first_thread = hit->event->thread;
    txn->start_ns = hit->event->time_ns;
    txn->total = (struct nsp_txn_times){0};
    move_to(txn, hit);
    put_on_thread(tracker, hit, tracked);
    tell(tracker, NSP_TXN_BEGINS, tracked, NULL);
    return tracked;
}

/* Takes the innermost of its kind off the thread. If there is none, its begin was not seen. */
static inline struct tracked *take_innermost(struct nsp_txn_tracker *tracker, const struct hit *hit,
                                             struct nsp_txn_segment *segment)
{
    struct queue *queue = queue_of(hit->thread, hit->kind);
    if (NSP_UNLIKELY(!queue)) {
        begin(tracker, hit, NSP_TXN_NO_BEGIN);
        queue = &NSP_LAST(&hit->thread->kinds);
    }
    struct tracked *tracked = queue->newest;
    take_off_thread(hit->thread, queue, tracked);
    reach(tracked, hit, segment);
    return tracked;
}

/* Its end may be another's. One that was set aside may have gone on on any thread meanwhile. */
static bool is_cut(const struct nsp_txn_tracker *tracker, const struct nsp_txn *txn)
{
    const struct nsp_thread_row *thread = &tracker->trace->whole->threads.items[txn->thread];
    bool stayed = txn->thread == txn->first_thread && !txn->total.suspended_ns;
    return nsp_gaps_cut(&tracker->gaps, thread->pid, stayed ? thread->tid : 0, txn->start_ns,
                        txn->point_ns);
}

static inline void end(struct nsp_txn_tracker *tracker, const struct hit *hit, bool seen)
{
    struct nsp_txn_segment segment;
    struct tracked *tracked = take_innermost(tracker, hit, &segment);
    if (NSP_UNLIKELY(tracker->gaps.lists.count) && is_cut(tracker, &tracked->txn))
        tracked->txn.flaw = NSP_TXN_CUT_BY_LOSS;
    if (NSP_UNLIKELY(!seen || tracked->txn.flaw != NSP_TXN_WHOLE)) {
        abandon(tracker, tracked, NSP_TXN_NO_END);
        return;
    }
    tell(tracker, NSP_TXN_COMPLETES, tracked, &segment);
    NSP_PUSH(&tracker->spare, tracked);
}

/* Exact within one process and kind, and wide enough to stand for all three. */
static uint64_t key_of(const struct nsp_txn_tracker *tracker, const struct nsp_cursor *cursor,
                       const struct hit *hit)
{
    size_t count;
    const uint64_t *words = nsp_cursor_words(cursor, &count);
    uint64_t pid = tracker->trace->whole->threads.items[hit->event->thread].pid;
    uint64_t scope = (pid << 32 | hit->kind) * 0x9e3779b97f4a7c15U;
    return (count ? words[0] : 0) ^ (scope ^ scope >> 32) * 0xd6e8feb86659fd93U;
}

static struct tracked *wake(struct nsp_txn_tracker *tracker, struct tracked *tracked)
{
    nsp_map_remove(&tracker->suspended_by_key, tracked->key);
    dequeue(&tracker->suspended, tracked);
    return tracked;
}

static void suspend(struct nsp_txn_tracker *tracker, const struct hit *hit, uint64_t key)
{
    struct tracked *namesake = nsp_map_get_pointer(&tracker->suspended_by_key, key);
    if (namesake)
        abandon(tracker, wake(tracker, namesake), NSP_TXN_NO_RESUME);
    else if (tracker->suspended.count == NSP_TXN_MOST_SUSPENDED)
        abandon(tracker, wake(tracker, tracker->suspended.oldest), NSP_TXN_CROWDED_OUT);
    struct nsp_txn_segment segment;
    struct tracked *tracked = take_innermost(tracker, hit, &segment);
    tracked->key = key;
    enqueue(&tracker->suspended, tracked);
    nsp_map_put(&tracker->suspended_by_key, key, (uintptr_t)tracked);
    tell(tracker, NSP_TXN_SUSPENDS, tracked, &segment);
}

static void resume(struct nsp_txn_tracker *tracker, const struct hit *hit, uint64_t key)
{
    struct tracked *tracked = nsp_map_get_pointer(&tracker->suspended_by_key, key);
    if (!tracked || tracked->txn.kind != hit->kind) {
        begin(tracker, hit, NSP_TXN_NO_BEGIN);
        return;
    }
    struct nsp_txn *txn = &wake(tracker, tracked)->txn;
    uint64_t ns = less(hit->event->time_ns, txn->point_ns);
    struct nsp_txn_segment wait = {
        txn->point, hit->point, true, {.raw_ns = ns, .suspended_ns = ns}};
    nsp_txn_times_add(&txn->total, &wait.times);
    move_to(txn, hit);
    put_on_thread(tracker, hit, tracked);
    tell(tracker, NSP_TXN_RESUMES, tracked, &wait);
}

static inline void take_call(struct nsp_txn_tracker *tracker, struct hit *hit,
                             const struct nsp_txn_site *site)
{
    const struct nsp_trace_event *event = hit->event;
    uint32_t flags = event->span->flags;
    if (event->kind == NSP_ENTER) {
        if (site->actions & NSP_SITE_PASSED)
            pass(tracker, hit);
        begin(tracker, hit, flags & NSP_SPAN_BEGAN_EARLIER ? NSP_TXN_NO_BEGIN : NSP_TXN_WHOLE);
    } else if (event->kind == NSP_LEAVE) {
        hit->point = site->return_point;
        if (queue_of(hit->thread, hit->kind)) /* Else it was crowded out. */
            end(tracker, hit, !(flags & (NSP_SPAN_ENDS_LATER | NSP_SPAN_END_UNSEEN)));
        if (site->actions & NSP_SITE_PASSED)
            pass(tracker, hit);
    }
}

static inline void take_probe(struct nsp_txn_tracker *tracker, const struct nsp_cursor *cursor,
                              const struct hit *hit, uint32_t actions)
{
    /* One that both ends and begins has nothing to end at its first hit. */
    if (actions & NSP_SITE_ENDS &&
        (!(actions & NSP_SITE_BEGINS) || queue_of(hit->thread, hit->kind)))
        end(tracker, hit, true);
    else if (actions & NSP_SITE_SUSPENDS)
        suspend(tracker, hit, key_of(tracker, cursor, hit));
    if (actions & NSP_SITE_PASSED)
        pass(tracker, hit);
    if (actions & NSP_SITE_BEGINS)
        begin(tracker, hit, NSP_TXN_WHOLE);
    else if (actions & NSP_SITE_RESUMES)
        resume(tracker, hit, key_of(tracker, cursor, hit));
}

/* calloc ends in a jump to memset, so it may seem to last into the program's next calls. */
static bool serves(const struct heap_call *outer, uint8_t role, uint64_t bytes)
{
    return outer->is_open &&
           (!outer->is_calloc || (role == NSP_ALLOCATES && bytes == outer->bytes));
}

static void take_heap_call(struct thread *thread, const struct nsp_cursor *cursor,
                           const struct nsp_trace_event *event, uint8_t role)
{
    if (event->kind == NSP_LEAVE && event->depth == thread->heap_call.depth)
        thread->heap_call.is_open = false;
    if (event->kind != NSP_ENTER)
        return;
    size_t count = 0;
    const uint64_t *factors = role == NSP_ALLOCATES ? nsp_cursor_words(cursor, &count) : NULL;
    uint64_t bytes = count > 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_mul_overflow(bytes, factors[i], &bytes))
            bytes = UINT64_MAX;
    if (serves(&thread->heap_call, role, bytes))
        return;
    thread->heap_call = (struct heap_call){bytes, event->depth, true, count > 1};
    if (event->span->flags & NSP_SPAN_BEGAN_EARLIER)
        return;
    NSP_EACH (txn, &thread->open) {
        struct nsp_heap_use *heap = &((struct tracked *)*txn)->heap;
        heap->allocations += role == NSP_ALLOCATES;
        heap->frees += role == NSP_FREES;
        heap->bytes = nsp_heap_bytes_plus(heap->bytes, bytes);
    }
}

void nsp_txn_tracker_take(struct nsp_txn_tracker *tracker, const struct nsp_cursor *cursor,
                          const struct nsp_trace_event *event)
{
    const struct nsp_txn_site *site = event->span ? &tracker->sites[event->span->function] : NULL;
    if (site && NSP_UNLIKELY(site->heap_role))
        take_heap_call(&tracker->threads[event->thread], cursor, event, site->heap_role);
    if (!site || !site->actions)
        return;
    struct hit hit = {event, &tracker->threads[event->thread], nsp_cursor_odometer(cursor),
                      site->kind, site->point};
    if (site->actions & NSP_SITE_CALL)
        take_call(tracker, &hit, site);
    else if (event->kind == NSP_PROBE_HIT)
        take_probe(tracker, cursor, &hit, site->actions);
}

const struct nsp_txns *nsp_txn_tracker_open(const struct nsp_txn_tracker *tracker, uint32_t thread)
{
    return &tracker->threads[thread].open;
}

struct nsp_txn *nsp_txn_tracker_innermost(const struct nsp_txn_tracker *tracker, uint32_t thread,
                                          size_t number)
{
    const struct thread *own = &tracker->threads[thread];
    return number < own->kinds.count ? &own->kinds.items[number].newest->txn : NULL;
}

void nsp_txn_tracker_finish(struct nsp_txn_tracker *tracker)
{
    for (size_t i = 0; i < tracker->thread_count; i++) {
        struct thread *thread = &tracker->threads[i];
        thread->kinds.count = 0;
        while (thread->open.count)
            abandon(tracker, (struct tracked *)thread->open.items[--thread->open.count],
                    NSP_TXN_NO_END);
    }
    while (tracker->suspended.oldest)
        abandon(tracker, wake(tracker, tracker->suspended.oldest), NSP_TXN_NO_RESUME);
}

struct nsp_txn_tracker *nsp_txn_tracker_create(const struct nsp_trace *trace,
                                               const struct nsp_txn_sites *sites,
                                               struct nsp_txn_observer observer)
{
    struct nsp_txn_tracker *tracker = nsp_alloc(1, sizeof *tracker);
    size_t count = trace->whole->threads.count;
    *tracker = (struct nsp_txn_tracker){.trace = trace,
                                        .sites = sites->by_function,
                                        .observer = observer,
                                        .threads = nsp_alloc(count, sizeof *tracker->threads),
                                        .thread_count = count};
    nsp_gaps_init(&tracker->gaps, trace->whole);
    return tracker;
}

static void ignore(void *context, enum nsp_txn_change change, struct nsp_txn *txn,
                   const struct nsp_txn_segment *segment)
{
    (void)context, (void)change, (void)txn, (void)segment;
}

void nsp_txn_tracker_destroy(struct nsp_txn_tracker *tracker)
{
    if (!tracker)
        return;
    tracker->observer.observe = ignore;
    nsp_txn_tracker_finish(tracker);
    NSP_EACH (tracked, &tracker->spare) {
        if ((*tracked)->txn.user && tracker->observer.release)
            tracker->observer.release((*tracked)->txn.user);
        free(*tracked);
    }
    for (size_t i = 0; i < tracker->thread_count; i++) {
        NSP_RELEASE(&tracker->threads[i].open);
        NSP_RELEASE(&tracker->threads[i].kinds);
    }
    NSP_RELEASE(&tracker->spare);
    nsp_map_deinit(&tracker->suspended_by_key);
    nsp_gaps_deinit(&tracker->gaps);
    free(tracker->threads);
    free(tracker);
}
