/* How `nanospan diff` shows a comparison. */
#pragma once

#include "cli/output/table.h"
#include "cli/view.h"
#include "query/regressions.h"
#include "text/units.h"

/* The columns of one figure: its change, also as a share, its noise, and its old and new values. */
#define NSP_CHANGE_COLUMNS(name)                                                                   \
    {.title = (name)}, {.joined = true}, NSP_NOISE_COLUMN("noise", 2),                             \
        {.title = "old", .drop_order = 3},                                                         \
    {                                                                                              \
        .title = "new", .drop_order = 4                                                            \
    }

#define NSP_NOISE_COLUMN(name, order)                                                              \
    {                                                                                              \
        .title = (name), .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_DIM, .joined = true,          \
        .drop_order = (order)                                                                      \
    }

enum {
    NSP_NAMED_REGRESSIONS = 5
};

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

/* Fills in `order`, which the caller releases. */
void nsp_diff_order_rows(struct nsp_diff *diff);

void nsp_diff_print(const struct nsp_diff *diff);
void nsp_diff_write_json(const struct nsp_diff *diff);

/* Compares and shows the view's transactions. `threshold_percent` is negative for no check. */
struct nsp_error *nsp_diff_transactions(struct nsp_view *view, uint64_t top,
                                        double threshold_percent, bool *regressed);

struct nsp_txn_comparison;

/* Likewise as JSON, with no check, for runs that have been read. It finishes the comparison. */
void nsp_diff_write_transactions(struct nsp_view *view, struct nsp_txn_comparison *comparison);

/* The first reason why no build may pass by these traces, or NULL. Borrowed. */
const char *nsp_diff_objection(const struct nsp_notices *notices);

/* NULL unless there is both a check and an objection. */
struct nsp_error *nsp_diff_refusal(double threshold_percent, const char *objection);

/* Ends a list that names the first of `count` regressions. */
void nsp_diff_count_unnamed(char **list, size_t count);

/* `failures` lists them, and is NULL if the check passed. */
void nsp_diff_print_outcome(const struct nsp_terminal *terminal, double threshold_percent,
                            const char *failures);

/* `+1.5 us`. */
struct nsp_text nsp_format_delta(double ns);

/* `+12%`, `-3.4%`, or `25x` where a percentage would be hard to read. Empty if `old` is 0. */
struct nsp_text nsp_format_growth(double old, double delta);

/* Whole, and null unless `known`. */
void nsp_json_signed(struct nsp_json *json, const char *key, bool known, double value);

const char *nsp_verdict_name(enum nsp_verdict verdict);

/* Likewise, but counts of instructions are not slower or faster. */
const char *nsp_diff_verdict_name(const struct nsp_diff *diff, enum nsp_verdict verdict);

/* Without clone suffixes; with parameters if `typed`. The caller frees it. */
char *nsp_diff_name(const struct nsp_diff *diff, const struct nsp_compared *subject, bool typed);

/* NULL for folded paths. */
const char *nsp_diff_module(const struct nsp_diff *diff, const struct nsp_compared *subject);
