/* What an instruction does to general registers and to the stack, as far as frames depend on it. */
#pragma once

#include "x86/listing.h"

enum nsp_move_kind {
    NSP_MOVE_NONE,
    NSP_MOVE_SUM,   /* reg = base + amount */
    NSP_MOVE_MASK,  /* reg &= amount */
    NSP_MOVE_LOAD,  /* reg = *(base + amount) */
    NSP_MOVE_STORE, /* *(base + amount) = reg */
    NSP_MOVE_PUSH,
    NSP_MOVE_POP,
    NSP_MOVE_LEAVE,
    NSP_MOVE_OTHER, /* `amount` has a bit for each register that it changes in some other way. */
};

/* Stands for flags, a constant or memory where a push or a pop has no register. */
#define NSP_MOVE_NO_REGISTER 16

/* Registers are numbered as instructions encode them, and all values have 64 bits. */
struct nsp_register_move {
    uint8_t kind, reg, base;
    int32_t amount;
};

/* A call is taken together with its return, and changes what the ABI lets it. */
struct nsp_register_move nsp_register_move_of(const struct nsp_line *line);
