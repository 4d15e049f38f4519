/* Follows transactions through a cursor's events, and tells an observer what becomes of each.
 *
 *     while ((event = nsp_cursor_next(cursor)))
 *         nsp_txn_tracker_take(tracker, cursor, event);
 *     nsp_txn_tracker_finish(tracker);
 *
 * An end, a suspension or a passed point belongs to the thread's innermost open transaction of each
 * kind that it concerns. So one that has another of its own kind inside sees only that one's
 * bounds.
 */
#pragma once

#include "query/cursor.h"
#include "query/transactions/txn_sites.h"

/* Beyond these, the oldest is abandoned. */
enum {
    NSP_TXN_DEEPEST = 256, /* Of one kind, open on one thread. */
    NSP_TXN_MOST_SUSPENDED = 1 << 18,
};

/* Of the outermost calls only, since one of the heap's functions may call another. */
struct nsp_heap_use {
    uint64_t allocations, bytes, frees;
};

/* A segment's, or the sums of a transaction's so far. */
struct nsp_txn_times {
    uint64_t raw_ns;                /* Less any wait for the recorder. */
    uint64_t overhead_ns, error_ns; /* The estimated part of that which is hooks, and its bound. */
    uint64_t suspended_ns;
    uint64_t off_cpu_ns, preemptions, migrations; /* While it was on a thread. */
    struct nsp_heap_use heap;
};

static inline uint64_t nsp_txn_ns(const struct nsp_txn_times *times, enum nsp_times which)
{
    return times->raw_ns -
           (which == NSP_TIMES_RAW ? 0 : NSP_MIN(times->overhead_ns, times->raw_ns));
}

/* It saturates, since a request that fails may be of any size. */
static inline uint64_t nsp_heap_bytes_plus(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

static inline void nsp_txn_times_add(struct nsp_txn_times *sum, const struct nsp_txn_times *more)
{
    sum->raw_ns += more->raw_ns;
    sum->overhead_ns += more->overhead_ns;
    sum->error_ns += more->error_ns;
    sum->suspended_ns += more->suspended_ns;
    sum->off_cpu_ns += more->off_cpu_ns;
    sum->preemptions += more->preemptions;
    sum->migrations += more->migrations;
    sum->heap.allocations += more->heap.allocations;
    sum->heap.bytes = nsp_heap_bytes_plus(sum->heap.bytes, more->heap.bytes);
    sum->heap.frees += more->heap.frees;
}

struct nsp_txn_segment {
    uint32_t from, to; /* Points. */
    bool is_wait;      /* From a suspension to its resumption. */
    struct nsp_txn_times times;
};

static inline uint64_t nsp_txn_segment_key(const struct nsp_txn_segment *segment)
{
    return (uint64_t)segment->from << 32 | segment->to;
}

/* Why a transaction is incomplete. */
enum nsp_txn_flaw {
    NSP_TXN_WHOLE,
    NSP_TXN_NO_BEGIN,
    NSP_TXN_NO_END,
    NSP_TXN_NO_RESUME,
    NSP_TXN_CUT_BY_LOSS,
    NSP_TXN_CROWDED_OUT, /* By one of the limits above. */
    NSP_TXN_FLAWS
};

/* Read-only, but for `user`. It keeps its address until it completes or is abandoned. */
struct nsp_txn {
    /* The observer's, and at first NULL. The struct then serves for later transactions with this as
     * it was left, so that they can reuse its memory. */
    void *user;
    uint32_t kind;
    uint32_t point;                /* The latest, at which its present segment began. */
    uint32_t first_thread, thread; /* Where it began, and where it is or last was. */
    uint32_t depth;                /* That of the event which put it on this thread. */
    enum nsp_txn_flaw flaw;        /* One that has NSP_TXN_NO_BEGIN has it from the start. */
    uint64_t start_ns, point_ns;   /* On the timeline. */
    struct nsp_txn_times total;    /* Up to `point`. */
};

/* Each transaction begins, and at last either completes or is abandoned. */
enum nsp_txn_change {
    NSP_TXN_BEGINS,
    NSP_TXN_PASSES, /* A point. */
    NSP_TXN_SUSPENDS,
    NSP_TXN_RESUMES,
    NSP_TXN_COMPLETES,
    NSP_TXN_ABANDONED, /* It is incomplete. This alone may come with the cursor elsewhere. */
};

struct nsp_txn_observer {
    /* `segment` is the one that has just ended: NULL for NSP_TXN_BEGINS and NSP_TXN_ABANDONED. */
    void (*observe)(void *context, enum nsp_txn_change change, struct nsp_txn *txn,
                    const struct nsp_txn_segment *segment);
    void (*release)(void *user); /* For each that is not NULL, in the end. May be NULL. */
    void *context;
};

struct nsp_txns NSP_VECTOR(struct nsp_txn *);

struct nsp_txn_tracker;

/* Borrows `trace` and `sites`. */
struct nsp_txn_tracker *nsp_txn_tracker_create(const struct nsp_trace *trace,
                                               const struct nsp_txn_sites *sites,
                                               struct nsp_txn_observer observer);

/* Accepts NULL. Observes nothing more. */
void nsp_txn_tracker_destroy(struct nsp_txn_tracker *tracker);

static inline void nsp_txn_tracker_destroy_slot(struct nsp_txn_tracker **slot)
{
    nsp_txn_tracker_destroy(*slot);
}

/* `event` is the cursor's latest. */
void nsp_txn_tracker_take(struct nsp_txn_tracker *tracker, const struct nsp_cursor *cursor,
                          const struct nsp_trace_event *event);

/* Those that are on the thread, in the order they came. Valid until the next event is taken. */
const struct nsp_txns *nsp_txn_tracker_open(const struct nsp_txn_tracker *tracker, uint32_t thread);

/* Of those, the innermost of each kind, numbered from 0; NULL past the last. */
struct nsp_txn *nsp_txn_tracker_innermost(const struct nsp_txn_tracker *tracker, uint32_t thread,
                                          size_t number);

/* Abandons all that are open or suspended. */
void nsp_txn_tracker_finish(struct nsp_txn_tracker *tracker);
