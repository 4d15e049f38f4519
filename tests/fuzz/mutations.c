#include "mutations.h"

enum {
    MOST_GROWTH = 64,
    WINDOW = 32
};

uint64_t fuzz_roll(struct fuzz_dice *dice, uint64_t bound)
{
    dice->state = dice->state * 6364136223846793005 + 1442695040888963407;
    return bound ? (dice->state >> 24) % bound : 0;
}

uint64_t fuzz_number(struct fuzz_dice *dice, uint64_t old)
{
    static const unsigned powers[] = {8, 16, 24, 31, 32, 63};
    uint64_t nudge = fuzz_roll(dice, 5) - 2;
    switch (fuzz_roll(dice, 7)) {
    case 0:
        return old + nudge;
    case 1:
        return old ^ UINT64_C(1) << fuzz_roll(dice, 64);
    case 2:
        return fuzz_roll(dice, 40);
    case 3:
        return (UINT64_C(1) << powers[fuzz_roll(dice, NSP_LENGTH(powers))]) + nudge;
    case 4:
        return (UINT64_C(1) << fuzz_roll(dice, 64)) + nudge;
    case 5:
        return 0;
    default:
        return nudge;
    }
}

void fuzz_splice(struct nsp_bytes *bytes, size_t at, size_t count, const void *with, size_t size)
{
    struct nsp_bytes result = {0};
    NSP_RESERVE(&result, bytes->count + size + 1);
    nsp_put_bytes(&result, bytes->items, at);
    nsp_put_bytes(&result, with, size);
    if (at + count < bytes->count)
        nsp_put_bytes(&result, bytes->items + at + count, bytes->count - at - count);
    NSP_RELEASE(bytes);
    *bytes = result;
}

void fuzz_mutate_range(struct nsp_bytes *bytes, size_t at, size_t count, struct fuzz_dice *dice)
{
    NSP_AUTO_FREE uint8_t *copy = nsp_alloc(count + MOST_GROWTH, 1);
    if (count)
        memcpy(copy, bytes->items + at, count);
    fuzz_splice(bytes, at, count, copy, dice->mutate_bytes(copy, count, count + MOST_GROWTH));
}

void fuzz_mutate_in_place(uint8_t *data, size_t size, struct fuzz_dice *dice)
{
    size_t at = fuzz_roll(dice, size), width = (size_t)1 << fuzz_roll(dice, 4);
    if (size >= width && fuzz_one_in(dice, 2)) {
        at = NSP_MIN(at, size - width) & -width;
        uint64_t value = 0;
        memcpy(&value, data + at, width);
        value = fuzz_number(dice, value);
        memcpy(data + at, &value, width);
    } else if (size) {
        size_t count = NSP_MIN(size - at, WINDOW);
        dice->mutate_bytes(data + at, count, count);
    }
}
