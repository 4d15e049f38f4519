/* What must be said about a comparison, and whether it can be judged at all. */
#pragma once

#include "query/comparison.h"

struct nsp_caveats {
    struct nsp_notices notices; /* About each trace, and about the two together. */
    const char *objection;      /* The first message that forbids a verdict, or NULL. */
};

struct nsp_caveats nsp_caveats_of(const struct nsp_comparison *comparison);
void nsp_caveats_deinit(struct nsp_caveats *caveats);
