/* Builds the joined catalog and index, one part after another. */
#pragma once

#include "analysis/joined/remarks.h"

/* The ranks of one launch. */
struct nsp_joined_job {
    uint64_t key;
    uint32_t size; /* 0 if unknown. */
    struct nsp_map ranks;
};

/* Start with `{.joined = joined}`. */
struct nsp_joiner {
    struct nsp_joined *joined;
    struct nsp_map modules, functions, skipped, clocks; /* From their keys to their numbers. */
    struct NSP_VECTOR(struct nsp_joined_job) jobs;
    struct nsp_remarks notes, warnings, endings;
    size_t counter_parts[NSP_MOST_COUNTERS]; /* How many parts have each. */
    size_t added, windows;
    bool has_other_counters;
    int64_t base_unix_ns; /* Guesses at times count from here. */
    double step_ns;
};

/* `summary` is that part's, with its index loaded. */
void nsp_joiner_add(struct nsp_joiner *joiner, size_t number, struct nsp_summary *summary);

/* Completes the catalog, and releases the joiner. */
void nsp_joiner_finish(struct nsp_joiner *joiner);
