/* Chooses the perf event that takes the samples, and opens its rings. */
#pragma once

#include <linux/perf_event.h>

#include "base/clock.h"
#include "process/perf_rings.h"
#include "record/sampling/sampling_options.h"

struct nsp_sample_event {
    struct perf_event_attr attributes;
    const char *name;
    uint32_t hz; /* At most what was asked for. */
    uint64_t period_ns;
    uint64_t ring_ns; /* How long a busy CPU takes to fill its ring. */
    bool is_cramped;  /* The kernel would not lock enough memory for whole stack copies. */
    struct nsp_perf_rings rings;
};

/* Without `may_count`, it leaves the hardware counters to others. */
struct nsp_error *nsp_sample_event_open(struct nsp_sample_event *event, pid_t pid,
                                        struct nsp_sampling_options options, bool may_count);

/* Turns it off. Returns how many records of any kind were lost, if the kernel keeps that count. */
uint64_t nsp_sample_event_end(const struct nsp_sample_event *event);

/* On the samples' clock, which is also that of jitdumps. */
static inline uint64_t nsp_sample_clock(void)
{
    return nsp_clock_ns(CLOCK_MONOTONIC);
}
