/* What DWARF says of single instructions: their lines, and what was inlined there. */
#pragma once

#include "binary/debug_info.h"

struct nsp_source_position {
    const char *file; /* NULL if it is unknown. It dies with the debug information. */
    uint32_t line, column;
};

/* Sets the position of `address`, zeroed if it has none, and returns where the next may start. */
uint64_t nsp_source_position_at(struct nsp_debug_info *info, uint64_t address,
                                struct nsp_source_position *position);

/* One address range of one inlined copy of a function. */
struct nsp_inlined_part {
    struct nsp_range range;
    const char *symbol; /* It dies with the debug information. */
    struct nsp_source_position call;
    uint32_t depth;
};
struct nsp_inlined_parts NSP_VECTOR(struct nsp_inlined_part);

/* Replaces `parts` with those of the function, or cold part, that starts at `address`. They are
 * sorted by start, with a part before those inside it. */
void nsp_inlined_parts_read(struct nsp_debug_info *info, uint64_t address,
                            struct nsp_inlined_parts *parts);
