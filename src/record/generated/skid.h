/* An interrupt waits for the instruction in progress, so a sample has the address of the next one.
 * In inlined code that is often another function's line, which would get the blame for a cache
 * miss. */
#pragma once

#include "base/map.h"
#include "jit/code.h"
#include "machine/perf_samples.h"

/* A thread that is in the kernel stands at the very instruction that faulted. */
static inline bool nsp_sample_skids(const struct nsp_raw_sample *sample)
{
    return !sample->in_kernel && sample->period;
}

/* A zeroed one is ready. */
struct nsp_skid {
    struct nsp_map
        lengths; /* By the address of a struct nsp_jit_code; one for each of its bytes. */
};

/* The length of the instruction that ran just before `offset`; 0 if that is in doubt. */
unsigned nsp_skid_back(struct nsp_skid *skid, const struct nsp_jit_code *code, uint64_t offset);

/* That, for each offset in some code, for the caller to free. */
uint8_t *nsp_skid_lengths(const uint8_t *code, size_t size);

static inline void nsp_skid_deinit(struct nsp_skid *skid)
{
    nsp_map_free_values(&skid->lengths);
}
