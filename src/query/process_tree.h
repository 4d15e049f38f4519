/* Which process started which, what each ran, and how it ended. */
#pragma once

#include "analysis/summary.h"

struct nsp_process_row {
    uint32_t pid, parent_pid; /* The latter is 0 if the trace does not know it. */
    uint32_t depth;           /* 0 for a root. */
    bool is_last;             /* Of its parent's children. */
    uint64_t start_step;
    const char *inherited; /* What it ran before any exec of its own; "" if that is unknown. */
    struct NSP_VECTOR(const struct nsp_process_event *) execs;
    const struct nsp_process_event *end; /* NULL if it ran on, or nobody saw it end. */
};

/* In depth-first order, with siblings as they began. It borrows from the catalog. */
struct nsp_process_tree NSP_VECTOR(struct nsp_process_row);

/* The processes that were alive at some time between those steps, and their ancestors. */
struct nsp_process_tree nsp_process_tree_of(const struct nsp_catalog *catalog, uint64_t from,
                                            uint64_t to);

void nsp_process_tree_release(struct nsp_process_tree *tree);

/* The last program that it ran. */
static inline const char *nsp_process_command(const struct nsp_process_row *row)
{
    return row->execs.count ? NSP_LAST(&row->execs)->command : row->inherited;
}
