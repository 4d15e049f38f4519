#include "trace/framing.h"

void nsp_put_trace_header(struct nsp_bytes *out)
{
    nsp_put_bytes(out, NSP_TRACE_MAGIC, NSP_TRACE_MAGIC_SIZE);
    nsp_put_fixed(out, NSP_TRACE_VERSION, 4);
}

bool nsp_put_chunk(struct nsp_bytes *out, struct nsp_packer *packer, uint32_t type,
                   const struct nsp_block *blocks, size_t count)
{
    size_t start = out->count, unpacked = 0;
    for (size_t i = 0; i < count; i++)
        unpacked += blocks[i].bytes->count;
    if (unpacked > NSP_MAX_CHUNK_SIZE)
        return false;
    NSP_RESERVE(out, NSP_CHUNK_HEADER_SIZE);
    out->count += NSP_CHUNK_HEADER_SIZE;
    nsp_pack_blocks(packer, blocks, count, out);
    size_t size = out->count - start - NSP_CHUNK_HEADER_SIZE;
    if (size > NSP_MAX_CHUNK_SIZE) {
        out->count = start;
        return false;
    }
    uint8_t *chunk = out->items + start;
    uint64_t header[] = {(uint64_t)size << 32 | type,
                         nsp_chunk_checksum(type, chunk + NSP_CHUNK_HEADER_SIZE, (uint32_t)size)};
    memcpy(chunk, header, sizeof header);
    return true;
}
