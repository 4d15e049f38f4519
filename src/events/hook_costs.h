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
    uint64_t long_gap; /* The fewest steps in which a thread may have waited for another. */
    struct nsp_charge untimed;
    /* By the steps since the last timed hook. */
    struct nsp_charge timed[NSP_CHARGED_GAPS];
    uint32_t most_untimed[NSP_CHARGED_GAPS]; /* Any more in that gap hid behind the clock read. */
};

void nsp_hook_costs_init(struct nsp_hook_costs *costs, const struct nsp_overhead *overhead,
                         double step_ns);

/* After `gap` more steps, in which there were `untimed` hooks, and which one more ends if `timed`.
 */
static inline struct nsp_cost nsp_cost_after_gap(struct nsp_cost cost,
                                                 const struct nsp_hook_costs *costs, uint64_t gap,
                                                 uint64_t untimed, bool timed)
{
    size_t at = NSP_MIN(gap, NSP_CHARGED_GAPS - 1);
    struct nsp_charge charge = timed ? costs->timed[at] : (struct nsp_charge){0};
    untimed = NSP_MIN(untimed, costs->most_untimed[at]);
    return (struct nsp_cost){cost.steps + gap,
                             cost.overhead + charge.overhead + untimed * costs->untimed.overhead,
                             cost.error + charge.error + untimed * costs->untimed.error};
}
