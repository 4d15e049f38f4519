/* Chooses which functions to give up so that the rest fit a budget. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

struct nsp_expense {
    uint32_t site;
    double cost;     /* Of its hooks. */
    double duration; /* Of its mean call. */
    bool is_cut;     /* The answer. */
};
struct nsp_expenses NSP_VECTOR(struct nsp_expense);

/* Keeps the many that cost next to nothing, and then the longest that fit. Reorders them. */
void nsp_expenses_cut(struct nsp_expenses *expenses, double allowed);
