#include "record/live/meter.h"

static struct nsp_meter_row *row_of(struct nsp_meter *meter, uint32_t function)
{
    while (meter->rows.count <= function)
        NSP_PUSH(&meter->rows, {0});
    return &meter->rows.items[function];
}

static void end_call(struct nsp_meter *meter, const struct nsp_metered_call *call,
                     struct nsp_cost now)
{
    struct nsp_meter_row *row = row_of(meter, call->function);
    uint64_t steps = call->earlier + nsp_net_steps(nsp_cost_minus(now, call->start));
    row->ended++;
    row->net_steps += steps;
    if (meter->keeps_durations)
        nsp_histogram_add(&row->durations, steps, &(size_t){0});
}

void nsp_meter_take(struct nsp_meter *meter, struct nsp_metered_thread *thread,
                    const struct nsp_event *events, size_t count)
{
    uint64_t paused = thread->time.paused;
    for (const struct nsp_event *event = events; event < events + count; event++) {
        nsp_thread_time_pass(&thread->time, &meter->costs, *event);
        uint64_t hooks = nsp_event_is(*event, NSP_TIMED_HOOKS) * NSP_METER_HOOK +
                         nsp_event_is(*event, NSP_UNTIMED_HOOKS);
        meter->hooks += hooks;
        if (nsp_event_is(*event,
                         1 << NSP_EVENT_ENTER | 1 << NSP_EVENT_COUNT | 1 << NSP_EVENT_PROBE)) {
            struct nsp_meter_row *row = row_of(meter, event->function);
            row->calls++;
            row->hooks += event->kind == NSP_EVENT_ENTER ? 2 * hooks : hooks;
        }
        if (nsp_event_is(*event, NSP_OPENS)) {
            NSP_PUSH(&thread->calls,
                     {thread->time.now, event->kind == NSP_EVENT_RESUME ? event->value : 0,
                      event->function});
        } else if (nsp_event_is(*event, NSP_CLOSES)) {
            thread->calls.count--;
            if (event->kind != NSP_EVENT_SUSPEND)
                end_call(meter, &thread->calls.items[thread->calls.count], thread->time.now);
        }
    }
    meter->paused_steps += thread->time.paused - paused;
}

void nsp_meter_clear(struct nsp_meter *meter)
{
    NSP_EACH (row, &meter->rows)
        nsp_histogram_deinit(&row->durations);
    NSP_RELEASE(&meter->rows);
    meter->hooks = meter->lost = meter->paused_steps = 0;
}
