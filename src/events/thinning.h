/* Drops a thread's short calls, and the hooks that begin and end none. What is left keeps its exact
 * times and costs. A call is held back until it has run long enough, or has ended. One that is
 * suspended is kept, since it may yet prove long. */
#pragma once

#include "events/open_calls.h"
#include "trace/counts.h"

/* Set the first four, and zero the rest. */
struct nsp_thinner {
    const struct nsp_hook_costs *costs; /* Borrowed. */
    uint64_t least;                     /* Steps, net of overhead. Only 0 keeps counted leaves. */
    bool is_raw;                        /* Then `least` includes the overhead. */
    bool sums_gaps;                     /* Shorter times off the CPU are given only as sums. */

    struct nsp_thread_time in, out; /* After the events taken, and after those given. */
    struct NSP_VECTOR(struct nsp_held_call) calls;
    uint64_t off_cpu, preemptions, migrations; /* The sums that are yet to be given. */
    struct nsp_count_sums counts;              /* Likewise. */
    size_t shown;                              /* The outermost calls, which have been given. */
    /* Events other than entries and ends, which wait for the calls around them. */
    struct NSP_VECTOR(struct nsp_held_event) held;
};

/* Appends to `out`. The events must nest. */
void nsp_thinner_apply(struct nsp_thinner *thinner, const struct nsp_event *events, size_t count,
                       struct nsp_events *out);

/* For a reader that follows the time anyway, and passes over short calls itself: takes one event,
 * after which the thread's time is what `in` has been set to. */
void nsp_thinner_take(struct nsp_thinner *thinner, struct nsp_event event, struct nsp_events *out);

/* Gives the open calls that are long enough once `steps` more have passed. */
void nsp_thinner_expect(struct nsp_thinner *thinner, uint64_t steps, struct nsp_events *out);

/* Gives the time that has passed since the last event, as far as no call is held back. */
void nsp_thinner_catch_up(struct nsp_thinner *thinner, struct nsp_events *out);

void nsp_thinner_deinit(struct nsp_thinner *thinner);
