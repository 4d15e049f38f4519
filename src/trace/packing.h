/* Turns blocks into a chunk's payload and back. Neither side is thread-safe. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/reader.h"
#include "trace/format.h"

enum nsp_packing {
    NSP_PACK_REPEATS, /* For data with repeated sequences. */
    NSP_PACK_NOISE,   /* For bytes that are skewed but hardly repeat: entropy coding alone. */
    NSP_PACK_TIGHT,   /* For names and the like, which come slowly and are worth a longer search. */
    NSP_PACKINGS
};

struct nsp_block {
    const struct nsp_bytes *bytes;
    enum nsp_packing packing;
};

/* A zeroed one is ready. */
struct nsp_packer {
    struct ZSTD_CCtx_s *contexts[NSP_PACKINGS];
    struct nsp_bytes packed;
};

/* Appends to `payload`. */
void nsp_pack_blocks(struct nsp_packer *packer, const struct nsp_block *blocks, size_t count,
                     struct nsp_bytes *payload);
void nsp_packer_deinit(struct nsp_packer *packer);

/* A zeroed one is ready. */
struct nsp_unpacker {
    struct ZSTD_DCtx_s *context;
    struct nsp_bytes unpacked[NSP_MAX_BLOCKS];
};

/* Sets the blocks that the payload has. They borrow from it, and from the unpacker until its next
 * use. */
struct nsp_error *nsp_unpack_blocks(struct nsp_unpacker *unpacker, struct nsp_reader payload,
                                    struct nsp_reader blocks[NSP_MAX_BLOCKS]);
void nsp_unpacker_deinit(struct nsp_unpacker *unpacker);
