#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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

void *nsp_alloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *nsp_resize(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

char *nsp_strdup(const char *text)
{
    return checked(strdup(text));
}

char *nsp_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = NULL;
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}
