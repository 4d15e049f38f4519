/* Turns the function numbers, counters and times of one part into those of the joined trace. */
#pragma once

#include "events/hook_costs.h"
#include "trace/counts.h"
#include "trace/timeline.h"

#define NSP_NO_COUNTER UINT8_MAX

/* From this time on, a clock is set forward by `total_ns` in all. */
struct nsp_clock_jump {
    double at_ns, total_ns;
};

/* Sets a clock right. Its argument is the first guess at a time. A zeroed one changes nothing. */
struct nsp_clock_fix {
    double offset_ns, drift;
    struct NSP_VECTOR(struct nsp_clock_jump) jumps; /* By time. */
};

double nsp_clock_fix_apply(const struct nsp_clock_fix *fix, double guess_ns);

struct nsp_translation {
    struct nsp_trace_place place; /* Borrowed. */
    uint32_t *functions;          /* At least one, whatever the count. */
    size_t function_count;
    uint8_t counters[NSP_MOST_COUNTERS]; /* Or NSP_NO_COUNTER. */

    double step_ns, origin_ns; /* They give the first guess at the time of one of its steps. */
    const struct nsp_clock_fix *fix;
    double joined_step_ns, joined_origin_ns;
    struct nsp_hook_costs *costs; /* Its own, in joined steps. NULL until the index is loaded. */
};

/* A point in time. It never falls as `step` rises. */
uint64_t nsp_translate_step(const struct nsp_translation *translation, uint64_t step);

/* Joined steps for each of its own, in lengths of time. */
static inline double nsp_translation_scale(const struct nsp_translation *translation)
{
    return translation->step_ns / translation->joined_step_ns;
}

static inline uint64_t nsp_scaled(uint64_t amount, double scale)
{
    double scaled = (double)amount * scale + 0.5;
    return scaled < 0x1p63 ? (uint64_t)(int64_t)scaled : INT64_MAX;
}

static inline struct nsp_cost nsp_cost_scaled(struct nsp_cost cost, double scale)
{
    return (struct nsp_cost){nsp_scaled(cost.steps, scale), nsp_scaled(cost.overhead, scale),
                             nsp_scaled(cost.error, scale)};
}

/* For a chunk that has just been opened. Returns the step that its head had. */
uint64_t nsp_translate_chunk(const struct nsp_translation *translation,
                             struct nsp_timeline *timeline);

/* In place. *step is the part's own, and moves past the events. Returns how many are left. */
size_t nsp_translate_events(const struct nsp_translation *translation, uint64_t *step,
                            struct nsp_event *events, size_t count);
