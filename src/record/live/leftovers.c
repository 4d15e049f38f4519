#include "record/live/leftovers.h"

#include "process/memory.h"

void nsp_leftovers_free_regions(struct nsp_target *target, const struct nsp_contexts *contexts)
{
    NSP_EACH (region, &target->regions) {
        if (region->module != NSP_REGION_RETIRED)
            continue;
        bool is_used = false;
        NSP_EACH (context, contexts)
            is_used |= context->ip - region->address < region->size;
        region->module = is_used ? NSP_REGION_RETIRED : NSP_REGION_SPARE;
    }
}

/* GS is about to lead to the new arena, where a record that its hooks reserved would stay a hole.
 * So they are made to find no room. */
static struct nsp_error *silence(int memory, const struct nsp_rt_region *region)
{
    /* xadd %rcx, %gs:cursor; or $-1, %rcx, and a nop */
    static const uint8_t reserves[] = {0x65, 0x48, 0x0f, 0xc1, 0x0c, 0x25, NSP_SLOT_CURSOR,
                                       0,    0,    0};
    static const uint8_t fails[sizeof reserves] = {0x48, 0x83, 0xc9, 0xff, 0x66,
                                                   0x0f, 0x1f, 0x44, 0,    0};
    NSP_CLEANUP(nsp_code_deinit) struct nsp_code runtime = {0};
    nsp_code_add_runtime(&runtime);
    const uint8_t *code = runtime.bytes.items, *end = code + runtime.bytes.count;
    for (const uint8_t *at = code; (at = memmem(at, (size_t)(end - at), reserves, sizeof reserves));
         at++)
        NSP_TRY(
            nsp_memory_write(memory, region->address + (uint64_t)(at - code), fails, sizeof fails));
    return NULL;
}

static bool is_in_use(const struct nsp_target *target, uint64_t arena)
{
    NSP_EACH (region, &target->regions) {
        uint64_t pool = 0;
        if (region->module == NSP_REGION_RETIRED)
            nsp_error_destroy(nsp_memory_read(
                target->memory, region->address + offsetof(struct nsp_rt_header, pool), &pool,
                sizeof pool));
        if (pool == arena + NSP_IN_ARENA(pool))
            return true;
    }
    return false;
}

/* 0 if there is none. */
static uint64_t find_unused(const struct nsp_target *target)
{
    NSP_AUTO_FREE char *name = nsp_pool_name();
    NSP_EACH (mapping, &target->maps) {
        uint64_t arena = mapping->start - NSP_IN_ARENA(pool);
        if (!mapping->offset && !strcmp(mapping->path, name) && !is_in_use(target, arena))
            return arena;
    }
    return 0;
}

struct nsp_error *nsp_leftovers_map_arena(struct nsp_target *target,
                                          const struct nsp_rt_settings *settings)
{
    uint64_t last = target->arena;
    if (!last || !is_in_use(target, last))
        return nsp_target_map_arena(target, settings);
    NSP_EACH (region, &target->regions)
        if (region->module == NSP_REGION_RETIRED)
            NSP_TRY(silence(target->memory, region));
    target->arena = find_unused(target);
    NSP_TRY(nsp_target_map_arena(target, settings));
    NSP_TRY(nsp_target_write_regions(target));
    uint64_t handlers[NSP_FAULT_THUNKS]; /* The kernel may still lead to their thunks. */
    size_t offset = NSP_IN_ARENA(image.fault_handlers);
    NSP_TRY(nsp_memory_read(target->memory, last + offset, handlers, sizeof handlers));
    NSP_TRY(nsp_memory_write(target->memory, target->arena + offset, handlers, sizeof handlers));
    /* With no cookie, the next recorder does not take it for the one with the table of regions. */
    const struct nsp_rt_settings set_aside = {.off = true, .attached = true, .confined = true};
    return nsp_memory_write(target->memory, last, &set_aside, sizeof set_aside);
}
