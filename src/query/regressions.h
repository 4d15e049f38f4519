/* Whether a comparison can be trusted, and whether it should fail a build. */
#pragma once

#include "query/comparison.h"

/* Notices about the two traces together. A warning is a reason why no build may pass by them. */
struct nsp_notices nsp_comparison_notices(const struct nsp_comparison *comparison);

struct nsp_regressions {
    struct NSP_VECTOR(size_t) functions; /* Indices of their pairs, the dearest first. */
    double net_ns;                       /* The sum of all real changes. */
    bool of_whole;                       /* That sum is over the threshold. */
};

/* `threshold` is a fraction. Chosen functions are held to it by their total time, or by their calls
 * if they have none. Otherwise all are by their self time, if it matters to the whole run. The
 * caller releases the vector. */
struct nsp_regressions nsp_find_regressions(const struct nsp_comparison *comparison,
                                            double threshold);

static inline bool nsp_has_regressed(const struct nsp_regressions *regressions)
{
    return regressions->functions.count || regressions->of_whole;
}
