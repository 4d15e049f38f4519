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
    struct nsp_map lengths; /* By the address of a struct nsp_jit_code: its nsp_skid_lengths. */
};

/* How far before `offset` the instruction starts that an interrupt there has waited for; 0 if that
 * is in doubt. It is negative where that is at the end of a loop's previous turn. */
int nsp_skid_back(struct nsp_skid *skid, const struct nsp_jit_code *code, uint64_t offset);

/* A table for the same in some other code, for the caller to free. */
int16_t *nsp_skid_lengths(const uint8_t *code, size_t size);

/* Looks up an offset in it. `code` may be NULL unless the second function says so. */
int nsp_skid_length(int16_t *table, const uint8_t *code, uint64_t offset);
bool nsp_skid_needs_code(const int16_t *table, uint64_t offset);

static inline void nsp_skid_deinit(struct nsp_skid *skid)
{
    nsp_map_free_values(&skid->lengths);
}
