#include "analysis/samples/sample_tally.h"

struct nsp_sample_sum *nsp_sample_tally_find(struct nsp_sample_tally *tally,
                                             const struct nsp_sample_entry *entry)
{
    while (tally->first_of_stack.count <= entry->stack)
        NSP_PUSH(&tally->first_of_stack, 0);
    uint32_t *first = &tally->first_of_stack.items[entry->stack];
    uint64_t key = (uint64_t)entry->stack << 32 | entry->thread << 1 | entry->off_cpu;
    uint64_t place = *first ? nsp_map_get(&tally->others, key) : 0;
    if (place)
        return &tally->sums.items[place - 1];
    NSP_PUSH(&tally->sums,
             {.stack = entry->stack, .thread = entry->thread, .off_cpu = entry->off_cpu});
    if (*first)
        nsp_map_put(&tally->others, key, tally->sums.count);
    else
        *first = (uint32_t)tally->sums.count;
    return &NSP_LAST(&tally->sums);
}

void nsp_sample_tally_seal(struct nsp_sample_tally *tally)
{
    NSP_RELEASE(&tally->first_of_stack);
    nsp_map_deinit(&tally->others);
}

void nsp_sample_tally_deinit(struct nsp_sample_tally *tally)
{
    nsp_sample_tally_seal(tally);
    NSP_RELEASE(&tally->sums);
}
