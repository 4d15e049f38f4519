/* The fields of a jitdump, which are in their writer's byte order. Private to src/jit/. */
#pragma once

#include "base/reader.h"
#include "base/vector.h"
#include "jit/code.h"

#define NSP_JITDUMP_ENTRY_SIZE 16    /* Of a line's entry, before its file's name. */
#define NSP_JITDUMP_SAME_FILE "\xff" /* In place of the name that the entry before has. */

struct nsp_jit_fields {
    struct nsp_reader bytes;
    bool swapped;
};

struct nsp_jit_lines NSP_VECTOR(struct nsp_jit_line);

static inline uint32_t nsp_jit_read_u32(struct nsp_jit_fields *fields)
{
    uint32_t value = (uint32_t)nsp_read_fixed(&fields->bytes, 4);
    return fields->swapped ? __builtin_bswap32(value) : value;
}

static inline uint64_t nsp_jit_read_u64(struct nsp_jit_fields *fields)
{
    uint64_t value = nsp_read_fixed(&fields->bytes, 8);
    return fields->swapped ? __builtin_bswap64(value) : value;
}
