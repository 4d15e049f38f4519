/* What is inside one function of an inspection: its call sites, blocks and loops. */
#pragma once

#include "binary/graph.h"
#include "inspect/inspection.h"

/* The file is NULL if it is unknown, and dies with the inspection. */
struct nsp_source_lines {
    const char *file;
    uint32_t first, last;
};

struct nsp_inspected_call {
    uint64_t address;
    uint64_t target;           /* In the same module; else 0. */
    char *mangled_name, *name; /* Of the target; NULL if only the running program knows. */
    enum nsp_route route;
    bool is_jump; /* A tail call. */
    struct nsp_source_lines source;
};

struct nsp_inspected_block {
    char *name;
    uint64_t address, size;
    uint32_t instructions;
    uint32_t loop;              /* The innermost that holds it, or NSP_NO_LOOP. */
    const uint32_t *successors; /* Blocks. */
    uint32_t successor_count;
    const char *reason;             /* Why it cannot be counted, or NULL. */
    bool is_header;                 /* Each time it runs is an iteration of its loop. */
    struct nsp_source_lines source; /* Those in the file of its first instruction. */
};

struct nsp_inspected_loop {
    char *name;
    uint64_t address; /* Of its header. */
    uint32_t parent;  /* An earlier loop, or NSP_NO_LOOP. */
    uint32_t depth, blocks;
    const char *reason; /* Why it cannot be traced, or NULL. */
    uint32_t entries;   /* More than one if it is irreducible. */
    struct nsp_source_lines source;
};

enum nsp_anatomy_part {
    NSP_ANATOMY_CALLS = 1 << 0,
    NSP_ANATOMY_BLOCKS = 1 << 1, /* With the loops. */
    NSP_ANATOMY_LOOPS = 1 << 2,
};

/* A zeroed one is empty. */
struct nsp_anatomy {
    struct NSP_VECTOR(struct nsp_inspected_call) calls;
    struct NSP_VECTOR(struct nsp_inspected_block) blocks;
    struct NSP_VECTOR(struct nsp_inspected_loop) loops;
    struct nsp_graph graph; /* Private. */
};

/* Comes before the inspection is made, so that it plans those `parts` of the selected functions as
 * --loops and --blocks would. Otherwise a loop or block has only its function's reason. */
void nsp_anatomy_prepare(struct nsp_record_options *options, unsigned parts);

/* Replaces what it holds with those `parts` of a function of `module`. */
void nsp_anatomy_load(struct nsp_anatomy *anatomy, const struct nsp_inspected_module *module,
                      const struct nsp_inspected_function *function, unsigned parts);
void nsp_anatomy_deinit(struct nsp_anatomy *anatomy);
