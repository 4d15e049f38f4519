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

enum nsp_cohort {
    NSP_SLOW,
    NSP_TYPICAL,
    NSP_NEITHER,
    NSP_COHORTS
};

/* From `first` up to `end`. */
struct nsp_step_range {
    uint64_t first, end;
};

/* Of either of the first two. */
static inline struct nsp_step_range nsp_cohort_range(const struct nsp_cohorts *cohorts,
                                                     enum nsp_cohort which)
{
    return which == NSP_SLOW
               ? (struct nsp_step_range){cohorts->slow, UINT64_MAX}
               : (struct nsp_step_range){cohorts->low, NSP_MIN(cohorts->high, cohorts->slow)};
}

static inline enum nsp_cohort nsp_cohort_of(const struct nsp_cohorts *cohorts, uint64_t steps)
{
    if (steps >= nsp_cohort_range(cohorts, NSP_SLOW).first)
        return NSP_SLOW;
    struct nsp_step_range typical = nsp_cohort_range(cohorts, NSP_TYPICAL);
    return steps >= typical.first && steps < typical.end ? NSP_TYPICAL : NSP_NEITHER;
}

/* Slow ones are above `percentile`; or, if that is 0, above `above_steps`. */
struct nsp_cohorts nsp_cohorts_of(const struct nsp_histogram *durations, double percentile,
                                  double above_steps);
