/* Some editors put U+FEFF at the start of a UTF-8 file, where it means nothing. */
#pragma once

#include <string.h>

/* How many of the first `size` bytes of a file are that. */
static inline size_t nsp_byte_order_mark_size(const void *start, size_t size)
{
    return size >= 3 && !memcmp(start, "\xef\xbb\xbf", 3) ? 3 : 0;
}
