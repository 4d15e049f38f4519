#include "query/parallel/arrows.h"

#include "query/parallel/activity.h"

/* A launch and its work on the device have the same value of this, within their process. */
#define LAUNCH "launch"

/* Above the ids of messages, and below what JSON would round. */
#define LAUNCH_IDS (UINT64_C(1) << 52)

static int by_thread_and_time(const void *left, const void *right)
{
    const struct nsp_message_end *a = left, *b = right;
    if (a->thread != b->thread)
        return NSP_COMPARE(a->thread, b->thread);
    return a->time_ns != b->time_ns ? NSP_COMPARE(a->time_ns, b->time_ns)
                                    : NSP_COMPARE(a->end.id, b->end.id);
}

static void add_messages(struct nsp_arrows *arrows, const struct nsp_activity *activity)
{
    const struct nsp_trace *trace = arrows->trace;
    NSP_AUTO_FREE bool *is_chosen = nsp_focus_thread_set(trace, &trace->focus);
    NSP_EACH (send, &activity->operations) {
        if (!nsp_message_is_in_focus(activity, is_chosen, send))
            continue;
        const struct nsp_operation *receive = nsp_receive_of(activity, send);
        uint32_t from = activity->calls.items[send->start_call].thread;
        uint32_t to = activity->calls.items[receive->end_call].thread;
        uint64_t id = arrows->ends.count / 2 + 1;
        NSP_PUSH(
            &arrows->ends,
            {nsp_ns_of_steps(send->start, trace->whole->step_ns), from, send->mark, {id, false}});
        NSP_PUSH(
            &arrows->ends,
            {nsp_ns_of_steps(receive->end, trace->whole->step_ns), to, receive->mark, {id, true}});
        arrows->has_ends[send->mark] = arrows->has_ends[receive->mark] = true;
    }
    NSP_SORT(&arrows->ends, by_thread_and_time);
}

struct nsp_arrows nsp_arrows_find_launches(struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    struct nsp_arrows arrows = {.trace = trace,
                                .has_ends = nsp_alloc(catalog->functions.count, sizeof(bool))};
    for (size_t i = 0; i < catalog->functions.count; i++) {
        const struct nsp_trace_function *function = &catalog->functions.items[i];
        NSP_EACH (parameter, &function->signature.parameters)
            arrows.has_ends[i] |=
                nsp_is_span_role(function->role) && !strcmp(parameter->name, LAUNCH);
    }
    return arrows;
}

struct nsp_arrows nsp_arrows_find(struct nsp_trace *trace)
{
    struct nsp_arrows arrows = nsp_arrows_find_launches(trace);
    if (nsp_trace_has_messages(trace))
        add_messages(&arrows, nsp_trace_activity(trace));
    return arrows;
}

void nsp_arrows_deinit(struct nsp_arrows *arrows)
{
    NSP_RELEASE(&arrows->ends);
    free(arrows->has_ends);
}

struct nsp_arrow_end nsp_arrows_look_up(struct nsp_arrows *arrows, const struct nsp_span *span,
                                        const struct nsp_value *arguments, size_t count)
{
    if (span->flags & NSP_SPAN_BEGAN_EARLIER)
        return (struct nsp_arrow_end){0};
    const struct nsp_thread_row *thread = &arrows->trace->whole->threads.items[span->thread];
    for (size_t i = 0; i < count; i++)
        if (!strcmp(arguments[i].name, LAUNCH) && arguments[i].bits)
            return (struct nsp_arrow_end){
                LAUNCH_IDS | nsp_map_key_with(nsp_map_key_with(1, thread->pid), arguments[i].bits) %
                                 LAUNCH_IDS,
                thread->tid >= NSP_FIRST_DEVICE_TID};
    struct nsp_message_end key = {.time_ns = span->start_ns, .thread = span->thread};
    struct nsp_message_end *ends = arrows->ends.items;
    while (arrows->next < arrows->ends.count && by_thread_and_time(&ends[arrows->next], &key) < 0)
        arrows->next++;
    for (size_t i = arrows->next;
         i < arrows->ends.count && ends[i].thread == key.thread && ends[i].time_ns == key.time_ns;
         i++)
        if (ends[i].function == span->function) {
            ends[i].function = NSP_NONE; /* A second span at that time takes the next. */
            return ends[i].end;
        }
    return (struct nsp_arrow_end){0};
}
