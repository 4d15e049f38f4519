/* Turns one thread's filtered events into the events and spans of <nanospan/trace.h>. */
#pragma once

#include "query/cursor.h"

/* Running sums, whose differences give a span's. */
struct nsp_walk_sums {
    uint64_t paused_ns, off_cpu_ns, long_gaps_ns;
    uint64_t preemptions, migrations;
};

struct nsp_walk_call {
    struct nsp_span span;
    struct nsp_cost start;
    struct nsp_walk_sums sums;
    uint64_t inner_ns, inner_overhead, inner_instructions; /* Of the spans directly inside. */
    size_t first_word;                                     /* Of its arguments. */
};

/* An unread event, and the thread's time before it. */
struct nsp_walk_stop {
    struct nsp_event *event;
    struct nsp_cost now;
    uint64_t untimed;
};

struct nsp_walk {
    struct nsp_trace_event event; /* The latest. */
    /* Its call's values. */
    const uint64_t *argument_words, *result_words;
    size_t argument_count, result_count;
    /* The thread's at that event; those below may have gone on since. */
    struct nsp_cost event_cost;
    struct nsp_walk_sums event_sums;
    struct nsp_cost span_cost; /* Of the latest call that ended. */

    struct nsp_lane lane;
    struct nsp_event_run unread;
    double step_ns;
    bool has_instructions;
    const struct nsp_summary *delays; /* NULL if it waits for no traced thread. */
    uint64_t least_ns;
    struct nsp_thread_time time;
    uint64_t now_ns;
    struct nsp_walk_sums sums;
    struct NSP_VECTOR(struct nsp_walk_call) calls;
    struct nsp_span leaf;
    struct NSP_VECTOR(uint64_t) arguments, results, data;

    struct NSP_VECTOR(
        struct nsp_walk_stop) stops; /* For skim.h: where it has found that it must. */
    size_t next_stop;

    size_t fault_counter;
    struct nsp_count_sums later_counts; /* Since the latest event, */
    struct nsp_counts event_counts;     /* and until it. */
};

/* Borrows the trace and the focus. `from` is a step. */
void nsp_walk_init(struct nsp_walk *walk, const struct nsp_trace *trace,
                   const struct nsp_focus *focus, size_t thread, uint64_t from);

/* With a reader of its own, so that several can run at once. */
void nsp_walk_init_through(struct nsp_walk *walk, const struct nsp_trace *trace,
                           const struct nsp_focus *focus, size_t thread, uint64_t from,
                           struct nsp_trace_file *file);

/* For a walk that has ended: gives it whole calls to go through, which it borrows. They start at
 * `step`, when the thread's hooks have cost `hooks`. */
void nsp_walk_replay(struct nsp_walk *walk, struct nsp_event_run events, uint64_t step,
                     struct nsp_cost hooks);

/* Sets `event`; false at the end. */
bool nsp_walk_next(struct nsp_walk *walk);

/* After an NSP_ENTER: whether the next event is its NSP_LEAVE. */
bool nsp_walk_leaves_next(const struct nsp_walk *walk);

struct nsp_odometer nsp_walk_odometer(const struct nsp_walk *walk);

void nsp_walk_deinit(struct nsp_walk *walk);
