#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize") /* As in analysis/call_stack.c. */
#endif

#include "query/skim.h"

enum {
    MOST_DEPTH = 32
};

/* Goes as far as it can, and leaves the walk's stops at the calls that are open there, or else at
 * that place. */
static void find_stops(struct nsp_walk *walk, const bool *wanted)
{
    NSP_RESERVE(&walk->stops, MOST_DEPTH);
    struct nsp_walk_stop *first = walk->stops.items, *next = first;
    const struct nsp_hook_costs *costs = walk->lane.costs;
    struct nsp_cost now = walk->time.now;
    uint64_t untimed = walk->time.untimed;
    struct nsp_event *event = walk->unread.items, *end = event + walk->unread.count;
    for (; event < end; event++) {
        if (event->kind == NSP_EVENT_ENTER) {
            if (NSP_UNLIKELY(wanted[event->function] || next == first + MOST_DEPTH))
                break;
            *next++ = (struct nsp_walk_stop){event, now, untimed};
        } else if (event->kind == NSP_EVENT_LEAVE && next > first) {
            next--;
        } else if ((event->kind == NSP_EVENT_COUNT && !wanted[event->function]) ||
                   event->kind == NSP_EVENT_TOUCH) {
            untimed++;
            continue;
        } else if (event->kind == NSP_EVENT_CLOSE && next > first) {
            next--;
            continue;
        } else if (event->kind != NSP_EVENT_TICK) {
            break;
        }
        now = nsp_cost_after_gap(now, costs, event->value, untimed, true);
        untimed = 0;
    }
    if (next == first)
        *next++ = (struct nsp_walk_stop){event, now, untimed};
    walk->stops.count = (size_t)(next - first);
}

void nsp_walk_skim(struct nsp_walk *walk, const bool *wanted)
{
    if (!walk->unread.count)
        return;
    /* The walk has taken the entry at the last stop, and cannot have passed the next. */
    if (walk->next_stop == walk->stops.count) {
        if (walk->unread.items->kind == NSP_EVENT_PROBE)
            return;
        walk->next_stop = walk->stops.count = 0;
        find_stops(walk, wanted);
    }
    const struct nsp_walk_stop *stop = &walk->stops.items[walk->next_stop++];
    if (stop->event == walk->unread.items)
        return;
    walk->time.now = stop->now;
    walk->time.untimed = stop->untimed;
    walk->now_ns =
        nsp_ns_of_steps(walk->lane.start + nsp_thread_time_steps(&walk->time), walk->step_ns);
    walk->unread.count -= (size_t)(stop->event - walk->unread.items);
    walk->unread.items = stop->event;
}
