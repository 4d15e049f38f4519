/* Where one JVM keeps what is needed to unwind and name its frames. */
#pragma once

#include "base/error.h"
#include "jvm/tables.h"

#define NSP_JVM_OLDEST 11
#define NSP_JVM_LARGEST_STRUCTURE 512

/* Offsets and sizes, each less than NSP_JVM_LARGEST_STRUCTURE. Those that a version lacks are 0. */
struct nsp_jvm_layout {
    int memory;              /* Borrowed. */
    bool has_offsets;        /* Since 23, a code blob has them where it had pointers. */
    bool numbers_avoid_zero; /* Since 20, compressed numbers have no zero byte. */
    struct nsp_range code;   /* All of the code cache. */
    uint64_t heaps;          /* The address of the list of its parts. */
    uint64_t call_stub;      /* That of the address to which Java returns to native code. */
    struct {
        uint16_t length, items;
    } list;
    struct {
        uint16_t memory, map, segment_shift, low, high;
    } heap;
    struct {
        uint16_t size, used;
    } block;
    struct {
        uint16_t name, code, code_end, frame_size, frame_complete, mutable_data, relocation_size;
    } blob;
    struct {
        uint16_t size, method, id, original_pc, deopt, deopt_handle;
        uint16_t records, records_end, scopes, metadata, immutable_data, immutable_size;
    } compiled;
    struct {
        uint16_t size, pc, scope;
    } record;
    struct {
        uint16_t constant_part;
    } method;
    struct {
        uint16_t size, pool, flags, code_size, name, words;
    } constant_part;
    struct {
        uint16_t size, holder, source;
    } pool;
    struct {
        uint16_t name, source;
    } klass;
    struct {
        uint16_t length, text;
    } symbol;
};

/* Fails for a version whose structures are not understood. */
struct nsp_error *nsp_jvm_layout_init(struct nsp_jvm_layout *layout,
                                      const struct nsp_jvm_tables *tables);

/* A copy of one structure, in which any offset of a layout may be read. */
struct nsp_jvm_copy {
    uint8_t bytes[2 * NSP_JVM_LARGEST_STRUCTURE + 8];
};

static inline uint64_t nsp_jvm_field(const struct nsp_jvm_copy *copy, unsigned offset, size_t width)
{
    uint64_t value = 0;
    memcpy(&value, copy->bytes + offset, width);
    return value;
}

/* One of HotSpot's compressed numbers: up to five digits in base 64, the last of them small. */
static inline uint32_t nsp_jvm_read_number(struct nsp_reader *reader, bool avoids_zero)
{
    uint32_t sum = 0;
    for (unsigned shift = 0; shift <= 24; shift += 6) {
        uint32_t byte = (uint32_t)nsp_read_fixed(reader, 1);
        sum += (byte - avoids_zero) << shift;
        if (byte < 192)
            break;
    }
    return sum;
}
