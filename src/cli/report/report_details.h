/* What `nanospan report -f` adds to a function's row: its callers, callees and durations. */
#pragma once

#include "analysis/edges.h"
#include "cli/output/rows.h"

/* Each list has at most `top` rows, unless the view shows all. */
void nsp_details_print(struct nsp_view *view, const struct nsp_function_row *function,
                       const struct nsp_edges *edges, uint64_t top);

/* Adds members to the open object. */
void nsp_details_write_json(struct nsp_view *view, struct nsp_json *json,
                            const struct nsp_function_row *function, const struct nsp_edges *edges);

/* Its name with parameters, and where it is. */
void nsp_details_print_title(const struct nsp_view *view, uint32_t number);

/* An object that says which function could not be traced, and why. */
void nsp_skipped_write_json(const struct nsp_view *view, struct nsp_json *json,
                            const struct nsp_trace_skipped *skipped);

/* The row of its caller, or of its callee. It borrows the edge. */
struct nsp_row nsp_details_row_of(const struct nsp_edge *edge, bool of_caller);

/* Of its calls: those in paths that were folded, and so have no known caller. */
uint64_t nsp_details_folded_calls(const struct nsp_function_row *function,
                                  const struct nsp_neighbours *neighbours);
