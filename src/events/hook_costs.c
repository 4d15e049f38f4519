#include "events/hook_costs.h"

#include <math.h>

#define LONG_GAP_NS 2000

static uint32_t to_fractions(double ns, double step_ns)
{
    return (uint32_t)fmin(round(ns / step_ns * NSP_STEP_FRACTIONS), UINT32_MAX);
}

void nsp_hook_costs_init(struct nsp_hook_costs *costs, const struct nsp_overhead *overhead,
                         double step_ns)
{
    costs->untimed = (struct nsp_charge){to_fractions(overhead->untimed_ns, step_ns),
                                         to_fractions(overhead->untimed_error_ns, step_ns)};
    costs->long_gap = (uint64_t)ceil(LONG_GAP_NS / step_ns);
    double dense = overhead->timed_ns;
    for (size_t gap = 0; gap < NSP_CHARGED_GAPS; gap++) {
        double gap_ns = (double)gap * step_ns;
        double sparseness = dense > 0 ? fmin(fmax(gap_ns / dense - 4, 0) / 8, 1) : 0;
        double slack_ns = fmax(gap_ns - 1.25 * dense, 0);
        double error = overhead->timed_error_ns + 0.4 * slack_ns;
        bool is_last = gap == NSP_CHARGED_GAPS - 1;
        costs->most_untimed[gap] =
            is_last || overhead->untimed_ns <= 0
                ? UINT32_MAX
                : (uint32_t)fmin(slack_ns / overhead->untimed_ns, UINT32_MAX);
        costs->timed[gap] = (struct nsp_charge){
            to_fractions(dense + (overhead->sparse_ns - dense) * sparseness, step_ns),
            to_fractions(fmin(error, overhead->sparse_error_ns), step_ns)};
    }
}
