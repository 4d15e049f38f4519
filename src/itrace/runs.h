/* A trace's code as runs: stretches in which only the last instruction can branch. Each is decoded
 * once, when it is first reached. A cache belongs to one thread. */
#pragma once

#include "base/map.h"
#include "itrace/code.h"
#include "x86/decode.h"

#define NSP_LONGEST_RUN 64 /* Instructions. */

/* Runs may overlap: one starts wherever control arrives, and one ends at every note. */
struct nsp_code_run {
    struct nsp_code_run *next[2]; /* Private: by outcome, once known. */
    uint32_t number;              /* Its index in the cache. */
    uint8_t count;                /* Of instructions; at least 1. */
    uint8_t flow;                 /* enum nsp_flow, of the last one. */
    bool takes_outcome, takes_place;
    uint32_t object, size;
    uint64_t address;
    uint64_t target; /* Of a last instruction that is relative; else the run's end. */
    const uint8_t *bytes;
    uint8_t lengths[]; /* Bytes that are no instruction count as a trap of length 1. */
};

struct nsp_run_cache {
    const struct nsp_traced_code *code;
    struct NSP_VECTOR(struct nsp_code_run *) runs; /* They last as long as the cache. */
    struct nsp_code_run **by_place;
    struct nsp_map by_bytes, prefixes;
};

/* Borrows `code`, which is sealed. */
void nsp_run_cache_init(struct nsp_run_cache *cache, const struct nsp_traced_code *code);
void nsp_run_cache_deinit(struct nsp_run_cache *cache);

/* NULL if the trace has no bytes there. */
struct nsp_code_run *nsp_run_cache_find(struct nsp_run_cache *cache, uint32_t object,
                                        uint64_t address);

/* The run of the first `count` instructions of a longer one. */
struct nsp_code_run *nsp_run_cache_prefix(struct nsp_run_cache *cache,
                                          const struct nsp_code_run *run, size_t count);
