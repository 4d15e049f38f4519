/* Which generated code was at an address at a time, in one process. Changes may come in any order
 * of time, and between lookups; of those with equal times the later one wins. Not thread-safe. */
#pragma once

#include "jit/code.h"

/* A runtime may announce code this long after it first ran. */
#define NSP_JIT_MOST_LATE_NS UINT64_C(2000000000)

struct nsp_jit_map;

struct nsp_jit_map *nsp_jit_map_create(void);
/* Accepts NULL. */
void nsp_jit_map_destroy(struct nsp_jit_map *map);

/* Copies `code` and all that it points to. The copy lives as long as the map, has its lines sorted,
 * and has equal pointers for equal strings. */
const struct nsp_jit_code *nsp_jit_map_load(struct nsp_jit_map *map, uint64_t ns,
                                            const struct nsp_jit_code *code);

/* Gives the code of that number copies of the lines and frames of `better`. */
void nsp_jit_map_revise(struct nsp_jit_map *map, const struct nsp_jit_code *better);

/* The map's own copy of the first `length` bytes of `text`. */
const char *nsp_jit_map_intern(struct nsp_jit_map *map, const char *text, size_t length);

/* From `ns` on, `code`, which a load returned, is at `address`. */
void nsp_jit_map_move(struct nsp_jit_map *map, uint64_t ns, const struct nsp_jit_code *code,
                      uint64_t address);

/* From `ns` on, nothing is in these bytes. */
void nsp_jit_map_unload(struct nsp_jit_map *map, uint64_t ns, uint64_t address, uint64_t size);

struct nsp_jit_hit {
    const struct nsp_jit_code *code; /* NULL if there is none. */
    uint64_t offset;
};

/* The newest code that covered `address` at `ns`. If none did, the next to do so, unless that is
 * more than NSP_JIT_MOST_LATE_NS later. */
struct nsp_jit_hit nsp_jit_map_find(struct nsp_jit_map *map, uint64_t address, uint64_t ns);

size_t nsp_jit_map_count(const struct nsp_jit_map *map);
const struct nsp_jit_code *nsp_jit_map_code(const struct nsp_jit_map *map, size_t number);
