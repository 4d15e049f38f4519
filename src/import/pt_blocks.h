/* Cuts a stream into *blocks*, from one synchronisation packet (PSB) to the next. Each can be
 * decoded by itself. */
#pragma once

#include "base/bytes.h"
#include "import/pt_source.h"

#define NSP_PT_SYNC_SIZE 16

/* The first synchronisation packet from `at` on, or NULL. */
const uint8_t *nsp_pt_find_sync(const uint8_t *at, const uint8_t *end);

struct nsp_pt_block {
    uint8_t *data; /* NULL after the last block. Valid until the next is taken. */
    size_t size;
    uint64_t offset;  /* In the stream's parts, end to end. */
    const char *loss; /* Why data is missing before it, or NULL. */
};

/* Start with `{.stream = stream}`. */
struct nsp_pt_blocks {
    const struct nsp_pt_stream *stream;
    size_t part, taken;      /* How far the stream has been copied. */
    struct nsp_bytes window; /* A block may lie across parts. */
    size_t used;             /* Of the window. */
    uint64_t window_offset;
};

struct nsp_pt_block nsp_pt_blocks_next(struct nsp_pt_blocks *blocks);
void nsp_pt_blocks_deinit(struct nsp_pt_blocks *blocks);
