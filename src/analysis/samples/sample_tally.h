/* Samples summed by thread, stack, and whether they were off the CPU. */
#pragma once

#include "base/map.h"
#include "trace/sample_chunk.h"

struct nsp_sample_sum {
    uint64_t count, weight_ns;
    uint32_t stack;
    uint32_t thread : 31, off_cpu : 1;
};

struct nsp_sample_sums NSP_VECTOR(struct nsp_sample_sum);

/* A zeroed one is empty. */
struct nsp_sample_tally {
    struct nsp_sample_sums sums;
    /* Both give a sum's place plus 1. Most stacks have only one, and need no entry in the map. */
    struct NSP_VECTOR(uint32_t) first_of_stack;
    struct nsp_map others;
};

struct nsp_sample_sum *nsp_sample_tally_find(struct nsp_sample_tally *tally,
                                             const struct nsp_sample_entry *entry);

static inline void nsp_sample_tally_add(struct nsp_sample_tally *tally,
                                        const struct nsp_sample_entry *entry)
{
    uint32_t first =
        entry->stack < tally->first_of_stack.count ? tally->first_of_stack.items[entry->stack] : 0;
    struct nsp_sample_sum *sum = first ? &tally->sums.items[first - 1] : NULL;
    if (!sum || sum->thread != entry->thread || sum->off_cpu != entry->off_cpu)
        sum = nsp_sample_tally_find(tally, entry);
    sum->count += entry->count;
    sum->weight_ns += entry->weight_ns;
}

/* Frees all but the sums, which may then be reordered. Nothing more can be added. */
void nsp_sample_tally_seal(struct nsp_sample_tally *tally);

/* Leaves it empty. */
void nsp_sample_tally_deinit(struct nsp_sample_tally *tally);
