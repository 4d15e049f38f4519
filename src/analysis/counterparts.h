/* Finds each function of one build in another, by what a rebuild leaves alone: its name without
 * clone suffixes and hashes, its parameters and, among namesakes, its source file and module. */
#pragma once

#include "analysis/noise.h"

struct nsp_counterparts {
    /* For each side, by function: a number below `count`. Clones and parts of a function share it.
     */
    uint32_t *numbers[NSP_SIDES];
    size_t count;
};

struct nsp_counterparts nsp_counterparts_find(const struct nsp_catalog *const catalogs[NSP_SIDES]);
void nsp_counterparts_deinit(struct nsp_counterparts *counterparts);

/* Whether it is named after its address, and `other` does not have the same build of its module. */
bool nsp_is_unmatchable(const struct nsp_catalog *catalog, uint32_t function,
                        const struct nsp_catalog *other);

/* The compiler split it from another function, which calls it. */
bool nsp_is_split_off(const struct nsp_trace_function *function);

/* Its symbol without the suffixes of clones and parts. The caller frees it. */
char *nsp_symbol_stem(const struct nsp_trace_function *function);
