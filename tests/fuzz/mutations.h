/* The steps that the mutators share. */
#pragma once

#include "targets.h"

/* Below `bound`, or 0 if that is. */
uint64_t fuzz_roll(struct fuzz_dice *dice, uint64_t bound);

static inline bool fuzz_one_in(struct fuzz_dice *dice, uint64_t odds)
{
    return !fuzz_roll(dice, odds);
}

/* One near `old`, a small one, or one near a power of two. */
uint64_t fuzz_number(struct fuzz_dice *dice, uint64_t old);

/* Replaces `count` bytes, from `at` on. `with` may lie among the bytes. */
void fuzz_splice(struct nsp_bytes *bytes, size_t at, size_t count, const void *with, size_t size);

/* One of libFuzzer's mutations, on those bytes. */
void fuzz_mutate_range(struct nsp_bytes *bytes, size_t at, size_t count, struct fuzz_dice *dice);

/* Moves no byte, so offsets stay right. */
void fuzz_mutate_in_place(uint8_t *data, size_t size, struct fuzz_dice *dice);
