#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize") /* As in analysis/call_stack.c. */
#endif

#include "events/open_calls.h"

#include <assert.h>

void nsp_open_calls_prepare(struct nsp_open_calls *calls)
{
    if (!calls->frames.count)
        NSP_PUSH(&calls->frames, {.flags = NSP_FRAME_ROOT, .function = UINT32_MAX});
}

/* It may have ended up to `doubt` steps ago. */
static void check_length(const struct nsp_open_calls *calls, const struct nsp_watch *watch,
                         uint64_t doubt)
{
    uint32_t function = NSP_LAST(&calls->frames).function;
    struct nsp_run run = {0};
    nsp_open_calls_runs(calls, 1, &run);
    run.net -= NSP_MIN(doubt, run.net);
    if (run.net > watch->limits.items[function])
        watch->fire(watch->context, function,
                    watch->start_step + nsp_thread_time_steps(&calls->time), run.net);
}

static inline bool is_watched(const struct nsp_watch *watch, uint32_t function)
{
    return function < watch->limits.count && watch->limits.items[function] != UINT64_MAX;
}

static void apply_any(struct nsp_open_calls *calls, const struct nsp_hook_costs *costs,
                      struct nsp_event event, const struct nsp_watch *watch)
{
    nsp_thread_time_pass(&calls->time, costs, event);
    if (nsp_event_is(event, NSP_OPENS)) {
        bool resumed = event.kind == NSP_EVENT_RESUME;
        NSP_PUSH(&calls->frames, {.start = calls->time.now,
                                  .paused = calls->time.paused,
                                  .function = event.function,
                                  .flags = resumed ? NSP_FRAME_RESUMED : 0});
        if (resumed)
            NSP_PUSH(&calls->earlier, {.net = event.value});
    } else if (nsp_event_is(event, NSP_CLOSES)) {
        assert(calls->frames.count > 1);
        if (is_watched(watch, NSP_LAST(&calls->frames).function) && event.kind != NSP_EVENT_SUSPEND)
            check_length(calls, watch, event.kind == NSP_EVENT_CLOSE_UNSEEN ? event.value : 0);
        calls->earlier.count -= !!(NSP_LAST(&calls->frames).flags & NSP_FRAME_RESUMED);
        calls->frames.count--;
    } else if (event.kind == NSP_EVENT_ARGUMENT) {
        nsp_open_calls_add_words(calls, &NSP_LAST(&calls->frames), &event, &event + 1);
    } else if (event.kind == NSP_EVENT_RESUMED_OVERHEAD && calls->earlier.count) {
        NSP_LAST(&calls->earlier).overhead = event.value;
    }
}

/* Applies the hooks of plain calls, just as apply_any would. Returns the first event that is not
 * one. */
static const struct nsp_event *apply_plain(struct nsp_open_calls *calls,
                                           const struct nsp_hook_costs *costs,
                                           const struct nsp_event *event,
                                           const struct nsp_event *end, struct nsp_watch watch)
{
    struct nsp_frame *top = &NSP_LAST(&calls->frames);
    const struct nsp_frame *last = calls->frames.items + calls->frames.capacity - 1;
    struct nsp_thread_time time = calls->time;
    for (; event < end; event++) {
        if (nsp_event_is(*event, NSP_UNTIMED_HOOKS)) {
            time.untimed++;
            continue;
        }
        struct nsp_cost after =
            nsp_cost_after_gap(time.now, costs, event->value, time.untimed, true);
        if (event->kind == NSP_EVENT_ENTER && top < last)
            *++top = (struct nsp_frame){
                .start = after, .paused = time.paused, .function = event->function};
        else if (event->kind == NSP_EVENT_LEAVE && !top->flags &&
                 !is_watched(&watch, top->function))
            top--;
        else if (event->kind != NSP_EVENT_TICK && event->kind != NSP_EVENT_PROBE)
            break;
        time.now = after;
        time.untimed = 0;
    }
    calls->frames.count = (size_t)(top - calls->frames.items) + 1;
    calls->time = time;
    return event;
}

void nsp_open_calls_watch(struct nsp_open_calls *calls, const struct nsp_hook_costs *costs,
                          const struct nsp_event *events, size_t count,
                          const struct nsp_watch *watch)
{
    nsp_open_calls_prepare(calls);
    for (size_t done = 0; done < count;) {
        done = (size_t)(apply_plain(calls, costs, events + done, events + count, *watch) - events);
        if (done < count)
            apply_any(calls, costs, events[done++], watch);
    }
}

void nsp_open_calls_apply(struct nsp_open_calls *calls, const struct nsp_hook_costs *costs,
                          const struct nsp_event *events, size_t count)
{
    nsp_open_calls_watch(calls, costs, events, count, &(struct nsp_watch){0});
}

void nsp_open_calls_runs(const struct nsp_open_calls *calls, size_t count, struct nsp_run *runs)
{
    size_t earlier = calls->earlier.count;
    for (size_t depth = nsp_open_calls_depth(calls); count--; depth--) {
        const struct nsp_frame *frame = &calls->frames.items[depth];
        runs[count] = nsp_run_of(nsp_cost_minus(calls->time.now, frame->start));
        if (frame->flags & NSP_FRAME_RESUMED) {
            runs[count].net += calls->earlier.items[--earlier].net;
            runs[count].overhead += calls->earlier.items[earlier].overhead;
        }
    }
}

void nsp_open_calls_add_arguments(const struct nsp_open_calls *calls, size_t depth,
                                  struct nsp_events *events)
{
    if (!(calls->frames.items[depth].flags & NSP_FRAME_HAS_WORDS))
        return;
    const struct nsp_frame_word *words = calls->words.items;
    size_t end = nsp_last_at_most(words, calls->words.count, sizeof *words, depth) + 1, first = end;
    while (first && words[first - 1].depth == depth)
        first--;
    for (; first < end; first++)
        NSP_PUSH(events, {words[first].word, 0, NSP_EVENT_ARGUMENT});
}

void nsp_add_resume(struct nsp_events *events, uint32_t function, struct nsp_run run)
{
    NSP_PUSH(events, {run.net, function, NSP_EVENT_RESUME});
    if (run.overhead)
        NSP_PUSH(events, {run.overhead, 0, NSP_EVENT_RESUMED_OVERHEAD});
}

void nsp_open_calls_deinit(struct nsp_open_calls *calls)
{
    NSP_RELEASE(&calls->frames);
    NSP_RELEASE(&calls->earlier);
    NSP_RELEASE(&calls->words);
}
