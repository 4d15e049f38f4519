/* Writes a plan into a process, through a descriptor from nsp_memory_open. */
#pragma once

#include "patch/plan.h"

/* In whole pages. */
uint64_t nsp_plan_region_size(const struct nsp_plan *plan);

/* The offset of its struct nsp_rt_exit table. */
static inline uint64_t nsp_region_exits(const struct nsp_rt_region *region)
{
    return region->origins + region->origin_count * sizeof(struct nsp_rt_origin);
}

/* The link-time addresses that the plan's edits lie in. */
struct nsp_range nsp_plan_extent(const struct nsp_plan *plan);

/* Fills the region, whose `address` and `bias` are set, and completes its description. */
struct nsp_error *nsp_plan_write_region(const struct nsp_plan *plan, int memory, uint64_t pool,
                                        struct nsp_rt_region *region);

/* Makes the module's code jump into the region. No thread may be running that code. */
struct nsp_error *nsp_plan_write_edits(const struct nsp_plan *plan, const struct nsp_elf *elf,
                                       int memory, const struct nsp_rt_region *region);

/* Writes the same pages as they are, while threads may run, so that the kernel copies them now. */
struct nsp_error *nsp_plan_touch_pages(const struct nsp_plan *plan, const struct nsp_elf *elf,
                                       int memory, const struct nsp_rt_region *region);

/* Tells the module that its probes have one more tracer, or one less. */
struct nsp_error *nsp_region_move_semaphores(const struct nsp_rt_region *region, int memory,
                                             bool up);
