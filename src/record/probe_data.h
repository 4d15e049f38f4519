/* Holds a thread's data until the probe that they precede. A signal handler may come between, and
 * hit probes of its own, so they form a stack. Its bottom gives way, since a handler that never
 * returns leaves words there. */
#pragma once

#include "runtime/layout.h"
#include "trace/event.h"

enum {
    NSP_HELD_DATA = 32
};

/* A zeroed one is empty. */
struct nsp_probe_data {
    uint64_t words[NSP_HELD_DATA];
    uint32_t frames[NSP_HELD_DATA]; /* Their low halves. */
    uint32_t end, count;
};

/* Takes an NSP_HOOK_DATUM record. */
static inline void nsp_probe_data_add(struct nsp_probe_data *data,
                                      const struct nsp_rt_record *record)
{
    data->words[data->end % NSP_HELD_DATA] = record->frame;
    data->frames[data->end++ % NSP_HELD_DATA] = record->time;
    data->count += data->count < NSP_HELD_DATA;
}

/* Writes an event for each of the `count` words of the probe at `frame`, and returns how many: none
 * unless they are all there. */
static inline uint32_t nsp_probe_data_take(struct nsp_probe_data *data, uint64_t frame,
                                           uint32_t count, struct nsp_event *events)
{
    if (!count || count > data->count)
        return 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = (data->end - count + i) % NSP_HELD_DATA;
        if (data->frames[at] != (uint32_t)frame)
            return 0;
        events[i] = (struct nsp_event){data->words[at], 0, NSP_EVENT_DATUM};
    }
    data->end -= count;
    data->count -= count;
    return count;
}
