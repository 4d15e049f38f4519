/* A stretch of one thread's time, with the part of it that hooks are estimated to have added.
 * Keeping the two apart, as integers, lets a view show times raw or corrected. The arithmetic
 * wraps, so a sum may pass below zero on its way to the result. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/reader.h"

#define NSP_STEP_FRACTIONS 1024

struct nsp_cost {
    uint64_t steps;           /* Without pauses. */
    uint64_t overhead, error; /* In fractions of a step. The second bounds the first either way. */
};

static inline struct nsp_cost nsp_cost_plus(struct nsp_cost a, struct nsp_cost b)
{
    return (struct nsp_cost){a.steps + b.steps, a.overhead + b.overhead, a.error + b.error};
}

static inline struct nsp_cost nsp_cost_minus(struct nsp_cost a, struct nsp_cost b)
{
    return (struct nsp_cost){a.steps - b.steps, a.overhead - b.overhead, a.error - b.error};
}

static inline double nsp_cost_overhead_ns(struct nsp_cost cost, double step_ns)
{
    return (double)cost.overhead * step_ns / NSP_STEP_FRACTIONS;
}

static inline double nsp_cost_error_ns(struct nsp_cost cost, double step_ns)
{
    return (double)cost.error * step_ns / NSP_STEP_FRACTIONS;
}

/* An instruction trace has no hooks, and counts its instructions in place of their error. So they
 * are summed wherever time is. */
static inline uint64_t nsp_cost_instructions(struct nsp_cost cost)
{
    return cost.error;
}

/* So do samples: see analysis/samples/sample_walk.h. */
static inline uint64_t nsp_cost_samples(struct nsp_cost cost)
{
    return cost.error;
}

static inline void nsp_put_cost(struct nsp_bytes *bytes, struct nsp_cost cost)
{
    nsp_put_uleb(bytes, cost.steps);
    nsp_put_uleb(bytes, cost.overhead);
    nsp_put_uleb(bytes, cost.error);
}

static inline struct nsp_cost nsp_read_cost(struct nsp_reader *reader)
{
    struct nsp_cost cost;
    cost.steps = nsp_read_uleb(reader);
    cost.overhead = nsp_read_uleb(reader);
    cost.error = nsp_read_uleb(reader);
    return cost;
}
