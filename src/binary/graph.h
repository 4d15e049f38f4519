/* The control-flow graph of one function with its out-of-line parts, and its nest of loops.
 *
 * A block ends at any transfer of control, calls included, so all its instructions run equally
 * often. Blocks are in order of address, with the function's own before those of its parts. */
#pragma once

#include "binary/code_map.h"

#define NSP_NO_BLOCK UINT32_MAX
#define NSP_NO_LOOP UINT32_MAX

enum nsp_block_trait {
    NSP_BLOCK_ENTERED = 1 << 0,    /* By a call, an exception, or a jump from other code. */
    NSP_BLOCK_POINTED_TO = 1 << 1, /* An indirect jump may lead here. */
    NSP_BLOCK_HEADER = 1 << 2,     /* Each time it runs is an iteration of its loop. */
};

struct nsp_basic_block {
    struct nsp_range range;
    uint32_t first, last; /* Its lines. */
    uint8_t traits;       /* enum nsp_block_trait */
    /* Set by nsp_graph_find_loops. */
    uint32_t loop;                 /* The innermost that holds it, or NSP_NO_LOOP. */
    uint32_t first_edge, end_edge; /* Its successors, in `edges`. */
};

/* Blocks that can all reach one another. An inner loop is what can still do so without its outer
 * loop's header. */
struct nsp_loop {
    uint64_t test; /* The last instruction to lead back to its header, whose line is the loop's. */
    uint32_t header; /* The first of the blocks at which it is entered. */
    uint32_t parent; /* An earlier loop, or NSP_NO_LOOP. */
    uint32_t number; /* Among its siblings, from 1. */
    uint32_t depth;  /* From 1. */
    uint32_t blocks; /* With those of its inner loops. */
    uint32_t entries;
};

struct nsp_indices NSP_VECTOR(uint32_t);

/* A zeroed one is empty. It may be loaded again and again, and keeps its memory. */
struct nsp_graph {
    const struct nsp_code_map *map;
    uint32_t function;
    struct nsp_listing lines;
    struct NSP_VECTOR(struct nsp_basic_block) blocks;
    struct nsp_indices edges;                 /* Blocks. */
    struct NSP_VECTOR(struct nsp_loop) loops; /* Each is followed by those inside it. */
    size_t own_lines, own_blocks;             /* Those before the parts'. */
    struct NSP_VECTOR(uint8_t) line_traits;
};

/* Finds the blocks of function `index`, which is no part. */
void nsp_graph_load(struct nsp_graph *graph, const struct nsp_code_map *map, uint32_t index);

/* Adds the edges and the loops. */
void nsp_graph_find_loops(struct nsp_graph *graph);

void nsp_graph_deinit(struct nsp_graph *graph);

/* The block that holds `address`, or NSP_NO_BLOCK. */
uint32_t nsp_graph_block_at(const struct nsp_graph *graph, uint64_t address);

/* `loop_1.2` and `bb_5`, for the caller to free. */
char *nsp_loop_name(const struct nsp_graph *graph, uint32_t loop);
char *nsp_block_name(uint32_t block);

/* For src/binary/ alone. */
bool nsp_graph_falls_through(const struct nsp_graph *graph, uint32_t block);
void nsp_graph_find_edges(struct nsp_graph *graph);
