/* Appends the fields of protocol buffers to bytes. */
#pragma once

#include "base/bytes.h"

enum nsp_wire_type {
    NSP_WIRE_VARINT = 0,
    NSP_WIRE_FIXED64 = 1,
    NSP_WIRE_SIZED = 2,
};

enum {
    NSP_LONGEST_VARINT = 10
};

static inline uint8_t *nsp_write_varint(uint8_t *at, uint64_t value)
{
    for (; NSP_UNLIKELY(value >= 0x80); value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* A field's tag and the varint after it, in at most twice NSP_LONGEST_VARINT bytes. */
static inline uint8_t *nsp_write_field(uint8_t *at, unsigned field, enum nsp_wire_type type,
                                       uint64_t value)
{
    return nsp_write_varint(nsp_write_varint(at, field << 3 | type), value);
}

static inline void nsp_proto_field(struct nsp_bytes *bytes, unsigned field, enum nsp_wire_type type,
                                   uint64_t value)
{
    NSP_RESERVE(bytes, 2 * (size_t)NSP_LONGEST_VARINT);
    uint8_t *start = bytes->items;
    bytes->count = (size_t)(nsp_write_field(start + bytes->count, field, type, value) - start);
}

/* Also for booleans, enums and, sign-extended, signed integers. */
static inline void nsp_proto_integer(struct nsp_bytes *bytes, unsigned field, uint64_t value)
{
    nsp_proto_field(bytes, field, NSP_WIRE_VARINT, value);
}

static inline void nsp_proto_real(struct nsp_bytes *bytes, unsigned field, double value)
{
    nsp_put_uleb(bytes, field << 3 | NSP_WIRE_FIXED64);
    nsp_put_bytes(bytes, &value, sizeof value);
}

static inline void nsp_proto_string(struct nsp_bytes *bytes, unsigned field, const char *text)
{
    nsp_proto_field(bytes, field, NSP_WIRE_SIZED, strlen(text));
    nsp_put_bytes(bytes, text, strlen(text));
}

/* Opens a nested message or a packed list, and returns where its content starts. */
static inline size_t nsp_proto_begin(struct nsp_bytes *bytes, unsigned field)
{
    nsp_proto_field(bytes, field, NSP_WIRE_SIZED, 0);
    return bytes->count;
}

/* The slow path of nsp_proto_end. */
void nsp_proto_end_long(struct nsp_bytes *bytes, size_t start);

/* Closes the innermost one that is open. */
static inline void nsp_proto_end(struct nsp_bytes *bytes, size_t start)
{
    if (NSP_UNLIKELY(bytes->count - start >= 0x80))
        nsp_proto_end_long(bytes, start);
    else
        bytes->items[start - 1] = (uint8_t)(bytes->count - start);
}
