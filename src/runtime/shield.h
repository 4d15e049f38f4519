/* What a stub tells the routines of shields.S. */
#pragma once

#define NSP_SHIELD_STACK_BYTES 4
#define NSP_SHIELD_RESULTS 6

#define NSP_SHIELD_RAX 1
#define NSP_SHIELD_RDX 2
#define NSP_SHIELD_XMM0 4
#define NSP_SHIELD_XMM1 8

#ifndef __ASSEMBLER__

#include <stddef.h>
#include <stdint.h>

struct nsp_rt_shield {
    int32_t slot;         /* From this field's end to the word that holds the callee's address. */
    uint16_t stack_bytes; /* Of arguments. A multiple of 8. */
    uint16_t results;     /* The registers that keep what the callee left in them. */
};

_Static_assert(offsetof(struct nsp_rt_shield, stack_bytes) == NSP_SHIELD_STACK_BYTES,
               "shared with shields.S");
_Static_assert(offsetof(struct nsp_rt_shield, results) == NSP_SHIELD_RESULTS,
               "shared with shields.S");

#endif
