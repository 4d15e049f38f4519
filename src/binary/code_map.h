/* What one function's analysis needs to know of the rest of its file: its out-of-line parts, where
 * its calls lead, and which of those never return. Read-only once made, so threads may share it. */
#pragma once

#include "binary/flow.h"
#include "binary/relocations.h"
#include "x86/listing.h"

/* Borrows the functions and their flow, which must come from a whole scan. */
struct nsp_code_map {
    const struct nsp_functions *functions;
    const struct nsp_flow_map *flow;
    struct nsp_imports imports;
    uint32_t *next_part; /* Leads from a function through its parts, to NSP_NO_FUNCTION. */
    bool *endless;       /* For each function and then each import: it never returns. */
};

void nsp_code_map_init(struct nsp_code_map *map, const struct nsp_functions *functions,
                       const struct nsp_flow_map *flow);
void nsp_code_map_deinit(struct nsp_code_map *map);

/* Declares `part` as the index of function `index`, and then of each of its parts. */
#define NSP_EACH_PART(part, map, index)                                                            \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                               \
    for (uint32_t part = (index); (part) != NSP_NO_FUNCTION; (part) = (map)->next_part[part])

/* Traces and the library's users do not hold these numbers. */
enum nsp_route {
    NSP_ROUTE_DIRECT,
    NSP_ROUTE_PLT,
    NSP_ROUTE_GOT,
    NSP_ROUTE_POINTER, /* Only the running program knows where it leads. */
};

/* A call, or a tail jump to another function. */
struct nsp_call_site {
    uint64_t address;
    uint64_t target;                 /* In this file; 0 if it is elsewhere or unknown. */
    const struct nsp_import *import; /* The symbol that the loader binds, or NULL. */
    uint32_t callee;                 /* The function that holds `target`, or NSP_NO_FUNCTION. */
    uint8_t route;                   /* enum nsp_route */
    bool is_jump;
};

/* False if `line`, an instruction of function `index` or of its parts, is no call site. */
bool nsp_call_site_at(const struct nsp_code_map *map, uint32_t index, const struct nsp_line *line,
                      struct nsp_call_site *site);

/* The mangled name of what it calls, perhaps in `spare`; NULL if that is unknown. */
const char *nsp_call_site_symbol(const struct nsp_code_map *map, const struct nsp_call_site *site,
                                 struct nsp_made_name *spare);

bool nsp_call_never_returns(const struct nsp_code_map *map, const struct nsp_line *call);

/* Appends the instructions of function `index` and then of its parts, as far as they decode. */
void nsp_code_map_decode(const struct nsp_code_map *map, uint32_t index, struct nsp_listing *lines);
