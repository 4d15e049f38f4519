/* The typed growable array. A zeroed one is empty; growth invalidates element pointers.
 *
 *     struct nsp_spans NSP_VECTOR(struct nsp_span);    a named type
 *     struct NSP_VECTOR(int) numbers = {0};            a one-off
 *
 * The macros take a pointer to the vector and evaluate it more than once. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/memory.h"

#define NSP_VECTOR(type)                                                                           \
    {                                                                                              \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `extra` more elements. */
#define NSP_RESERVE(vector, extra)                                                                 \
    (NSP_LIKELY((vector)->items && (vector)->capacity - (vector)->count >= (size_t)(extra))        \
         ? (void)0                                                                                 \
         : (void)((vector)->items =                                                                \
                      nsp_vector_grow((vector)->items, &(vector)->capacity, (vector)->count,       \
                                      (extra), sizeof(__typeof__(*(vector)->items)))))

#define NSP_PUSH(vector, ...)                                                                      \
    do {                                                                                           \
        __typeof__(*(vector)->items) nsp_pushed = __VA_ARGS__;                                     \
        NSP_RESERVE(vector, 1);                                                                    \
        (vector)->items[(vector)->count++] = nsp_pushed;                                           \
    } while (0)

/* Moves all of `from` to the end of `vector`, leaving `from` empty. */
#define NSP_ABSORB(vector, from)                                                                   \
    do {                                                                                           \
        NSP_RESERVE(vector, (from)->count);                                                        \
        if ((from)->count)                                                                         \
            memcpy((vector)->items + (vector)->count, (from)->items,                               \
                   (from)->count * sizeof *(from)->items);                                         \
        (vector)->count += (from)->count;                                                          \
        NSP_RELEASE(from);                                                                         \
    } while (0)

/* Removes `number` elements from index `first` on, and keeps the order of the rest. */
#define NSP_ERASE(vector, first, number)                                                           \
    nsp_vector_erase((vector)->items, &(vector)->count, first, number,                             \
                     sizeof(__typeof__(*(vector)->items)))

static inline void nsp_vector_erase(void *items, size_t *count, size_t first, size_t number,
                                    size_t item_size)
{
    *count -= number;
    if (number)
        memmove((char *)items + first * item_size, (char *)items + (first + number) * item_size,
                (*count - first) * item_size);
}

/* Gives a plain copy of a vector its own items. */
#define NSP_UNSHARE(vector)                                                                        \
    do {                                                                                           \
        (vector)->items = nsp_duplicate((vector)->items,                                           \
                                        (vector)->count * sizeof(__typeof__(*(vector)->items)));   \
        (vector)->capacity = (vector)->count;                                                      \
    } while (0)

#define NSP_LAST(vector) ((vector)->items[(vector)->count - 1])

/* Declares `item` as a pointer to each element in turn. The vector must not grow meanwhile. */
#define NSP_EACH(item, vector)                                                                     \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                               \
    for (__typeof__(*(vector)->items) *item = (vector)->items;                                     \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define NSP_SORT(vector, compare)                                                                  \
    ((vector)->count > 1                                                                           \
         ? qsort((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), compare)  \
         : (void)0)

/* The element of a sorted vector that compares equal to the initializer, or NULL. */
#define NSP_SEARCH(vector, compare, ...)                                                           \
    ((vector)->count ? bsearch(&(__typeof__(*(vector)->items))__VA_ARGS__, (vector)->items,        \
                               (vector)->count, sizeof *(vector)->items, compare)                  \
                     : NULL)

/* The last of `count` sorted items whose leading address is at most `address`, else the first. */
static inline size_t nsp_last_at_most(const void *items, size_t count, size_t item_size,
                                      uint64_t address)
{
    size_t at = 0;
    for (; count > 1; count -= count / 2) {
        size_t middle = at + count / 2;
        at = *(const uint64_t *)((const char *)items + middle * item_size) <= address ? middle : at;
    }
    return at;
}

/* Frees the storage and leaves the vector empty. */
#define NSP_RELEASE(vector)                                                                        \
    (free((void *)(vector)->items), (void)memset(vector, 0, sizeof *(vector)))

/* Releases a local vector when it goes out of scope. */
#define NSP_AUTO_VECTOR NSP_CLEANUP(nsp_free_slot)

/* For qsort callbacks: -1, 0 or 1. */
#define NSP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

__attribute__((returns_nonnull)) void *nsp_vector_grow(void *items, size_t *capacity, size_t count,
                                                       size_t extra, size_t item_size);

struct nsp_strings NSP_VECTOR(char *);

bool nsp_strings_contain(const struct nsp_strings *strings, const char *text);

/* Frees each string too. */
void nsp_strings_release(struct nsp_strings *strings);
