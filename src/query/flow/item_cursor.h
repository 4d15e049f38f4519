/* What `dump` needs of the cursor of <nanospan/trace.h> beyond its public functions. */
#pragma once

#include "query/flow/instructions.h"

static inline void nsp_item_cursor_close_slot(struct nsp_item_cursor **slot)
{
    nsp_item_cursor_close(*slot);
}

/* How many items, from the current one on in that direction, are surely of its kind; and if they
 * are gaps, have its message. At least 1. */
uint64_t nsp_item_cursor_alike(const struct nsp_item_cursor *cursor, bool forwards);

/* For the caller to free, as one block. */
struct nsp_instruction_info *nsp_describe_instruction(struct nsp_trace *trace, uint32_t object,
                                                      const struct nsp_item *item);
