#include "trace/format.h"

#include <xxhash.h>

uint64_t nsp_chunk_checksum(uint32_t type, const void *payload, uint32_t size)
{
    return XXH3_64bits_withSeed(payload, size, (uint64_t)size << 32 | type);
}
