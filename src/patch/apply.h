/* Writes a plan into a process, through a descriptor from nsp_memory_open. */
#pragma once

#include "patch/plan.h"

/* In whole pages. */
uint64_t nsp_plan_region_size(const struct nsp_plan *plan);

/* Fills the region, whose `address` and `bias` are set, and completes its description. */
struct nsp_error *nsp_plan_write_region(const struct nsp_plan *plan, int memory, uint64_t pool,
                                        struct nsp_rt_region *region);

/* Makes the module's code jump into the region. No thread may be running that code. */
struct nsp_error *nsp_plan_write_edits(const struct nsp_plan *plan, const struct nsp_elf *elf,
                                       int memory, const struct nsp_rt_region *region);
