#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

void nsp_out_of_memory(void)
{
    fputs("nanospan: out of memory\n", stderr);
    _exit(1);
}

static void *checked(void *block)
{
    if (!block)
        nsp_out_of_memory();
    return block;
}

/* Huge pages spare a large table most of its page faults and TLB misses. */
static void *advised(void *block, size_t size)
{
    const uintptr_t huge_page = 2 << 20;
    if (size >= 2 * huge_page) {
        uintptr_t start = (uintptr_t)block & -(uintptr_t)4096;
        madvise((void *)start, (uintptr_t)block + size - start, MADV_HUGEPAGE);
    }
    return block;
}

void *nsp_alloc(size_t count, size_t size)
{
    return advised(checked(calloc(count ? count : 1, size ? size : 1)), count * size);
}

void *nsp_alloc_aligned(size_t count, size_t size)
{
    size_t bytes = 0;
    return advised(
        checked(__builtin_mul_overflow(count, size, &bytes) ? NULL : aligned_alloc(64, bytes)),
        count * size);
}

void *nsp_resize(void *block, size_t count, size_t size)
{
    return advised(checked(reallocarray(block, count ? count : 1, size ? size : 1)), count * size);
}

void *nsp_duplicate(const void *block, size_t size)
{
    void *copy = checked(malloc(size ? size : 1));
    return size ? memcpy(copy, block, size) : copy;
}

char *nsp_strdup(const char *text)
{
    return checked(strdup(text));
}

char *nsp_vformat(const char *format, va_list args)
{
    char *text = NULL;
    int length = vasprintf(&text, format, args);
    return checked(length < 0 ? NULL : text);
}

char *nsp_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = nsp_vformat(format, args);
    va_end(args);
    return text;
}
