#include "analysis/recording/code_coverage.h"

#define WORD_BITS 64

size_t nsp_code_coverage_add(struct nsp_code_coverage *coverage, uint64_t address, size_t size)
{
    size_t added = 0;
    while (size) {
        uint64_t key = address / WORD_BITS, first = address % WORD_BITS;
        size_t count = NSP_MIN(size, WORD_BITS - first);
        uint64_t held = nsp_map_get(&coverage->held, key);
        uint64_t fresh = UINT64_MAX >> (WORD_BITS - count) << first & ~held;
        if (fresh) {
            nsp_map_put(&coverage->held, key, held | fresh);
            nsp_map_put(&coverage->unnamed, key, nsp_map_get(&coverage->unnamed, key) | fresh);
            added += (size_t)__builtin_popcountll(fresh);
        }
        address += count;
        size -= count;
    }
    return added;
}

static int by_key(const void *left, const void *right)
{
    const struct nsp_map_entry *a = left, *b = right;
    return NSP_COMPARE(a->key, b->key);
}

struct nsp_code_extents nsp_code_coverage_take(struct nsp_code_coverage *coverage)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_map_entry) words = {0};
    NSP_EACH_ENTRY (entry, &coverage->unnamed)
        NSP_PUSH(&words, *entry);
    nsp_map_deinit(&coverage->unnamed);
    NSP_SORT(&words, by_key);
    struct nsp_code_extents extents = {0};
    NSP_EACH (word, &words) {
        for (uint64_t bits = word->value; bits; bits &= bits - 1) {
            uint64_t address = word->key * WORD_BITS + (unsigned)__builtin_ctzll(bits);
            if (!extents.count || NSP_LAST(&extents).end != address)
                NSP_PUSH(&extents, {address, address});
            NSP_LAST(&extents).end++;
        }
    }
    return extents;
}

void nsp_code_coverage_deinit(struct nsp_code_coverage *coverage)
{
    nsp_map_deinit(&coverage->held);
    nsp_map_deinit(&coverage->unnamed);
    nsp_map_deinit(&coverage->functions);
}
