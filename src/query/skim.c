#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize") /* As in analysis/call_stack.c. */
#endif

#include "query/skim.h"

enum {
    /* A call that cannot be passed is looked at again from within, so this bounds the repeats. */
    MOST_DEPTH = 24,
    PLAIN = 1 << NSP_EVENT_ENTER | 1 << NSP_EVENT_LEAVE | 1 << NSP_EVENT_CLOSE |
            1 << NSP_EVENT_TICK | NSP_UNTIMED_HOOKS,
    NAMES_FUNCTION = 1 << NSP_EVENT_ENTER | 1 << NSP_EVENT_COUNT,
};

static size_t count_unwanted(struct nsp_event_run events, const bool *wanted)
{
    size_t whole = 0;
    uint32_t depth = 0; /* It wraps at the end of a call that began before. */
    for (size_t i = 0; i < events.count; i++) {
        struct nsp_event event = events.items[i];
        depth += (uint32_t)nsp_event_nesting(event);
        if (!nsp_event_is(event, PLAIN) || depth > MOST_DEPTH ||
            (nsp_event_is(event, NAMES_FUNCTION) &
             wanted[event.function]) /* No branch to mispredict. */)
            break;
        whole = depth ? whole : i + 1;
    }
    return whole;
}

void nsp_walk_skim(struct nsp_walk *walk, const bool *wanted)
{
    size_t count = count_unwanted(walk->unread, wanted);
    if (!count)
        return;
    struct nsp_thread_time time = walk->time;
    for (size_t i = 0; i < count; i++)
        nsp_thread_time_pass(&time, walk->lane.costs, walk->unread.items[i]);
    walk->time = time;
    walk->now_ns = nsp_ns_of_steps(walk->lane.start + nsp_thread_time_steps(&time), walk->step_ns);
    walk->unread = (struct nsp_event_run){walk->unread.items + count, walk->unread.count - count};
}
