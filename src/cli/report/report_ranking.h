/* The ranked table of a report, whether of functions, modules, files or threads. */
#pragma once

#include "cli/output/rows.h"

struct nsp_sort_key {
    const char *name;
    enum nsp_field field;
    enum nsp_field share; /* What the bars show. Percentiles do not add up to a whole. */
    enum nsp_field whole; /* What adds up to 100% of that. Totals overlap. */
};

/* NULL gives the default. The key lives for ever. */
struct nsp_error *nsp_sort_key_find(const char *name, const struct nsp_sort_key **out);

struct nsp_rank {
    struct nsp_row row;
    const void *source; /* What the row was made from. */
    double value;
    const char *name; /* Only when sorting by it, since demangling is slow. */
};

/* The caller sets the first fields, pushes ranks with a row and a source, and releases them. */
struct nsp_ranking_table {
    struct nsp_view *view;
    const struct nsp_sort_key *sort;
    uint64_t top;
    const char *noun;       /* What a row stands for. */
    const char *note_title; /* May be NULL. */
    bool names_are_paths;
    unsigned without; /* A bit for each field that means nothing here. */
    /* The sum of the sort key's `whole` over any rows that were not pushed. */
    double others;
    struct NSP_VECTOR(struct nsp_rank) ranks;
};

/* Those that the view will not show are left in no order. */
void nsp_ranking_sort(struct nsp_ranking_table *ranking);

/* Prints the first rows, and says what the rest add up to. */
void nsp_ranking_print(const struct nsp_ranking_table *ranking);
