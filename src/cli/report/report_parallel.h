/* `report --parallel`: where the time of ranks and threads went, and who kept whom waiting. */
#pragma once

#include "cli/view.h"
#include "query/parallel/balance.h"

/* `top` is 0 for the usual number of rows. */
struct nsp_error *nsp_report_parallel(struct nsp_view *view, uint64_t top);

void nsp_print_traffic(const struct nsp_view *view, const struct nsp_balance *balance, size_t top);
void nsp_write_balance(const struct nsp_view *view, const struct nsp_balance *balance);

/* Writes the members `messages`, `message_bytes`, `unmatched_sends`, `unmatched_receives` and
 * `clocks`. */
void nsp_write_messages(struct nsp_trace *trace, struct nsp_json *json);
