#include "record/sampling/trampolines.h"

#include "runtime/origins.h"
#include "unwind/table.h"

extern const uint8_t nsp_runtime_code[];

/* A patch that jumps into the region. */
struct door {
    uint64_t address;
    uint32_t position;
};

struct nsp_plan_digest {
    size_t door_count, origin_count;
    struct nsp_rt_origin *origins;
    struct door doors[]; /* By address. The origins follow them. */
};

struct nsp_trampolines {
    struct nsp_machine *machine;
    /* Each is mapped as a binary of its own, so that forks inherit it. By that one's number. */
    struct nsp_map regions;
    struct nsp_rt_header header;
    struct nsp_unwind_table *runtime;
};

struct nsp_plan_digest *nsp_plan_digest_create(const struct nsp_plan *plan)
{
    size_t origins_size = plan->origins.count * sizeof *plan->origins.items;
    struct nsp_plan_digest *digest =
        nsp_alloc(1, sizeof *digest + plan->edits.count * sizeof(struct door) + origins_size);
    NSP_EACH (edit, &plan->edits)
        if (edit->aimed && edit->size == NSP_JUMP_SIZE && edit->bytes[0] == NSP_OPCODE_JUMP)
            digest->doors[digest->door_count++] = (struct door){edit->address, edit->position};
    digest->origins = (struct nsp_rt_origin *)&digest->doors[digest->door_count];
    digest->origin_count = plan->origins.count;
    if (origins_size)
        memcpy(digest->origins, plan->origins.items, origins_size);
    return digest;
}

static const struct nsp_sampled_region *region_of(const struct nsp_trampolines *trampolines,
                                                  const struct nsp_foreign_mapping *mapping)
{
    return mapping && mapping->binary
               ? nsp_map_get_pointer(&trampolines->regions, mapping->binary->number)
               : NULL;
}

static const struct nsp_sampled_region *region_at(const struct nsp_trampolines *trampolines,
                                                  uint32_t pid, uint64_t address)
{
    struct nsp_space *space = nsp_machine_space(trampolines->machine, pid, true);
    return region_of(trampolines, nsp_machine_mapping(trampolines->machine, space, address));
}

/* A jump may lie in padding or in dead bytes, where the module's own rules are wrong. */
static void adjust(void *context, const struct nsp_raw_sample *sample,
                   struct nsp_unwind_cursor *cursor)
{
    struct nsp_trampolines *trampolines = context;
    const struct nsp_space *space =
        trampolines->regions.count ? nsp_machine_space(trampolines->machine, sample->pid, false)
                                   : NULL;
    uint64_t *address = &cursor->registers[NSP_DWARF_RIP];
    const struct nsp_sampled_region *newest = NULL;
    uint32_t newest_number = 0;
    for (size_t i = 0; space && i < space->mappings.count; i++) {
        const struct nsp_foreign_mapping *mapping = &space->mappings.items[i];
        const struct nsp_sampled_region *found =
            mapping->inode ? NULL : region_of(trampolines, mapping);
        if (found && *address - found->region.code < found->region.code_size &&
            mapping->binary->number >= newest_number) {
            newest = found;
            newest_number = mapping->binary->number;
        }
    }
    if (!newest || !newest->digest->door_count)
        return;
    const struct door *doors = newest->digest->doors;
    uint64_t linked = *address - newest->region.bias;
    const struct door *door =
        &doors[nsp_last_at_most(doors, newest->digest->door_count, sizeof *doors, linked)];
    if (door->address == linked)
        *address = newest->region.address + door->position;
}

static enum nsp_unwound leave_trampoline(const struct nsp_sampled_region *found, uint64_t offset,
                                         struct nsp_unwind_cursor *cursor)
{
    const struct nsp_rt_origin *row =
        nsp_rt_origin_find(found->digest->origins, found->digest->origin_count, offset);
    if (!row)
        return NSP_STEP_STUCK;
    uint64_t depth = nsp_rt_origin_depth(row, offset);
    if (row->address == NSP_ORIGIN_ANY_ENTRY)
        return nsp_unwind_by_depth(cursor, depth);
    cursor->registers[NSP_DWARF_RSP] += depth;
    /* As a return address, so that it is not taken for the jump that stands there now. */
    cursor->registers[NSP_DWARF_RIP] = nsp_rt_origin_address(&found->region, row, offset) + 1;
    cursor->is_return = true;
    return NSP_STEP_DONE;
}

static enum nsp_unwound step(void *context, const struct nsp_raw_sample *sample,
                             struct nsp_unwind_cursor *cursor, struct nsp_stack_frames *frames)
{
    struct nsp_trampolines *trampolines = context;
    uint64_t address = nsp_unwind_address(cursor);
    const struct nsp_sampled_region *found = region_at(trampolines, sample->pid, address);
    if (!found)
        return NSP_STEP_UNKNOWN;
    uint64_t offset = address - found->region.address;
    struct nsp_unwind_rule rule = {0};
    if (offset < trampolines->header.eh_frame)
        rule = nsp_unwind_table_rule(trampolines->runtime, offset);
    enum nsp_unwound result = rule.form == NSP_UNWIND_UNKNOWN
                                  ? leave_trampoline(found, offset, cursor)
                                  : nsp_unwind_by_rule(cursor, &rule);
    frames->count -= result == NSP_STEP_DONE;
    return result;
}

bool nsp_trampolines_is_in_hook(const struct nsp_trampolines *trampolines, uint32_t pid,
                                uint64_t address)
{
    const struct nsp_sampled_region *found = region_at(trampolines, pid, address);
    return found && address - found->region.address < trampolines->header.eh_frame;
}

static void finish(void *context)
{
    struct nsp_trampolines *trampolines = context;
    nsp_unwind_table_destroy(trampolines->runtime);
    nsp_map_free_values(&trampolines->regions);
    free(trampolines);
}

struct nsp_trampolines *nsp_trampolines_create(struct nsp_resolver *resolver,
                                               struct nsp_machine *machine)
{
    struct nsp_trampolines *trampolines = nsp_alloc(1, sizeof *trampolines);
    trampolines->machine = machine;
    struct nsp_rt_header *header = &trampolines->header;
    memcpy(header, nsp_runtime_code, sizeof *header);
    trampolines->runtime =
        nsp_unwind_table_over(nsp_reader_over(nsp_runtime_code + header->eh_frame,
                                              header->eh_frame_end - header->eh_frame),
                              header->eh_frame);
    nsp_resolver_add_source(resolver, (struct nsp_code_source){trampolines, .adjust = adjust,
                                                               .step = step, .finish = finish});
    return trampolines;
}

void nsp_trampolines_add(struct nsp_trampolines *trampolines, uint32_t pid,
                         const struct nsp_sampled_region *added)
{
    struct nsp_binary *binary =
        nsp_binaries_add_namesake(&trampolines->machine->binaries, "[nanospan]");
    nsp_map_put(&trampolines->regions, binary->number,
                (uintptr_t)nsp_duplicate(added, sizeof *added));
    const struct nsp_rt_region *region = &added->region;
    nsp_machine_apply(trampolines->machine,
                      &(struct nsp_change){.kind = NSP_CHANGE_MAP,
                                           .pid = pid,
                                           .tid = pid,
                                           .mapping = {.start = region->address,
                                                       .end = region->address + region->size,
                                                       .binary = binary}});
}
