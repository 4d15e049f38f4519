/* The recorder of an instruction trace knows that a thread was killed, but not in which calls. */
#include "query/flow/call_flow.h"

static void find_stack(struct nsp_trace *trace, size_t thread, struct nsp_trace_death *death)
{
    NSP_CLEANUP(nsp_call_flow_deinit) struct nsp_call_flow flow;
    nsp_call_flow_init(&flow, trace, thread);
    struct nsp_events *events = &flow.stack.events;
    NSP_AUTO_VECTOR struct NSP_VECTOR(uint32_t) open = {0};
    for (struct nsp_flow_stretch stretch; nsp_call_flow_next(&flow, &stretch); events->count = 0)
        NSP_EACH (event, events) {
            if (nsp_event_is(*event, NSP_OPENS))
                NSP_PUSH(&open, event->function);
            open.count -= nsp_event_is(*event, NSP_CLOSES);
        }
    /* Under --slowest, the recorder had yet to write the instructions. */
    death->last_step = NSP_MAX(death->last_step, flow.step);
    for (death->depth = open.count; open.items && open.count; open.count--)
        NSP_PUSH(&death->functions, NSP_LAST(&open));
}

void nsp_trace_find_death_stacks(struct nsp_trace *trace)
{
    if (!trace->flow_functions)
        return;
    struct nsp_catalog *catalog = nsp_summary_own_catalog(trace->whole);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map by_track = {0};
    NSP_EACH (death, &catalog->deaths)
        nsp_map_put(&by_track, death->track, (uintptr_t)death);
    NSP_EACH (thread, &trace->focus.threads) {
        struct nsp_trace_death *death =
            nsp_map_get_pointer(&by_track, catalog->threads.items[*thread].track);
        if (death && !death->functions.count)
            find_stack(trace, *thread, death);
    }
}
