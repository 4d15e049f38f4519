#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize") /* As in analysis/call_stack.c. */
#endif

#include "events/thinning.h"

enum {
    SUMMED_GAPS = 8,
    /* These concern the thread rather than a call. */
    OUTLASTS_CALL = NSP_SCHEDULING | NSP_SCHEDULING_SUMS | NSP_PROBING | 1 << NSP_EVENT_COUNTER,
};

struct nsp_held_call {
    struct nsp_cost start;
    uint64_t paused;
    uint64_t earlier; /* For a resumed one. */
    size_t first_held;
    uint32_t function, kind;
};

/* With the thread's time just after it. */
struct nsp_held_event {
    struct nsp_cost now;
    uint64_t paused;
    struct nsp_event event;
};

static void give(struct nsp_thinner *thinner, struct nsp_event event, struct nsp_events *out)
{
    nsp_thread_time_pass(&thinner->out, thinner->costs, event);
    NSP_PUSH(out, event);
}

static void give_sums(struct nsp_thinner *thinner, struct nsp_events *out)
{
    const struct nsp_event sums[] = {{thinner->off_cpu, 0, NSP_EVENT_WAS_OFF_CPU},
                                     {thinner->preemptions, 0, NSP_EVENT_WAS_PREEMPTED},
                                     {thinner->migrations, 0, NSP_EVENT_WAS_MIGRATED}};
    for (size_t i = 0; i < NSP_LENGTH(sums); i++)
        if (sums[i].value)
            NSP_PUSH(out, sums[i]);
    thinner->off_cpu = thinner->preemptions = thinner->migrations = 0;
}

/* Gives `event` such that the thread's time is then `now`. The differences go before it, where they
 * belong to the calls that were open while the dropped ones ran. */
static void give_at(struct nsp_thinner *thinner, struct nsp_event event, struct nsp_cost now,
                    uint64_t paused, struct nsp_events *out)
{
    if (thinner->off_cpu | thinner->migrations)
        give_sums(thinner, out);
    while (thinner->counts.advanced)
        NSP_PUSH(out, nsp_count_sums_give(&thinner->counts));
    if (paused != thinner->out.paused)
        give(thinner, (struct nsp_event){paused - thinner->out.paused, 0, NSP_EVENT_PAUSE}, out);
    uint64_t gap = now.steps - thinner->out.now.steps;
    if (nsp_event_is(event, NSP_TIMED_HOOKS) || event.kind == NSP_EVENT_ELAPSE)
        event.value = gap;
    gap -= nsp_event_is(event, NSP_PASSES_TIME) ? event.value : 0;
    if (gap)
        give(thinner, (struct nsp_event){gap, 0, NSP_EVENT_ELAPSE}, out);
    struct nsp_thread_time after = thinner->out;
    nsp_thread_time_pass(&after, thinner->costs, event);
    struct nsp_cost missing = nsp_cost_minus(now, after.now);
    if (missing.overhead)
        give(thinner, (struct nsp_event){nsp_to_zigzag(missing.overhead), 0, NSP_EVENT_OVERHEAD},
             out);
    if (missing.error)
        give(thinner, (struct nsp_event){nsp_to_zigzag(missing.error), 0, NSP_EVENT_ERROR}, out);
    give(thinner, event, out);
}

static void give_held(struct nsp_thinner *thinner, const struct nsp_held_event *held,
                      struct nsp_events *out)
{
    struct nsp_event event = held->event;
    if (event.kind == NSP_EVENT_COUNTER) {
        nsp_count_sums_take(&thinner->counts, event);
        return;
    }
    if (!thinner->sums_gaps || !nsp_event_is(event, NSP_SCHEDULING) ||
        nsp_event_steps(event) >= thinner->least) {
        give_at(thinner, event, held->now, held->paused, out);
        return;
    }
    thinner->off_cpu += nsp_event_steps(event);
    thinner->preemptions += event.kind == NSP_EVENT_PREEMPTED;
    thinner->migrations += event.kind == NSP_EVENT_MIGRATE;
    /* Now and then, so that a time range gets about its own share. */
    if (thinner->off_cpu >= SUMMED_GAPS * thinner->least)
        give_at(thinner, (struct nsp_event){.kind = NSP_EVENT_ELAPSE}, held->now, held->paused,
                out);
}

/* Gives the outermost `count` calls, and all that happened before the next. */
static void show_calls(struct nsp_thinner *thinner, size_t count, struct nsp_events *out)
{
    struct nsp_held_call *calls = thinner->calls.items;
    size_t given = 0;
    for (size_t next = thinner->shown; next <= count; next++) {
        size_t end = next < thinner->calls.count ? calls[next].first_held : thinner->held.count;
        for (; given < end; given++)
            give_held(thinner, &thinner->held.items[given], out);
        if (next < count)
            give_at(thinner,
                    (struct nsp_event){calls[next].earlier, calls[next].function, calls[next].kind},
                    calls[next].start, calls[next].paused, out);
    }
    thinner->shown = count;
    if (!given)
        return;
    NSP_ERASE(&thinner->held, 0, given);
    for (size_t i = count; i < thinner->calls.count; i++)
        calls[i].first_held -= given;
}

/* A dropped call takes its values with it, but not its probes, counts or time off the CPU. */
static void drop_values(struct nsp_thinner *thinner, size_t first)
{
    size_t kept = first;
    for (size_t i = first; i < thinner->held.count; i++)
        if (nsp_event_is(thinner->held.items[i].event, OUTLASTS_CALL))
            thinner->held.items[kept++] = thinner->held.items[i];
    thinner->held.count = kept;
}

static inline bool is_long(const struct nsp_thinner *thinner, const struct nsp_held_call *call,
                           struct nsp_cost now)
{
    struct nsp_cost cost = nsp_cost_minus(now, call->start);
    return cost.steps + call->earlier >= thinner->least &&
           (thinner->is_raw || nsp_net_steps(cost) + call->earlier >= thinner->least);
}

__attribute__((noinline)) void nsp_thinner_take(struct nsp_thinner *thinner, struct nsp_event event,
                                                struct nsp_events *out)
{
    const struct nsp_thread_time *in = &thinner->in;
    if (nsp_event_is(event, NSP_OPENS)) {
        NSP_PUSH(&thinner->calls,
                 {in->now, in->paused, event.kind == NSP_EVENT_RESUME ? event.value : 0,
                  thinner->held.count, event.function, event.kind});
    } else if (nsp_event_is(event, NSP_CLOSES)) {
        const struct nsp_held_call *call = &NSP_LAST(&thinner->calls);
        if (thinner->shown == thinner->calls.count || event.kind == NSP_EVENT_SUSPEND ||
            is_long(thinner, call, in->now)) {
            show_calls(thinner, thinner->calls.count, out);
            give_at(thinner, event, in->now, in->paused, out);
            thinner->shown--;
        } else {
            drop_values(thinner, call->first_held);
        }
        thinner->calls.count--;
    } else if (nsp_event_is(event, OUTLASTS_CALL | NSP_DESCRIBES_CALL) ||
               (event.kind == NSP_EVENT_COUNT && !thinner->least)) {
        NSP_PUSH(&thinner->held, {in->now, in->paused, event});
    }
}

/* Takes the hooks of calls that are dropped, as nearly all are, just as nsp_thinner_take would.
 * Returns the first event that is not one. */
static const struct nsp_event *
take_plain(struct nsp_thinner *thinner, const struct nsp_event *event, const struct nsp_event *end)
{
    NSP_RESERVE(&thinner->calls, (size_t)(end - event));
    struct nsp_held_call *next = thinner->calls.items + thinner->calls.count;
    const struct nsp_held_call *shown = thinner->calls.items + thinner->shown;
    const struct nsp_hook_costs *costs = thinner->costs;
    const size_t held = thinner->held.count;
    struct nsp_cost now = thinner->in.now;
    uint64_t untimed = thinner->in.untimed;
    for (; event < end; event++) {
        if (event->kind == NSP_EVENT_TOUCH || (event->kind == NSP_EVENT_COUNT && thinner->least)) {
            untimed++;
            continue;
        }
        if (event->kind == NSP_EVENT_CLOSE && next > shown && next[-1].first_held == held &&
            !is_long(thinner, next - 1, now)) {
            next--;
            continue;
        }
        struct nsp_cost after = nsp_cost_after_gap(now, costs, event->value, untimed, true);
        if (event->kind == NSP_EVENT_ENTER)
            *next++ = (struct nsp_held_call){after, thinner->in.paused, 0,
                                             held,  event->function,    NSP_EVENT_ENTER};
        else if (event->kind == NSP_EVENT_LEAVE && next > shown && next[-1].first_held == held &&
                 !is_long(thinner, next - 1, after))
            next--;
        else if (event->kind != NSP_EVENT_TICK)
            break;
        now = after;
        untimed = 0;
    }
    thinner->calls.count = (size_t)(next - thinner->calls.items);
    thinner->in.now = now;
    thinner->in.untimed = untimed;
    return event;
}

void nsp_thinner_apply(struct nsp_thinner *thinner, const struct nsp_event *events, size_t count,
                       struct nsp_events *out)
{
    for (const struct nsp_event *end = count ? events + count : events; events != end;) {
        events = take_plain(thinner, events, end);
        if (events == end)
            break;
        nsp_thread_time_pass(&thinner->in, thinner->costs, *events);
        nsp_thinner_take(thinner, *events++, out);
    }
    nsp_thinner_expect(thinner, 0, out);
}

void nsp_thinner_expect(struct nsp_thinner *thinner, uint64_t steps, struct nsp_events *out)
{
    struct nsp_cost then = nsp_cost_plus(thinner->in.now, (struct nsp_cost){.steps = steps});
    size_t long_calls = thinner->shown;
    while (long_calls < thinner->calls.count &&
           is_long(thinner, &thinner->calls.items[long_calls], then))
        long_calls++;
    show_calls(thinner, long_calls, out);
}

void nsp_thinner_catch_up(struct nsp_thinner *thinner, struct nsp_events *out)
{
    struct nsp_thread_time until = thinner->in;
    if (thinner->shown < thinner->calls.count) {
        until.now = thinner->calls.items[thinner->shown].start;
        until.paused = thinner->calls.items[thinner->shown].paused;
    }
    if (nsp_thread_time_steps(&until) != nsp_thread_time_steps(&thinner->out))
        give_at(thinner, (struct nsp_event){.kind = NSP_EVENT_ELAPSE}, until.now, until.paused,
                out);
}

void nsp_thinner_deinit(struct nsp_thinner *thinner)
{
    NSP_RELEASE(&thinner->calls);
    NSP_RELEASE(&thinner->held);
}
