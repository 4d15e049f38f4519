/* The ranks of a parallel job, as views name them. */
#pragma once

#include "trace/catalog.h"

struct nsp_numbers NSP_VECTOR(uint32_t);

/* Sorts them, and gives them as `rank 3` or `ranks 0-2, 7`. The caller frees it. */
char *nsp_ranks_text(struct nsp_numbers *ranks);

/* Likewise for those below `size` that are not among `ranks`, which it changes. Counts them too. */
char *nsp_other_ranks_text(struct nsp_numbers *ranks, uint32_t size, uint32_t *count);

/* Gives each thread that has none the rank of its process, or else `fallback` unless that is
 * negative, and puts it before the thread's name. */
void nsp_ranks_label_threads(struct nsp_catalog *catalog, int64_t fallback);

/* The name that the program gave the thread; borrowed. */
const char *nsp_thread_own_name(const struct nsp_trace_thread *thread);
