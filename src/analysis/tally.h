/* Sums up threads' events by function alone. It gives the function table that a profile would, but
 * follows no paths, so it is several times quicker where they are many. */
#pragma once

#include "analysis/function_table.h"
#include "events/open_calls.h"

/* Follows one thread at a time. */
struct nsp_tally;

/* Borrows `costs`. */
struct nsp_tally *nsp_tally_create(const struct nsp_hook_costs *costs, size_t function_count);

/* The events must nest. */
void nsp_tally_apply(struct nsp_tally *tally, const struct nsp_event *events, size_t count);

/* Ends a thread that has no open call, and gives the sums of its facts. */
struct nsp_trace_thread nsp_tally_end_thread(struct nsp_tally *tally);

/* Adds all that it has to `table`, and frees it. */
void nsp_tally_finish(struct nsp_tally *tally, struct nsp_function_table *table);
