/* Running figures for each function, for those who cannot wait for the trace: --budget and top. All
 * of it needs the session's lock. */
#pragma once

#include "analysis/histogram.h"
#include "events/thread_time.h"

struct nsp_meter_row {
    uint64_t calls;
    uint64_t hooks;                 /* What they cost, in timed hooks times NSP_METER_HOOK. */
    uint64_t ended, net_steps;      /* Of the calls that ended. */
    struct nsp_histogram durations; /* Net, in steps; if the meter `keeps_durations`. */
};

enum {
    NSP_METER_HOOK = 4, /* An untimed one counts 1. */
};

/* Since it was last cleared. */
struct nsp_meter {
    struct nsp_hook_costs costs;
    bool keeps_durations;
    struct NSP_VECTOR(struct nsp_meter_row) rows; /* By the trace's function. */
    uint64_t hooks;                               /* Of all kinds, as in a row. */
    uint64_t lost, paused_steps;
};

/* A zeroed one is at its start. */
struct nsp_metered_thread {
    struct nsp_thread_time time;
    struct NSP_VECTOR(struct nsp_metered_call) calls;
};

struct nsp_metered_call {
    struct nsp_cost start;
    uint64_t earlier; /* For a resumed one. */
    uint32_t function;
};

void nsp_meter_take(struct nsp_meter *meter, struct nsp_metered_thread *thread,
                    const struct nsp_event *events, size_t count);

/* Of all its hooks, even those whose records were lost. */
static inline double nsp_meter_cost_ns(const struct nsp_meter *meter,
                                       const struct nsp_overhead *overhead)
{
    return ((double)meter->hooks / NSP_METER_HOOK + (double)meter->lost) * overhead->timed_ns;
}

/* Frees what it holds, and leaves it ready for more. */
void nsp_meter_clear(struct nsp_meter *meter);
