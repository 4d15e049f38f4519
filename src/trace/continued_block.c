#include "trace/continued_block.h"

#include <zstd.h>

#include "trace/format.h"

enum {
    WINDOW_LOG = 20,
    HASH_LOG = 17, /* Without a size to go by, zstd would take 10 MB. */
    LEVEL = 9,
};

void nsp_continued_pack(struct nsp_continued_packer *packer, const struct nsp_bytes *bytes,
                        struct nsp_bytes *packed)
{
    if (!bytes->count)
        return;
    if (!packer->context) {
        if (!(packer->context = ZSTD_createCCtx()))
            nsp_out_of_memory();
        ZSTD_CCtx_setParameter(packer->context, ZSTD_c_compressionLevel, LEVEL);
        ZSTD_CCtx_setParameter(packer->context, ZSTD_c_windowLog, WINDOW_LOG);
        ZSTD_CCtx_setParameter(packer->context, ZSTD_c_hashLog, HASH_LOG);
    }
    ZSTD_inBuffer in = {bytes->items, bytes->count, 0};
    for (size_t left = 1; left;) {
        NSP_RESERVE(packed, ZSTD_compressBound(in.size - in.pos));
        ZSTD_outBuffer out = {packed->items, packed->capacity, packed->count};
        left = ZSTD_compressStream2(packer->context, &out, &in, ZSTD_e_flush);
        if (ZSTD_isError(left)) /* Nothing else can go wrong. */
            nsp_out_of_memory();
        packed->count = out.pos;
    }
}

void nsp_continued_packer_deinit(struct nsp_continued_packer *packer)
{
    ZSTD_freeCCtx(packer->context);
    packer->context = NULL;
}

bool nsp_continued_unpack(struct nsp_continued_unpacker *unpacker, struct nsp_reader packed,
                          struct nsp_bytes *bytes)
{
    if (!packed.size)
        return true;
    if (!unpacker->context) {
        if (!(unpacker->context = ZSTD_createDCtx()))
            nsp_out_of_memory();
        ZSTD_DCtx_setParameter(unpacker->context, ZSTD_d_windowLogMax, WINDOW_LOG);
    }
    ZSTD_inBuffer in = {packed.data, packed.size, 0};
    do {
        NSP_RESERVE(bytes, packed.size);
        ZSTD_outBuffer out = {bytes->items, bytes->capacity, bytes->count};
        if (ZSTD_isError(ZSTD_decompressStream(unpacker->context, &out, &in)) ||
            out.pos > NSP_MAX_CHUNK_SIZE)
            return false;
        bytes->count = out.pos;
    } while (in.pos < in.size || bytes->count == bytes->capacity);
    return true;
}

void nsp_continued_unpacker_deinit(struct nsp_continued_unpacker *unpacker)
{
    ZSTD_freeDCtx(unpacker->context);
    unpacker->context = NULL;
}
