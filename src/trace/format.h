/* The framing that the writer and the reader share. See docs/trace-format.md. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NSP_DEFAULT_TRACE "nanospan.data"

#define NSP_TRACE_MAGIC "NANOSPAN"
#define NSP_TRACE_MAGIC_SIZE 8
#define NSP_TRACE_VERSION 1
#define NSP_TRACE_HEADER_SIZE 12
#define NSP_CHUNK_HEADER_SIZE 16
#define NSP_END_CHUNK_SIZE (NSP_CHUNK_HEADER_SIZE + 10)
#define NSP_MAX_CHUNK_SIZE (1U << 28) /* Of the payload, and of its blocks unpacked. */
#define NSP_MAX_BLOCKS 8              /* A reader ignores the rest. */

enum nsp_chunk_type {
    NSP_CHUNK_CATALOG = 1,
    NSP_CHUNK_TIMELINE,
    NSP_CHUNK_THREAD_TREE,
    NSP_CHUNK_TREE,
    NSP_CHUNK_FUNCTIONS,
    NSP_CHUNK_INDEX,     /* Lists the chunks that only some views read. */
    NSP_CHUNK_DIRECTORY, /* Lists all other chunks. */
    NSP_CHUNK_END,       /* Points to the directory. */
    NSP_CHUNK_PIECES,    /* Its entry's `step` is the id of its first item. */
    NSP_CHUNK_CODE,
    NSP_CHUNK_SOURCES,
    NSP_CHUNK_FRAMES,
    NSP_CHUNK_SAMPLES,
    NSP_CHUNK_TYPES
};

/* An entry of an index or of the directory. Fields that a type does not use are 0. */
struct nsp_chunk_entry {
    uint32_t type; /* enum nsp_chunk_type */
    uint64_t track, step;
    uint64_t offset;
};

uint64_t nsp_chunk_checksum(uint32_t type, const void *payload, uint32_t size);
