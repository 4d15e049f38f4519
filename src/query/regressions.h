/* Whether a comparison should fail a build. */
#pragma once

#include "query/comparison.h"

struct nsp_pair_indices NSP_VECTOR(size_t);

struct nsp_regressions {
    struct nsp_pair_indices functions; /* The dearest first. */
    /* Likewise, those that rose by as much, but within their noise. */
    struct nsp_pair_indices undecided;
    double net_ns;        /* The sum of all real changes. */
    bool whole_undecided; /* Its samples rose by over the threshold, as noise may explain. */
    bool of_whole;        /* That sum is over the threshold. */
};

/* `threshold` is a fraction. Chosen functions are held to it by their total time, or by their calls
 * if they have none. Otherwise all are by their self time, if it matters to the whole run. */
struct nsp_regressions nsp_find_regressions(const struct nsp_comparison *comparison,
                                            double threshold);

void nsp_regressions_deinit(struct nsp_regressions *regressions);

static inline bool nsp_has_regressed(const struct nsp_regressions *regressions)
{
    return regressions->functions.count || regressions->of_whole;
}
