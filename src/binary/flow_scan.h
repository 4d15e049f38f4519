/* What the parts of nsp_flow_scan share: flow.c reads the instructions, discovery.c finds more
 * functions, and flow_links.c then follows what they all refer to. */
#pragma once

#include "binary/flow.h"

/* An address that a function's code takes, other than a function's start. */
struct nsp_reference {
    uint64_t target;
    uint32_t function;
    bool certain; /* As opposed to a constant that only looks like an address. */
};

struct nsp_scan {
    struct nsp_flow_map *flow;
    struct nsp_functions *functions;
    struct nsp_address_set starts; /* Of functions. */
    struct nsp_address_set called;
    struct nsp_addresses read;                      /* Code that an instruction loads from. */
    struct NSP_VECTOR(struct nsp_reference) labels; /* In code; by function. */
    struct NSP_VECTOR(struct nsp_reference) tables; /* Perhaps jump tables; by function. */
};

/* Whether they are one function, or parts of one. */
static inline bool nsp_same_family(const struct nsp_functions *functions, uint32_t a, uint32_t b)
{
    uint32_t parent = functions->items[a].parent;
    return a == b || (parent != NSP_NO_FUNCTION && parent == functions->items[b].parent);
}

/* Appends the extents of called code that is in no function, by start. They may overlap. */
void nsp_scan_discover(const struct nsp_scan *scan, struct nsp_ranges *found);

/* Fills `unproven`, once all functions are known. */
void nsp_scan_list_unproven(struct nsp_functions *functions);

/* Adds to the landing pads, once parts have their parents. */
void nsp_scan_find_resume_points(struct nsp_scan *scan);

void nsp_scan_follow_links(struct nsp_scan *scan);
