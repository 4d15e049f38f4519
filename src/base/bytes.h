/* A growing byte buffer, which writes what base/reader.h reads. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

struct nsp_bytes NSP_VECTOR(uint8_t);

static inline void nsp_put_bytes(struct nsp_bytes *bytes, const void *data, size_t size)
{
    if (!size)
        return;
    NSP_RESERVE(bytes, size);
    memcpy(bytes->items + bytes->count, data, size);
    bytes->count += size;
}

/* The low `width` bytes of `value`, little-endian. */
static inline void nsp_put_fixed(struct nsp_bytes *bytes, uint64_t value, size_t width)
{
    nsp_put_bytes(bytes, &value, width);
}

#define NSP_LONGEST_ULEB 10

/* Into room that has been reserved. Returns its end. */
static inline uint8_t *nsp_write_uleb(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static inline void nsp_put_uleb(struct nsp_bytes *bytes, uint64_t value)
{
    NSP_RESERVE(bytes, NSP_LONGEST_ULEB);
    uint8_t *end = nsp_write_uleb(bytes->items + bytes->count, value);
    bytes->count = (size_t)(end - bytes->items);
}

/* With its NUL. */
static inline void nsp_put_string(struct nsp_bytes *bytes, const char *text)
{
    nsp_put_bytes(bytes, text, strlen(text) + 1);
}
