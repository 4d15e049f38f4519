#include "trace/packing.h"

#define ZSTD_STATIC_LINKING_ONLY /* For the number of ZSTD_c_literalCompressionMode. */
#include <zstd.h>

#define MIN_PACKED_SIZE 128 /* Smaller blocks do not repay zstd's setup. */
#define TIGHT_LEVEL 9

static ZSTD_CCtx *create_context(enum nsp_packing packing)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        nsp_out_of_memory();
    /* A parameter that this zstd refuses costs only speed or size. */
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel,
                           packing == NSP_PACK_TIGHT ? TIGHT_LEVEL : 1);
    if (packing == NSP_PACK_NOISE) {
        /* The fast strategy strides by the target length, so it hardly searches at all. */
        ZSTD_CCtx_setParameter(context, ZSTD_c_targetLength, ZSTD_TARGETLENGTH_MAX);
        ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
        ZSTD_CCtx_setParameter(context, ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
    }
    return context;
}

/* Into `packed`. Returns as ZSTD_compress2 does. */
static size_t compress(struct nsp_packer *packer, const struct nsp_bytes *bytes,
                       enum nsp_packing packing)
{
    if (!packer->contexts[packing])
        packer->contexts[packing] = create_context(packing);
    NSP_RESERVE(&packer->packed, ZSTD_compressBound(bytes->count));
    return ZSTD_compress2(packer->contexts[packing], packer->packed.items, packer->packed.capacity,
                          bytes->items, bytes->count);
}

static void put_block(struct nsp_packer *packer, const struct nsp_block *block,
                      struct nsp_bytes *payload)
{
    const uint8_t *stored = block->bytes->items;
    size_t size = block->bytes->count, stored_size = size;
    if (size >= MIN_PACKED_SIZE) {
        size_t result = compress(packer, block->bytes, block->packing);
        /* Entropy coding takes at least a bit for each byte. At that floor there are long runs, as
         * of a loop's blocks. */
        if (block->packing == NSP_PACK_NOISE && result <= size / 8 + size / 128)
            result = compress(packer, block->bytes, NSP_PACK_REPEATS);
        if (!ZSTD_isError(result) && result < size) {
            stored = packer->packed.items;
            stored_size = result;
        }
    }
    nsp_put_uleb(payload, size);
    nsp_put_uleb(payload, stored_size);
    nsp_put_bytes(payload, stored, stored_size);
}

void nsp_pack_blocks(struct nsp_packer *packer, const struct nsp_block *blocks, size_t count,
                     struct nsp_bytes *payload)
{
    for (size_t i = 0; i < count; i++)
        put_block(packer, &blocks[i], payload);
}

void nsp_packer_deinit(struct nsp_packer *packer)
{
    for (size_t i = 0; i < NSP_PACKINGS; i++)
        ZSTD_freeCCtx(packer->contexts[i]);
    NSP_RELEASE(&packer->packed);
}

struct nsp_error *nsp_unpack_blocks(struct nsp_unpacker *unpacker, struct nsp_reader payload,
                                    struct nsp_reader blocks[NSP_MAX_BLOCKS])
{
    uint64_t allowance = NSP_MAX_CHUNK_SIZE;
    for (size_t i = 0; i < NSP_MAX_BLOCKS && nsp_reader_left(&payload); i++) {
        uint64_t size = nsp_read_uleb(&payload);
        uint64_t stored_size = nsp_read_uleb(&payload);
        const uint8_t *data = nsp_read_bytes(&payload, stored_size);
        if (!data || size > allowance || stored_size > size)
            return nsp_error_create("block %zu has an impossible size", i);
        allowance -= size;
        if (stored_size < size) {
            if (!unpacker->context)
                unpacker->context = ZSTD_createDCtx();
            if (!unpacker->context)
                nsp_out_of_memory();
            struct nsp_bytes *unpacked = &unpacker->unpacked[i];
            NSP_RESERVE(unpacked, size);
            if (ZSTD_decompressDCtx(unpacker->context, unpacked->items, size, data, stored_size) !=
                size)
                return nsp_error_create("block %zu does not decompress", i);
            data = unpacked->items;
        }
        blocks[i] = nsp_reader_over(data, size);
    }
    return NULL;
}

void nsp_unpacker_deinit(struct nsp_unpacker *unpacker)
{
    for (size_t i = 0; i < NSP_MAX_BLOCKS; i++)
        NSP_RELEASE(&unpacker->unpacked[i]);
    ZSTD_freeDCtx(unpacker->context);
}
