/* Which durations are slow, and which typical. */
#pragma once

#include "analysis/histogram.h"

/* For a percentile: only instances that take this many times the median are slow. */
#define NSP_LEAST_SLOWDOWN 1.25
#define NSP_DEFAULT_PERCENTILE 99

/* Durations in steps. Slow ones are `slow` or more, and typical ones the others in [`low`, `high`).
 */
struct nsp_cohorts {
    uint64_t instances, others;
    uint64_t slow, low, high;
    double median;
};

/* Slow ones are above `percentile`; or, if that is 0, above `above_steps`. */
struct nsp_cohorts nsp_cohorts_of(const struct nsp_histogram *durations, double percentile,
                                  double above_steps);
