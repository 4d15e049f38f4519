#include "events/time_range.h"

/* The first `steps` of an event's time, without its hook. */
static struct nsp_event start_of(struct nsp_event event, uint64_t steps)
{
    bool has_hook = nsp_event_is(event, NSP_TIMED_HOOKS) || !nsp_event_steps(event);
    return (struct nsp_event){steps, 0, has_hook ? NSP_EVENT_ELAPSE : event.kind};
}

/* Passes the events before `limit`, and returns how many they are. */
static size_t pass_until(struct nsp_time_range *range, struct nsp_event_run events, uint64_t limit)
{
    uint64_t left = limit - NSP_MIN(range->step, limit), room = left;
    size_t count = 0, depth = range->depth;
    for (; count < events.count && nsp_event_steps(events.items[count]) < left; count++) {
        left -= nsp_event_steps(events.items[count]);
        depth += (size_t)nsp_event_nesting(events.items[count]);
    }
    range->step += room - left;
    range->depth = depth;
    return count;
}

/* `first` is the event that reaches the range, and is left with the time that lies in it. */
static void begin(struct nsp_time_range *range, struct nsp_event *first, struct nsp_events *out)
{
    struct nsp_open_calls *before = &range->before;
    if (range->step < range->from) {
        struct nsp_event outside = start_of(*first, range->from - range->step);
        nsp_open_calls_apply(before, range->costs, &outside, 1);
        first->value -= outside.value;
        range->step = range->from;
    }
    NSP_AUTO_FREE struct nsp_run *runs = nsp_alloc(range->depth, sizeof *runs);
    nsp_open_calls_runs(before, range->depth, runs);
    for (size_t depth = 1; depth <= range->depth; depth++) {
        nsp_add_resume(out, before->frames.items[depth].function, runs[depth - 1]);
        nsp_open_calls_add_arguments(before, depth, out);
    }
    nsp_open_calls_deinit(before);
    range->begun = true;
}

struct nsp_event_run nsp_time_range_apply(struct nsp_time_range *range, struct nsp_event_run events,
                                          struct nsp_events *spare)
{
    spare->count = 0;
    if (!range->begun) {
        size_t skipped = pass_until(range, events, range->from);
        nsp_open_calls_apply(&range->before, range->costs, events.items, skipped);
        if (skipped == events.count)
            return (struct nsp_event_run){0};
        events = (struct nsp_event_run){events.items + skipped, events.count - skipped};
        begin(range, events.items, spare);
    }
    size_t count = range->to == UINT64_MAX ? events.count : pass_until(range, events, range->to);
    if (count == events.count && !spare->count)
        return events;
    for (size_t i = 0; i < count; i++)
        NSP_PUSH(spare, events.items[i]);
    if (count < events.count) {
        if (range->step < range->to)
            NSP_PUSH(spare, start_of(events.items[count], range->to - range->step));
        for (; range->depth; range->depth--)
            NSP_PUSH(spare, {.kind = NSP_EVENT_SUSPEND});
        range->ended = true;
    }
    return (struct nsp_event_run){spare->items, spare->count};
}

void nsp_time_range_deinit(struct nsp_time_range *range)
{
    nsp_open_calls_deinit(&range->before);
}
