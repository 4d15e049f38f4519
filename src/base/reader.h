/* Bounds-checked reading of little-endian bytes. A read past the end yields zeros and sets `failed`
 * for good, so a parser checks once after a group of reads, and in every loop's condition. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Borrows `data`. Invariant: offset <= size. */
struct nsp_reader {
    const uint8_t *data;
    size_t size, offset;
    bool failed;
};

static inline struct nsp_reader nsp_reader_over(const void *data, size_t size)
{
    return (struct nsp_reader){.data = data, .size = size};
}

/* 0 once a read has failed. */
static inline size_t nsp_reader_left(const struct nsp_reader *reader)
{
    return reader->failed ? 0 : reader->size - reader->offset;
}

/* Borrows the next `count` bytes; NULL if there are fewer. */
static inline const uint8_t *nsp_read_bytes(struct nsp_reader *reader, size_t count)
{
    if (reader->failed || !reader->data || count > reader->size - reader->offset) {
        reader->failed = true;
        return NULL;
    }
    reader->offset += count;
    return reader->data + reader->offset - count;
}

/* An unsigned integer of 1 to 8 bytes. */
static inline uint64_t nsp_read_fixed(struct nsp_reader *reader, size_t width)
{
    uint64_t value = 0;
    const uint8_t *bytes = nsp_read_bytes(reader, width);
    if (bytes)
        memcpy(&value, bytes, width);
    return value;
}

static inline uint64_t nsp_read_leb(struct nsp_reader *reader, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = nsp_read_fixed(reader, 1);
        value |= (byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        return is_signed && (byte & 0x40) && shift < 57 ? value | UINT64_MAX << (shift + 7) : value;
    }
    reader->failed = true;
    return 0;
}

static inline uint64_t nsp_read_uleb(struct nsp_reader *reader)
{
    return nsp_read_leb(reader, false);
}

static inline int64_t nsp_read_sleb(struct nsp_reader *reader)
{
    return (int64_t)nsp_read_leb(reader, true);
}

/* Borrows a NUL-terminated string; "" on failure. */
static inline const char *nsp_read_string(struct nsp_reader *reader)
{
    size_t left = nsp_reader_left(reader);
    size_t length = left ? strnlen((const char *)reader->data + reader->offset, left) : 0;
    const uint8_t *text = nsp_read_bytes(reader, length + 1);
    return text ? (const char *)text : "";
}
