/* The table printer. A table too wide for its terminal first cuts its one flexible column down to
 * that column's `wanted_width`, then drops other columns and says so. With no limit on the width
 * nothing is cut, and a very long name pushes its own row out of line, not every row. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "cli/output/terminal.h"

struct nsp_table;

enum nsp_column_kind {
    NSP_COLUMN_NUMBER, /* Aligned right; all others left. */
    NSP_COLUMN_TEXT,
    NSP_COLUMN_NAME, /* Flexible: plain function names. */
    NSP_COLUMN_PATH, /* Flexible: loses its start. */
};

/* A column whose cells are all empty is left out. */
struct nsp_column {
    const char *title; /* May be NULL. */
    enum nsp_column_kind kind;
    enum nsp_style style;
    unsigned drop_order; /* Columns are dropped from the highest down; 0 is never dropped. */
    bool joined;         /* It belongs to its left neighbour, so stands closer to it. */
    size_t wanted_width;
};

/* The value of --top. */
struct nsp_error *nsp_parse_top(const char *text, uint64_t *rows);

/* Copies the columns; borrows their titles and `terminal`. */
struct nsp_table *nsp_table_create(const struct nsp_terminal *terminal,
                                   const struct nsp_column *columns, size_t count);

/* Each `add` fills the next cell, row by row, with a harmless copy of the text. */
void nsp_table_add(struct nsp_table *table, const char *text);

/* An id or a rank, which unlike a count has no commas. */
void nsp_table_add_id(struct nsp_table *table, uint64_t id);

/* `prefix` is trusted, drawn dim and never cut: the branches of a tree. */
void nsp_table_add_prefixed(struct nsp_table *table, const char *prefix, const char *text);

/* An error bound, with its plus-minus sign. Empty for 0. */
void nsp_table_add_bound(struct nsp_table *table, double amount, bool is_count);

/* A bar of full length at `fraction` 1. */
void nsp_table_add_bar(struct nsp_table *table, double fraction);

/* The same, of up to NSP_LONGEST_BAR columns. */
#define NSP_LONGEST_BAR 32
void nsp_table_add_long_bar(struct nsp_table *table, double fraction, size_t width);

/* As nsp_table_add, in a style of its own. */
void nsp_table_add_styled(struct nsp_table *table, enum nsp_style style, const char *text);

/* Prints the titles, if any column has one, and the rows; then frees the table. */
void nsp_table_finish(struct nsp_table *table);
