/* The functions of an ELF file, found from its symbols and, stripped or not, its unwind table. */
#pragma once

#include "base/parallel.h"
#include "binary/eh_frame.h"
#include "binary/symbols.h"

#define NSP_NO_FUNCTION UINT32_MAX

/* A function, or a part of one that the compiler has placed elsewhere. */
struct nsp_function {
    uint64_t start, end;
    uint64_t limit;                 /* Where the next one starts, or this stretch of code ends. */
    const uint8_t *code;            /* The bytes from `start` to `limit`. */
    const struct nsp_symbol *names; /* Its aliases, best first. */
    uint32_t name_count;

    /* The rest is filled in by nsp_flow_scan. */
    uint32_t parent;     /* Its own index unless it is a part; NSP_NO_FUNCTION for a stray part. */
    uint32_t frame_size; /* Roughly how far below its return address it makes its calls. */
    const char *hazard;  /* Why its bytes must not be changed, or NULL. */
    bool brief;          /* Few instructions, and no loop, call or slow instruction. */
    bool is_leaf;        /* It calls nothing, and is left only by `ret`. */
    bool returns;        /* It has a `ret`, or runs on into what follows it. */
    bool jumps_indirectly;
    bool opaque_jumps; /* An indirect jump might land on any of its instructions. */
    bool loads_stack;  /* It moves to another stack. */
    bool resumes;      /* It has a landing pad that is reached with no unwinder. */
};

/* Borrows the ELF file. */
struct nsp_functions {
    const struct nsp_elf *elf;
    struct nsp_function *items; /* By address, and disjoint. */
    size_t count, capacity;
    struct nsp_symbols symbols;
    struct nsp_fdes fdes;
    struct nsp_strings unproven;   /* Labels at what decodes as code, but is not known to be. */
    struct nsp_strings made_names; /* The memory of the names that no symbol has. */
    char *kept_names;
};

/* `exported_only` is quicker and finds the same code, with fewer names. */
void nsp_functions_init(struct nsp_functions *functions, const struct nsp_elf *elf,
                        bool exported_only);
void nsp_functions_deinit(struct nsp_functions *functions);

/* Adds functions at the sorted ranges `extra`, which start in no other, before any is a part.
 * Returns the new index of each old one, for the caller to free. */
uint32_t *nsp_functions_add(struct nsp_functions *functions, const struct nsp_ranges *extra);

/* Drops the symbols and FDEs, and if `named`, keeps a copy of each function's best name: the file
 * may be overwritten while its names are still needed. */
void nsp_functions_keep_names(struct nsp_functions *functions, bool named);

/* How many start at or before `address`. */
size_t nsp_functions_count_before(const struct nsp_functions *functions, uint64_t address);

/* The function that holds `address`, or NSP_NO_FUNCTION. */
uint32_t nsp_functions_find(const struct nsp_functions *functions, uint64_t address);

/* Cuts the functions into runs of about equal size, for as many threads as are worth it. Run N is
 * from bounds[N] up to bounds[N + 1]. Returns how many there are. */
size_t nsp_functions_share_out(const struct nsp_functions *functions,
                               uint32_t bounds[NSP_MOST_WORKERS + 1]);

/* The address of the symbol of that name, or 0. */
uint64_t nsp_functions_symbol(const struct nsp_functions *functions, const char *name);

/* NULL if no FDE covers `address`. */
const struct nsp_fde *nsp_functions_fde(const struct nsp_functions *functions, uint64_t address);

enum nsp_stack_top nsp_functions_stack_top(const struct nsp_functions *functions, uint64_t address);

#define NSP_UNPROVEN_REASON "its symbol has no type, and it may be data"

struct nsp_made_name {
    char text[24];
};

/* Its mangled name, or `sub_ADDRESS`, written to `spare`, if it has none. */
const char *nsp_function_name(const struct nsp_function *function, struct nsp_made_name *spare);

/* Adds the ways in which a user may name it, as nsp_add_spellings does, and its aliases. */
void nsp_function_add_spellings(const struct nsp_function *function, struct nsp_strings *spellings,
                                bool typed);
