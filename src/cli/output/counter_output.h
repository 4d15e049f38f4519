/* How views show counters. */
#pragma once

#include "cli/output/terminal.h"
#include "query/transactions/counter_set.h"
#include "text/json.h"

/* Sums over some samples, as nsp_counts_add_sample makes them; or one sample. */
struct nsp_counter_row {
    char *label;
    const struct nsp_counts *sums; /* Borrowed. */
    uint64_t samples;
    enum nsp_style style;
};

struct nsp_counter_rows NSP_VECTOR(struct nsp_counter_row);

/* The ratios and each counter's mean, in as many tables as the terminal's width needs. `title` is
 * over the labels. Releases the rows. */
void nsp_print_counters(const struct nsp_terminal *terminal, const struct nsp_counter_set *set,
                        const char *title, struct nsp_counter_rows *rows);

/* The keys `counters` and `metrics`. `sums` may be NULL if there are no samples. */
void nsp_write_counters(struct nsp_json *json, const struct nsp_counter_set *set,
                        const struct nsp_counts *sums, uint64_t samples);
