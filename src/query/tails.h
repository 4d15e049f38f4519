/* Which functions have the worst tails: whose slowest calls cost most beyond the usual. */
#pragma once

#include "analysis/summary.h"

struct nsp_tail {
    const struct nsp_function_row *row;
    double excess_ns; /* What its slowest 1% of calls, or its slowest call, took over the median. */
};

struct nsp_tails NSP_VECTOR(struct nsp_tail);

/* The worst first, of the functions that have enough calls to explain and one that took twice the
 * median. They borrow the rows. The caller releases the vector. */
struct nsp_tails nsp_find_tails(const struct nsp_function_rows *rows, double step_ns);
