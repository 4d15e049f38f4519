/* Unwinds out of generated code. */
#pragma once

#include "jit/map.h"
#include "unwind/cursor.h"

/* Tells return addresses from data. */
struct nsp_code_test {
    bool (*is_code)(void *context, uint64_t address);
    void *context;
};

/* The cursor is at `hit`, which is for nsp_unwind_address. Gives NSP_STEP_UNKNOWN where the frame
 * pointer is the best guess. */
enum nsp_unwound nsp_jit_step(struct nsp_jit_hit hit, struct nsp_unwind_cursor *cursor,
                              struct nsp_code_test test);
