/* Where V8's jitdumps depart from the specification. Private to src/jit/.
 *
 * - A line's address is 0x40 too high, for the ELF header that perf would put before the code.
 * - A file's name may start with freed memory, NULs included. Its length stays right.
 * - Baseline code's lines have offsets in the bytecode, which say nothing of the machine code.
 * - An inlined line has the outermost function's file, and no function of its own. */
#pragma once

#include "jit/dump_fields.h"
#include "jit/map.h"

struct nsp_v8;

struct nsp_v8 *nsp_v8_create(struct nsp_jit_map *map);
/* Accepts NULL. */
void nsp_v8_destroy(struct nsp_v8 *v8);

/* For each piece of code, once it has its name. */
void nsp_v8_declare(struct nsp_v8 *v8, const struct nsp_jit_code *code);

/* Appends those of the code's `count` entries that can be believed. False if some are damaged. */
bool nsp_v8_read_lines(struct nsp_v8 *v8, struct nsp_jit_fields *entries, uint64_t count,
                       const struct nsp_jit_code *code, struct nsp_jit_lines *lines);

/* A position's line and column almost identify its function, and baseline code lists all that its
 * function has. That gives an inlined line its function and file, but not the calls between. */
void nsp_v8_find_inlining(struct nsp_v8 *v8, const struct nsp_jit_code *code);
