/* Cuts a thread's events to a range of time. Calls that are open at its start are resumed there,
 * and those that are open at its end are suspended. */
#pragma once

#include "events/open_calls.h"

/* Set the first four, and zero the rest. */
struct nsp_time_range {
    const struct nsp_hook_costs *costs; /* Borrowed. */
    uint64_t from, to;                  /* Steps. An event at `to` is outside. */
    uint64_t step;                      /* Where the thread is. */

    struct nsp_open_calls before; /* Until the range begins. */
    size_t depth;                 /* From then on. */
    bool begun, ended;
};

/* Returns the events that are left, which start at `from` or where the thread did. They are a part
 * of those given, or are in `spare`. */
struct nsp_event_run nsp_time_range_apply(struct nsp_time_range *range, struct nsp_event_run events,
                                          struct nsp_events *spare);

void nsp_time_range_deinit(struct nsp_time_range *range);
