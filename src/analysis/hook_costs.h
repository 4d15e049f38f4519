/* What each hook is charged. A timed one costs about the same wherever hooks follow one another
 * closely. After a long stretch of code it may hide behind work that is still in flight, or keep
 * cache misses from overlapping: it costs less on average, and far less predictably. */
#pragma once

#include "trace/catalog.h"

enum {
    NSP_CHARGED_GAPS = 512
};

/* In the units of struct nsp_cost. */
struct nsp_charge {
    uint32_t overhead, error;
};

struct nsp_hook_costs {
    struct nsp_charge untimed;
    struct nsp_charge timed[NSP_CHARGED_GAPS]; /* By the steps since the last timed hook. */
};

void nsp_hook_costs_init(struct nsp_hook_costs *costs, const struct nsp_overhead *overhead,
                         double step_ns);

static inline struct nsp_cost nsp_cost_charge(struct nsp_cost cost, struct nsp_charge charge)
{
    return (struct nsp_cost){cost.steps, cost.overhead + charge.overhead,
                             cost.error + charge.error};
}

/* After `gap` more steps and the timed hook that ends them. */
static inline struct nsp_cost nsp_cost_after_gap(struct nsp_cost cost,
                                                 const struct nsp_hook_costs *costs, uint64_t gap)
{
    cost.steps += gap;
    return nsp_cost_charge(cost, costs->timed[NSP_MIN(gap, NSP_CHARGED_GAPS - 1)]);
}
