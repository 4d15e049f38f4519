/* Where control can arrive in a file's code, and how it leaves each function. Where that cannot be
 * known, it errs towards more places. */
#pragma once

#include "binary/address_set.h"
#include "binary/functions.h"

struct nsp_listing;

/* A jump out of a function's own bytes, or an indirect one that may be. */
struct nsp_departure {
    uint32_t function;
    uint64_t address;
    uint64_t target; /* 0 if indirect. */
};

struct nsp_syscall_site {
    uint64_t address;
    int64_t number; /* Negative if not a constant. */
};

struct nsp_flow_map {
    struct nsp_address_set instructions; /* Where each starts, in the decoded functions. */
    /* Reached other than by a branch within the same function or by falling through: */
    struct nsp_address_set entered;      /* by a call, a jump from elsewhere or an exception; */
    struct nsp_address_set pointed_to;   /* or perhaps through a pointer or a jump table. */
    struct nsp_address_set landing_pads; /* Those of `entered` where an exception arrives. */
    bool has_landing_pads;
    struct NSP_VECTOR(struct nsp_departure) departures; /* By address. */
    struct NSP_VECTOR(struct nsp_syscall_site) syscalls;
    uint64_t unknown_bytes; /* Code that no symbol or unwind entry describes. */
    bool uses_gs;           /* Some function sets or uses the GS base. */
};

/* Also completes each entry of `functions`, and may add some. Unless `only` is NULL, decodes just
 * the functions that it flags, and gives the rest a hazard. */
void nsp_flow_scan(struct nsp_flow_map *flow, struct nsp_functions *functions, const bool *only);
void nsp_flow_deinit(struct nsp_flow_map *flow);

/* Appends the instructions of a function that has no hazard. */
void nsp_flow_list(const struct nsp_flow_map *flow, const struct nsp_function *function,
                   struct nsp_listing *listing);

/* NULL if the instruction at `address` is not one. */
const struct nsp_departure *nsp_flow_departure(const struct nsp_flow_map *flow, uint64_t address);
const struct nsp_syscall_site *nsp_flow_syscall(const struct nsp_flow_map *flow, uint64_t address);
