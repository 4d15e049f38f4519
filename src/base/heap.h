/* A binary heap in a vector. Its first item is one that no other comes before, by
 * `bool is_before(item, item)`. The macros evaluate `vector` more than once. */
#pragma once

#include "base/vector.h"

#define NSP_HEAP_PUSH(vector, is_before, ...)                                                      \
    do {                                                                                           \
        NSP_PUSH(vector, __VA_ARGS__);                                                             \
        size_t nsp_at = (vector)->count - 1;                                                       \
        __typeof__(*(vector)->items) nsp_rising = (vector)->items[nsp_at];                         \
        for (; nsp_at && is_before(nsp_rising, (vector)->items[(nsp_at - 1) / 2]);                 \
             nsp_at = (nsp_at - 1) / 2)                                                            \
            (vector)->items[nsp_at] = (vector)->items[(nsp_at - 1) / 2];                           \
        (vector)->items[nsp_at] = nsp_rising;                                                      \
    } while (0)

/* Restores the order after the first item has changed or been replaced. */
#define NSP_HEAP_SINK(vector, is_before)                                                           \
    do {                                                                                           \
        __typeof__(*(vector)->items) *nsp_heap = (vector)->items, nsp_sinking = nsp_heap[0];       \
        size_t nsp_at = 0;                                                                         \
        for (size_t nsp_child = 1; nsp_child < (vector)->count; nsp_child = 2 * nsp_at + 1) {      \
            nsp_child += nsp_child + 1 < (vector)->count &&                                        \
                         is_before(nsp_heap[nsp_child + 1], nsp_heap[nsp_child]);                  \
            if (!is_before(nsp_heap[nsp_child], nsp_sinking))                                      \
                break;                                                                             \
            nsp_heap[nsp_at] = nsp_heap[nsp_child];                                                \
            nsp_at = nsp_child;                                                                    \
        }                                                                                          \
        nsp_heap[nsp_at] = nsp_sinking;                                                            \
    } while (0)

/* Removes the first item. */
#define NSP_HEAP_POP(vector, is_before)                                                            \
    do {                                                                                           \
        (vector)->items[0] = (vector)->items[--(vector)->count];                                   \
        NSP_HEAP_SINK(vector, is_before);                                                          \
    } while (0)
