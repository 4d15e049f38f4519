/* The time stamp counter, as the trace counts it: in the counter's own steps, from our start. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analysis/recording/recording.h"

/* The counter and CLOCK_MONOTONIC_RAW, read together. */
struct nsp_instant {
    uint64_t ticks, ns;
};

struct nsp_tsc {
    struct nsp_instant start;
    double ticks_per_ns;
    uint64_t half_step;      /* In ticks. */
    uint64_t steps_per_tick; /* Times 2^48. */
    struct nsp_clock clock;
};

struct nsp_instant nsp_instant_now(void);

/* Fails if this machine cannot run the hooks. */
struct nsp_error *nsp_tsc_start(struct nsp_tsc *tsc);

/* Finds the rate and the step. The more time has passed since the start, the better. */
void nsp_tsc_calibrate(struct nsp_tsc *tsc);

/* The grid on which all `count` readings lie, in ticks: `ticks_per_ns` or more. */
double nsp_tsc_find_step(const uint64_t *readings, size_t count, double ticks_per_ns);

void nsp_tsc_set_step(struct nsp_tsc *tsc, double ticks_per_ns, double step_ticks);

static inline uint64_t nsp_tsc_steps(const struct nsp_tsc *tsc, uint64_t ticks)
{
    return (uint64_t)((unsigned __int128)(ticks + tsc->half_step) * tsc->steps_per_tick >> 48);
}

static inline uint64_t nsp_tsc_steps_in(const struct nsp_tsc *tsc, uint64_t ns)
{
    return (uint64_t)((double)ns / tsc->clock.step_ns);
}

/* The step at which the counter read `ticks`. */
static inline uint64_t nsp_tsc_step_at(const struct nsp_tsc *tsc, uint64_t ticks)
{
    int64_t since = (int64_t)(ticks - tsc->start.ticks);
    return nsp_tsc_steps(tsc, since < 0 ? 0 : (uint64_t)since);
}

static inline uint64_t nsp_tsc_now(const struct nsp_tsc *tsc)
{
    return nsp_tsc_step_at(tsc, __builtin_ia32_rdtsc());
}

/* Turns recent times on CLOCK_MONOTONIC_RAW into steps. It counts back from the latest instant at
 * the rate of the last second or two, so that no error builds up in a long run. */
struct nsp_tsc_bridge {
    const struct nsp_tsc *tsc;
    struct nsp_instant base, next_base, latest;
    double ticks_per_ns;
};

void nsp_tsc_bridge_init(struct nsp_tsc_bridge *bridge, const struct nsp_tsc *tsc);

void nsp_tsc_bridge_extend(struct nsp_tsc_bridge *bridge, struct nsp_instant now);

static inline uint64_t nsp_tsc_bridge_step(const struct nsp_tsc_bridge *bridge, uint64_t ns)
{
    double ticks_ago = (double)(int64_t)(bridge->latest.ns - ns) * bridge->ticks_per_ns;
    return nsp_tsc_step_at(bridge->tsc, bridge->latest.ticks - (uint64_t)(int64_t)ticks_ago);
}
