/* A block that is packed with the help of its namesakes in earlier chunks. Together they are one
 * zstd frame that never ends, so they can only be read in order. */
#pragma once

#include "base/bytes.h"
#include "base/reader.h"

/* A zeroed one is ready. */
struct nsp_continued_packer {
    struct ZSTD_CCtx_s *context;
};

/* Appends to `packed` what stands for `bytes`; nothing if they are empty. */
void nsp_continued_pack(struct nsp_continued_packer *packer, const struct nsp_bytes *bytes,
                        struct nsp_bytes *packed);
void nsp_continued_packer_deinit(struct nsp_continued_packer *packer);

/* A zeroed one is ready. */
struct nsp_continued_unpacker {
    struct ZSTD_DCtx_s *context;
};

/* Appends to `bytes`. False if it is invalid, or unpacks to more than a chunk may hold. */
bool nsp_continued_unpack(struct nsp_continued_unpacker *unpacker, struct nsp_reader packed,
                          struct nsp_bytes *bytes);
void nsp_continued_unpacker_deinit(struct nsp_continued_unpacker *unpacker);
