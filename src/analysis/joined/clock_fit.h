/* Sets clocks right by what is known of the order of their events. Each gets an offset and a steady
 * drift; where no such line will do, it also jumps forward. The first clock keeps its line. */
#pragma once

#include "analysis/joined/joined.h"

/* Something on clock `to` happened after something on clock `from`. The times are first guesses. */
struct nsp_precedence {
    double sent_ns, received_ns;
    uint32_t from, to;
};

struct nsp_precedences NSP_VECTOR(struct nsp_precedence);

/* Sets the fix, error and `is_aligned` of each clock, so that each event comes at least `least_ns`
 * after the one before it. Reorders `precedences`, and returns how many of them contradict the
 * rest. */
size_t nsp_clocks_fit(struct nsp_joined_clock *clocks, size_t count,
                      struct nsp_precedences *precedences, double least_ns);
