/* What a call of a function does to the registers, with all that it calls in turn. GCC works this
 * out too (-fipa-ra), and lets a caller keep values in the rest. */
#pragma once

#include "binary/flow.h"
#include "x86/registers.h"

struct nsp_footprint {
    struct nsp_register_use use; /* Incomplete if either of these is set: */
    bool calls_unknown;          /* It calls another module, or through a pointer. */
    bool may_jump_away;          /* It has an indirect jump that may be a tail call. */
};

/* Without `flow`, any indirect jump may be a tail call. */
struct nsp_footprint nsp_footprint_of(const struct nsp_functions *functions,
                                      const struct nsp_flow_map *flow, uint32_t index);
