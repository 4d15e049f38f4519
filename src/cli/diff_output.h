/* How `nanospan diff` shows a comparison. */
#pragma once

#include "cli/view.h"
#include "query/regressions.h"

/* Borrows all that it points to. */
struct nsp_diff {
    struct nsp_view *view;
    const struct nsp_comparison *comparison;
    const struct nsp_pairing *rows; /* The comparison's functions, or its paths. */
    bool by_path;
    enum nsp_part part;
    uint64_t top;
    struct NSP_VECTOR(size_t) order; /* The chosen rows that ran, with real changes first. */
    const struct nsp_notices *notices;
    bool comparable;
    const struct nsp_regressions *regressions; /* NULL without a threshold. */
    double threshold_percent;
};

void nsp_diff_print(const struct nsp_diff *diff);
void nsp_diff_write_json(const struct nsp_diff *diff);

const char *nsp_verdict_name(enum nsp_verdict verdict);

/* Without clone suffixes; with parameters if `typed`. The caller frees it. */
char *nsp_diff_name(const struct nsp_diff *diff, const struct nsp_subject *subject, bool typed);

/* NULL for folded paths. */
const char *nsp_diff_module(const struct nsp_diff *diff, const struct nsp_subject *subject);
