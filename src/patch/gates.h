/* A gate is the entry hook of a function in another module: it records the call, and jumps on
 * through the GOT. Calls are aimed at it where they stand, so neither the GOT, nor any function's
 * address, nor a return address changes. A hook at the return address sees the call end. */
#pragma once

#include "binary/prototypes.h"
#include "binary/relocations.h"
#include "x86/listing.h"

struct nsp_planner;
struct nsp_window;

struct nsp_gate {
    /* Given. */
    uint64_t slot;
    bool canonical; /* As in struct nsp_import. */
    bool values;
    /* Found by planning. */
    uint64_t plt_entry;                      /* Or 0. */
    uint32_t position;                       /* In the plan's code, */
    uint32_t argument_recipe, result_recipe; /* as are these, if it has `values`. */
    _Atomic bool used;                       /* Some call leads to it. */
    _Atomic bool escapes; /* Its function's address is taken, and not just to call it there. */
};
struct nsp_gates NSP_VECTOR(struct nsp_gate); /* By slot. */

/* In one process, whose region is at `region` and none of whose threads is in the gate: makes it
 * record the function with this id. `prototype` may be NULL. */
struct nsp_error *nsp_gate_bind(const struct nsp_gate *gate, int memory, uint64_t region,
                                uint32_t id, const struct nsp_prototype *prototype);

/* Likewise, but makes it record nothing. */
struct nsp_error *nsp_gate_bypass(const struct nsp_gate *gate, int memory, uint64_t region);

/* The rest is for the planner. */

/* Writes the gates, and leads the PLT to them for the sake of callers that cannot be patched. */
void nsp_gates_write(struct nsp_planner *planner);

/* The gate of the PLT entry at `address`, or NULL. */
struct nsp_gate *nsp_gate_at(const struct nsp_planner *planner, uint64_t address);

/* The gate that a call or jump should lead to, or NULL. */
struct nsp_gate *nsp_gate_of(const struct nsp_planner *planner, const struct nsp_line *line);

/* The gate of the function whose address the instruction loads from the GOT, or NULL. */
struct nsp_gate *nsp_gate_loaded_by(const struct nsp_planner *planner, const struct nsp_line *line);

struct nsp_gate_list NSP_VECTOR(struct nsp_gate *);

/* Appends the gates that the function of the call or jump at `at` loads, the likeliest first. */
void nsp_gates_loaded_for(const struct nsp_planner *planner, const struct nsp_window *window,
                          size_t at, struct nsp_gate_list *loaded);
