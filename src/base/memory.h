/* Allocation and scope cleanup. Running out of memory ends the process with a message, so none of
 * these returns NULL: check a size read from a file before allocating it. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NSP_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define NSP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define NSP_MAX(a, b) ((a) > (b) ? (a) : (b))
#define NSP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define NSP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NSP_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

#define NSP_CLEANUP(function) __attribute__((cleanup(function)))
#define NSP_AUTO_FREE NSP_CLEANUP(nsp_free_slot)
#define NSP_AUTO_CLOSE NSP_CLEANUP(nsp_close_slot)

/* Zeroed. */
__attribute__((returns_nonnull)) void *nsp_alloc(size_t count, size_t size);
/* On a cache line, and not zeroed. `size` is a multiple of 64. */
__attribute__((returns_nonnull)) void *nsp_alloc_aligned(size_t count, size_t size);
/* The added part is not zeroed. */
__attribute__((returns_nonnull)) void *nsp_resize(void *block, size_t count, size_t size);
/* `block` may be NULL if `size` is 0. */
__attribute__((returns_nonnull)) void *nsp_duplicate(const void *block, size_t size);
__attribute__((returns_nonnull)) char *nsp_strdup(const char *text);
__attribute__((returns_nonnull)) char *nsp_format(const char *format, ...) NSP_PRINTF(1, 2);
__attribute__((returns_nonnull)) char *nsp_vformat(const char *format, va_list args)
    NSP_PRINTF(1, 0);
_Noreturn void nsp_out_of_memory(void);

static inline bool nsp_starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static inline void nsp_free_slot(void *slot)
{
    free(*(void **)slot);
}

static inline void nsp_close_slot(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
