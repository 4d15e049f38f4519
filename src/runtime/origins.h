/* What the program's own state is at any instruction of a trampoline. The runtime and the recorder
 * both unwind by this. Offsets count from the region's start. */
#pragma once

#include "runtime/layout.h"

/* NULL if the offset comes before them all. */
static inline const struct nsp_rt_origin *nsp_rt_origin_find(const struct nsp_rt_origin *rows,
                                                             size_t count, uint64_t offset)
{
    for (size_t left = count; left > 1; left -= left / 2)
        if (rows[left / 2].start <= offset)
            rows += left / 2;
    return count && offset >= rows->start ? rows : NULL;
}

/* The same for the runtime, in whose memory the region lies. */
static inline const struct nsp_rt_origin *nsp_rt_region_origin(const struct nsp_rt_region *region,
                                                               uint64_t offset)
{
    return offset < region->origins
               ? nsp_rt_origin_find((const void *)(region->address + region->origins),
                                    region->origin_count, offset)
               : NULL;
}

/* For a row that has one. */
static inline uint64_t nsp_rt_origin_address(const struct nsp_rt_region *region,
                                             const struct nsp_rt_origin *row, uint64_t offset)
{
    return nsp_rt_module_address(region, row->address) +
           (row->kind == NSP_ORIGIN_COPY ? offset - row->start : 0);
}

/* How far the stack pointer is below the program's own. */
static inline uint32_t nsp_rt_origin_depth(const struct nsp_rt_origin *row, uint64_t offset)
{
    static const uint8_t depths[] = {0, 0, 0, 8, NSP_RED_ZONE, NSP_RED_ZONE + 8, 0, 0};
    if (row->kind == NSP_ORIGIN_HOOK && offset - row->start >= 5)
        return NSP_RED_ZONE + (offset - row->start < 10 ? 0 : 8);
    return depths[row->kind];
}
