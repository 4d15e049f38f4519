/* A detour leads calls of a function somewhere else. Its *sites*, the instructions that name the
 * function, are aimed at a stub that jumps through a word of the region. A jump at the function's
 * entry can catch all other calls; the function itself is then reached just past that jump. */
#pragma once

#include "binary/footprint.h"

struct nsp_planner;
struct nsp_step;

enum nsp_detour_kind {
    NSP_DETOUR_REPLACES,
    NSP_DETOUR_REMOVES,  /* The call returns zero at once. */
    NSP_DETOUR_BYPASSES, /* It leads to the function itself, past the jump at its entry. */
    NSP_DETOUR_EXEMPTS,  /* Its sites stay as they are. */
};

/* Where several have the same site, the first has its way. */
struct nsp_detour {
    /* Given. */
    enum nsp_detour_kind kind;
    uint64_t function;            /* Its start, or 0 if it is another module's. */
    struct nsp_addresses imports; /* The GOT slots that hold its address. */
    struct nsp_addresses callers; /* The starts of those whose sites count. None: all. */
    bool at_entry;
    bool takes_loads;   /* Also where a function loads the address from the GOT, to call it. */
    bool is_pointed_to; /* Given if it is exported, and else found by planning. */
    bool only_jumps;    /* Calls are not among its sites. */
    struct nsp_footprint newcomer;   /* Of the function that replaces it. */
    bool knows_result, returns_real; /* From DWARF: whether the result is in xmm0. */

    /* Found by planning. */
    uint32_t slot;          /* The position of the word for its destination's address, or 0. */
    uint32_t aimed, missed; /* Sites. */
    bool guesses_result;    /* It preserves xmm0, which may be where the result belongs. */
    bool never_returns;     /* Some call is its caller's last instruction. */

    /* The planner's own. */
    uint32_t plain_stub, entry_stub;
    uint64_t entry;
};
struct nsp_detours NSP_VECTOR(struct nsp_detour);

/* The rest is for the planner. */

struct nsp_detour_site {
    uint64_t address;
    struct nsp_detour *detour;
    uint64_t import; /* The GOT slot that it goes through, or 0. */
    uint32_t function;
    uint32_t stack_bytes; /* At least as many as its arguments take. */
    uint32_t stub;
    bool is_call, aimed;
    bool is_repeat; /* Of a search in the same function, with which it counts as one site. */
};
struct nsp_detour_sites NSP_VECTOR(struct nsp_detour_site); /* By address. */

/* A direct call or jump from one function to another. */
struct nsp_direct_call {
    uint32_t caller, callee;
    uint32_t stack_bytes; /* As for a site. */
    bool is_call;
};
struct nsp_direct_calls NSP_VECTOR(struct nsp_direct_call);

/* Fills in the planner's sites, and appends every direct call of the module to `calls`. */
void nsp_detours_find_sites(struct nsp_planner *planner, struct nsp_direct_calls *calls);

/* Finds the sites, writes their stubs, and flags the functions that have to change. */
void nsp_detours_write(struct nsp_planner *planner, bool *wanted);

/* Counts the sites once all is planned, and releases them. */
void nsp_detours_finish(struct nsp_planner *planner);

/* A view of those at `address`. */
struct nsp_detour_sites nsp_detour_sites_at(const struct nsp_detour_sites *sites, uint64_t address);

/* NULL if the instruction at `address` is not one. */
struct nsp_detour_site *nsp_detour_site_at(const struct nsp_planner *planner, uint64_t address);

/* Gives hooks to the sites among one function's `count` steps, and to its `entry`. */
void nsp_detours_mark(const struct nsp_planner *planner, const struct nsp_line *lines,
                      struct nsp_step *steps, size_t count, struct nsp_step *entry);

/* The position that the call `line` is to be aimed at, or 0. */
uint32_t nsp_detour_take_call(const struct nsp_planner *planner, const struct nsp_line *line);

/* Emits the jump that diverts a function, if `line` is such an entry. */
void nsp_detour_emit_entry(struct nsp_planner *planner, const struct nsp_line *line,
                           const struct nsp_step *step);

/* For a moved call or jump whose target is in a variable: goes to a stub if that is a function with
 * a detour. A call's target has been copied to rax, and is replaced there. */
void nsp_detour_emit_searches(struct nsp_planner *planner, const struct nsp_line *line,
                              const struct nsp_step *step);

/* Emits a moved site that is not a call. False if `line` is none. */
bool nsp_detour_emit_site(struct nsp_planner *planner, const struct nsp_line *line,
                          const struct nsp_step *step);
