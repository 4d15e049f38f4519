#include "patch/apply.h"

#include "process/memory.h"

enum {
    LONGEST_WRITE = 256 * 1024 /* Stays in the cache between our copy and the kernel's. */
};

static uint32_t origins_offset(const struct nsp_plan *plan)
{
    return (nsp_code_size(&plan->code) + 7) & -8U;
}

uint64_t nsp_plan_region_size(const struct nsp_plan *plan)
{
    uint64_t size = origins_offset(plan) + plan->origins.count * sizeof *plan->origins.items +
                    plan->exits.count * sizeof *plan->exits.items +
                    plan->semaphores.count * sizeof *plan->semaphores.items;
    return (size + NSP_PAGE - 1) & -(uint64_t)NSP_PAGE;
}

struct nsp_range nsp_plan_extent(const struct nsp_plan *plan)
{
    const struct nsp_edit *last = &NSP_LAST(&plan->edits);
    return (struct nsp_range){plan->edits.items[0].address, last->address + last->size};
}

static uint64_t semaphores_of(const struct nsp_rt_region *region)
{
    return region->address + nsp_region_exits(region) +
           region->exit_count * sizeof(struct nsp_rt_exit);
}

struct nsp_error *nsp_plan_write_region(const struct nsp_plan *plan, int memory, uint64_t pool,
                                        struct nsp_rt_region *region)
{
    size_t size = nsp_code_size(&plan->code);
    NSP_AUTO_FREE uint8_t *copy = memcpy(nsp_resize(NULL, size, 1), plan->code.bytes.items, size);
    memcpy(copy + offsetof(struct nsp_rt_header, pool), &pool, sizeof pool);
    nsp_code_shift(&plan->code, copy, (uint32_t)(region->bias - region->address));
    struct nsp_range extent = nsp_plan_extent(plan);
    region->code = region->bias + extent.start;
    region->code_size = extent.end - extent.start;
    region->origins = origins_offset(plan);
    region->origin_count = (uint32_t)plan->origins.count;
    region->exit_count = (uint32_t)plan->exits.count;
    region->semaphore_count = (uint32_t)plan->semaphores.count;
    NSP_TRY(nsp_memory_write(memory, region->address, copy, size));
    NSP_TRY(nsp_memory_write(memory, region->address + nsp_region_exits(region), plan->exits.items,
                             plan->exits.count * sizeof *plan->exits.items));
    NSP_TRY(nsp_memory_write(memory, semaphores_of(region), plan->semaphores.items,
                             plan->semaphores.count * sizeof *plan->semaphores.items));
    return nsp_memory_write(memory, region->address + region->origins, plan->origins.items,
                            plan->origins.count * sizeof *plan->origins.items);
}

static void make_edit(const struct nsp_edit *edit, uint8_t *place,
                      const struct nsp_rt_region *region)
{
    memcpy(place, edit->bytes, edit->size);
    if (!edit->aimed)
        return;
    uint64_t end = region->bias + edit->address + edit->size;
    uint32_t distance = (uint32_t)(region->address + edit->position - end);
    memcpy(place + edit->size - sizeof distance, &distance, sizeof distance);
}

static struct nsp_error *write_runs(const struct nsp_plan *plan, const struct nsp_elf *elf,
                                    int memory, const struct nsp_rt_region *region, bool edited)
{
    NSP_AUTO_FREE uint8_t *run = nsp_resize(NULL, LONGEST_WRITE, 1);
    const struct nsp_edit *edits = plan->edits.items;
    for (size_t first = 0, end = 0; first < plan->edits.count; first = end) {
        /* One write for each run of edits that leaves no whole page untouched. */
        uint64_t start = edits[first].address;
        struct nsp_reader original = nsp_elf_reader_at(elf, start);
        uint64_t limit = start + NSP_MIN(original.size, LONGEST_WRITE);
        for (end = first + 1; end < plan->edits.count; end++)
            if (edits[end].address + edits[end].size > limit ||
                edits[end].address / NSP_PAGE > edits[end - 1].address / NSP_PAGE + 1)
                break;
        size_t size = edits[end - 1].address + edits[end - 1].size - start;
        memcpy(run, original.data, size);
        for (size_t i = first; edited && i < end; i++)
            make_edit(&edits[i], run + (edits[i].address - start), region);
        NSP_TRY(nsp_memory_write(memory, region->bias + start, run, size));
    }
    return NULL;
}

struct nsp_error *nsp_plan_write_edits(const struct nsp_plan *plan, const struct nsp_elf *elf,
                                       int memory, const struct nsp_rt_region *region)
{
    return write_runs(plan, elf, memory, region, true);
}

struct nsp_error *nsp_plan_touch_pages(const struct nsp_plan *plan, const struct nsp_elf *elf,
                                       int memory, const struct nsp_rt_region *region)
{
    return write_runs(plan, elf, memory, region, false);
}

struct nsp_error *nsp_region_move_semaphores(const struct nsp_rt_region *region, int memory,
                                             bool up)
{
    for (uint32_t i = 0; i < region->semaphore_count; i++) {
        uint64_t address = 0;
        uint16_t tracers = 0;
        NSP_TRY(nsp_memory_read(memory, semaphores_of(region) + i * sizeof address, &address,
                                sizeof address));
        NSP_TRY(nsp_memory_read(memory, region->bias + address, &tracers, sizeof tracers));
        tracers += up ? tracers < UINT16_MAX : -(tracers > 0);
        NSP_TRY(nsp_memory_write(memory, region->bias + address, &tracers, sizeof tracers));
    }
    return NULL;
}
