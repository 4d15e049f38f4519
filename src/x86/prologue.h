/* Follows the moves with which unoptimised code begins, to learn which argument it stores where. */
#pragma once

#include "x86/idioms.h"

/* Where a value was at the first instruction. */
struct nsp_incoming {
    enum {
        NSP_ARRIVED_NOWHERE,
        NSP_ARRIVED_IN_REGISTER, /* `number` is the register's, as instructions encode it. */
        NSP_ARRIVED_IN_VECTOR,
        NSP_ARRIVED_ON_STACK, /* `number` is the distance above the return address. */
    } kind;
    uint32_t number;
    uint32_t width; /* How many of its low bytes have been kept. */
};

/* The value that arrives at `offset` from `base`, which is rsp or rbp, or else that `code` first
 * stores there. It is nowhere if a branch, or any instruction that is not understood, comes first.
 */
struct nsp_incoming nsp_prologue_trace_slot(const uint8_t *code, size_t size, int base,
                                            int64_t offset);
