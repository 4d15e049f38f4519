/* `nanospan report --by line`. */
#pragma once

#include "cli/view.h"
#include "query/flow/address_counts.h"

/* Prints the first `top`, or writes them all to `json` if it is given. */
void nsp_report_lines(struct nsp_view *view, const struct nsp_line_counts *lines, uint64_t top,
                      struct nsp_json *json);

/* Writes where the line is, and its count, into the open object. */
void nsp_line_write_json(const struct nsp_view *view, struct nsp_json *json,
                         const struct nsp_line_count *line);

/* Of samples or instructions, the hottest first. The caller releases *lines. */
struct nsp_error *nsp_report_count_lines(struct nsp_view *view, struct nsp_line_counts *lines);

/* In the view's measure. */
double nsp_line_amount(const struct nsp_view *view, const struct nsp_line_count *line);
