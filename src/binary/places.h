/* The two ways to find a value: by the ABI's rules, and by the compiler's own account. Private to
 * src/binary/. */
#pragma once

#include "binary/prototypes.h"
#include "binary/types.h"

/* Of a value's first and second eightbyte, without their sizes. A zeroed one is nowhere. */
struct nsp_location {
    struct nsp_place parts[2];
};

/* Hands out registers and stack to one parameter after another. A zeroed one has all to give. */
struct nsp_allocation {
    unsigned integers, vectors;
    uint64_t stack;
    bool lost;          /* A value was passed in some unknown way, and so are all after it. */
    bool splits_int128; /* LLVM before 18 departs from the ABI once one is not in registers. */
};

/* The result comes first, since it may take a register. */
struct nsp_location nsp_allocate_result(struct nsp_allocation *allocation,
                                        struct nsp_passing passing);
struct nsp_location nsp_allocate_parameter(struct nsp_allocation *allocation,
                                           struct nsp_passing passing);

/* Where DWARF has `parameter` at `entry`, the first instruction of `function`, if that is a place
 * in which arguments arrive, or a constant. */
struct nsp_location nsp_location_at_entry(Dwarf_Die *function, Dwarf_Die *parameter,
                                          uint64_t entry);

/* Whether it lives in the stack frame throughout, as every parameter does in unoptimised code. */
bool nsp_has_home(Dwarf_Die *parameter);

/* Where the `size` bytes come from that the function's `code`, unoptimised, first puts there. */
struct nsp_location nsp_location_before_home(Dwarf_Die *function, Dwarf_Die *parameter, size_t size,
                                             struct nsp_reader code);

/* As opposed to a list of them, each for a range of addresses. */
bool nsp_has_one_location(Dwarf_Die *parameter);

/* Whether some location says that it still has the value with which it arrived. */
bool nsp_has_entry_value(Dwarf_Die *parameter);

/* Whether its first location is `offset` above the stack pointer. */
bool nsp_starts_in_slot(Dwarf_Die *function, Dwarf_Die *parameter, uint64_t offset);

/* Where the register comes in the order in which those of its kind are handed out, from 1; or 0. */
unsigned nsp_register_rank(uint64_t number);
