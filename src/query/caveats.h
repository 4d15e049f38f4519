/* What must be said about a comparison, and whether it can be judged at all. */
#pragma once

#include "query/comparison.h"

struct nsp_caveats {
    struct nsp_notices notices; /* About each trace, and about the two together. */
    const char *objection;      /* The first message that forbids a verdict, or NULL. */
};

/* Whether it tells that calls are missing from a trace's figures, or misplaced in them. */
bool nsp_notice_spoils(const struct nsp_notice *notice);

/* Each is a reason why two runs cannot be judged: by --depth, --under or --last, and by their exit
 * status. */
bool nsp_kept_differently(const struct nsp_summary *a, const struct nsp_summary *b);
bool nsp_ended_differently(const struct nsp_summary *a, const struct nsp_summary *b);

struct nsp_caveats nsp_caveats_of(const struct nsp_comparison *comparison);
void nsp_caveats_deinit(struct nsp_caveats *caveats);
