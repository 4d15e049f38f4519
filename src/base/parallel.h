/* Runs a few large pieces of work at once. */
#pragma once

#include <stddef.h>

enum {
    NSP_MOST_WORKERS = 8
};

/* How many pieces to cut `amount` of work into, if a piece of less than `least` is not worth a
 * thread. From 1 to NSP_MOST_WORKERS. */
size_t nsp_parallel_pieces(size_t amount, size_t least);

/* Calls `work` on each of the `count` items of `item_size` bytes, each on a CPU of its own where it
 * can, and returns when all are done. */
void nsp_parallel_run(void (*work)(void *item), void *items, size_t count, size_t item_size);
