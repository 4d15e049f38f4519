/* How `nanospan txn` shows transactions. */
#pragma once

#include "cli/view.h"
#include "query/transactions/txn_notices.h"
#include "query/transactions/txn_steps.h"

/* The transaction that --show picks among those of a kind. */
struct nsp_txn_shown {
    const struct nsp_txn_instance *instance; /* NULL if the kind has too few. */
    struct nsp_txn_steps steps;
    char *replay; /* The command that shows its calls. */
};

/* Borrows `instance`. Deinit even after an error. */
struct nsp_error *nsp_txn_shown_init(struct nsp_txn_shown *shown, const struct nsp_view *view,
                                     const struct nsp_txn_stats *stats,
                                     const struct nsp_txn_instance *instance);
void nsp_txn_shown_deinit(struct nsp_txn_shown *shown);
void nsp_txn_shown_write_json(const struct nsp_txn_reader *reader, struct nsp_json *json,
                              const char *key, const struct nsp_txn_shown *shown);

/* Borrows all that it points to. */
struct nsp_txn_report {
    struct nsp_view *view;
    const struct nsp_txn_stats *stats;
    const struct nsp_notices *notices;
    uint64_t top;
    bool by_route, only_slowest;
    uint64_t shown_rank;               /* From 1; 0 for none. */
    const struct nsp_txn_shown *shown; /* By kind. */
};

void nsp_txn_print(const struct nsp_txn_report *report);
void nsp_txn_write_json(const struct nsp_txn_report *report);

/* Such as `begin > parsed`: without the name of `kind`, where a point starts with it. The caller
 * frees it. */
char *nsp_txn_segment_label(const struct nsp_terminal *terminal, const char *kind, const char *from,
                            const char *to);
