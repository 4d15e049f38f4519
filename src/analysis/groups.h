/* Figures summed over the functions of each module or source file. */
#pragma once

#include "analysis/figures.h"

enum nsp_grouping {
    NSP_GROUP_BY_MODULE,
    NSP_GROUP_BY_FILE,
};

struct nsp_group {
    const char *path; /* Borrowed from the catalog; "" for the functions with no known file. */
    size_t functions; /* That ran. */
    /* The total is the time in which any of them was open. No percentiles, and of the time off the
     * CPU only their own. */
    struct nsp_figures figures;
    bool partial; /* Some of its calls are in folded paths, so the total may be too low. */
};

struct nsp_groups NSP_VECTOR(struct nsp_group);

/* `functions` and `tree` are of the same calls. The caller releases the result. */
struct nsp_groups nsp_group_functions(enum nsp_grouping grouping,
                                      const struct nsp_function_rows *functions,
                                      const struct nsp_trie *tree,
                                      const struct nsp_summary *summary, enum nsp_times times);
