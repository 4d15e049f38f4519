/* How events move a thread's time. */
#pragma once

#include "events/hook_costs.h"
#include "trace/event.h"

/* Since the thread began, or since whoever follows it did. */
struct nsp_thread_time {
    struct nsp_cost now;
    uint64_t untimed; /* Hooks since then, which the next gap will be charged for. */
    uint64_t paused;
};

static inline void nsp_thread_time_pass(struct nsp_thread_time *time,
                                        const struct nsp_hook_costs *costs, struct nsp_event event)
{
    if (nsp_event_is(event, NSP_PASSES_TIME)) {
        time->now = nsp_cost_after_gap(time->now, costs, event.value, time->untimed,
                                       nsp_event_is(event, NSP_TIMED_HOOKS));
        time->untimed = 0;
    } else if (nsp_event_is(event, NSP_UNTIMED_HOOKS)) {
        time->untimed++;
    } else if (event.kind == NSP_EVENT_PAUSE) {
        time->paused += event.value;
    } else if (event.kind == NSP_EVENT_OVERHEAD) {
        time->now.overhead += nsp_from_zigzag(event.value);
    } else if (event.kind == NSP_EVENT_ERROR) {
        time->now.error += nsp_from_zigzag(event.value);
    }
}

/* How far it has come along the timeline. */
static inline uint64_t nsp_thread_time_steps(const struct nsp_thread_time *time)
{
    return time->now.steps + time->paused;
}

/* Less overhead, rounded, and never below zero. */
static inline uint64_t nsp_net_steps(struct nsp_cost cost)
{
    uint64_t overhead = (cost.overhead + NSP_STEP_FRACTIONS / 2) / NSP_STEP_FRACTIONS;
    return cost.steps - NSP_MIN(overhead, cost.steps);
}
