/* Turns a thread's readings of its hardware counters into events. */
#pragma once

#include <stdbool.h>

#include "runtime/layout.h"

struct nsp_nester;

/* The latest of each register. A zeroed one has none. */
struct nsp_readings {
    uint32_t known; /* A set. */
    uint32_t idle_ns[NSP_RT_COUNTERS];
    uint64_t values[NSP_RT_COUNTERS];
};

static inline bool nsp_is_reading(uint32_t site)
{
    return (site & ~(uint32_t)(2 * NSP_READING_FAILED - 1)) == NSP_HOOK_READING;
}

void nsp_nester_take_reading(struct nsp_nester *nester, const struct nsp_rt_record *record);

/* For a thread whose calls end where no hook read the counters. */
void nsp_nester_miss_readings(struct nsp_nester *nester);
