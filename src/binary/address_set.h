/* A set of addresses in one range, at a bit each. Addresses outside the range are never in it. */
#pragma once

#include "binary/elf.h"

struct nsp_address_set {
    uint64_t start, size;
    uint64_t *words;
};

static inline void nsp_address_set_init(struct nsp_address_set *set, struct nsp_range range)
{
    set->start = range.start;
    set->size = range.end - range.start;
    set->words = nsp_alloc(set->size / 64 + 2, sizeof *set->words);
}

static inline void nsp_address_set_deinit(struct nsp_address_set *set)
{
    free(set->words);
    *set = (struct nsp_address_set){0};
}

/* Adds those of the addresses in word `index` that `bits` selects. Threads may add at once. */
static inline void nsp_address_set_add_word(struct nsp_address_set *set, uint64_t index,
                                            uint64_t bits)
{
    if (~__atomic_load_n(&set->words[index], __ATOMIC_RELAXED) & bits)
        __atomic_fetch_or(&set->words[index], bits, __ATOMIC_RELAXED);
}

static inline void nsp_address_set_add(struct nsp_address_set *set, uint64_t address)
{
    uint64_t bit = address - set->start;
    if (bit < set->size)
        nsp_address_set_add_word(set, bit / 64, UINT64_C(1) << bit % 64);
}

/* Which of the `count` addresses from `address` on are in it, as bits. At most 56. */
static inline uint64_t nsp_address_set_bits(const struct nsp_address_set *set, uint64_t address,
                                            unsigned count)
{
    uint64_t bit = address - set->start;
    uint64_t bits = 0;
    if (bit < set->size)
        memcpy(&bits, (const uint8_t *)set->words + bit / 8, sizeof bits);
    return bits >> bit % 8 & ((UINT64_C(1) << count) - 1);
}

static inline bool nsp_address_set_has(const struct nsp_address_set *set, uint64_t address)
{
    uint64_t bit = address - set->start;
    return bit < set->size && (set->words[bit / 64] >> bit % 64 & 1);
}

/* The first from `address` up to `end` that is in either set, or else `end`. The two sets have one
 * range, which holds all those addresses. */
static inline uint64_t nsp_address_sets_next(const struct nsp_address_set *a,
                                             const struct nsp_address_set *b, uint64_t address,
                                             uint64_t end)
{
    for (uint64_t bit = address - a->start; bit < end - a->start; bit = (bit | 63) + 1) {
        uint64_t bits = (a->words[bit / 64] | b->words[bit / 64]) >> bit % 64;
        if (bits)
            return NSP_MIN(a->start + bit + (uint64_t)__builtin_ctzll(bits), end);
    }
    return end;
}
