/* Answers libgcc's _Unwind_Find_FDE for addresses in regions, so that a signal handler can throw,
 * cancel its thread or take a backtrace from inside a trampoline. */
#include "runtime/cache_layout.h"
#include "runtime/origins.h"
#include "runtime/runtime.h"

/* libgcc's struct dwarf_eh_bases. */
struct bases {
    uint64_t text, data, function;
};

/* A CIE and an FDE which present a trampoline as a signal frame that interrupted the original
 * instruction, so that the function's own unwind rules and exception table take over. */
struct __attribute__((packed)) description {
    uint32_t cie_length, cie_id;
    uint64_t cie_head;
    uint32_t fde_length, cie_distance;
    uint64_t start, range;
    uint64_t stack_rules;
    uint32_t return_rule;
    uint64_t original;
};
_Static_assert(sizeof(struct description) <= sizeof(((struct nsp_rt_local *)0)->descriptions[0]),
               "it fits its place");

#define BYTES4(a, b, c, d)                                                                         \
    ((uint32_t)(a) | (uint32_t)(b) << 8 | (uint32_t)(c) << 16 | (uint32_t)(d) << 24)
#define BYTES8(a, b, c, d, e, f, g, h) (BYTES4(a, b, c, d) | (uint64_t)BYTES4(e, f, g, h) << 32)

static const void *describe(uint64_t pc, uint64_t original, uint32_t below)
{
    struct nsp_rt_local *local = &nsp_rt_arena()->local;
    uint8_t place = (uint8_t)__atomic_fetch_add(&local->next_description, 1, __ATOMIC_RELAXED);
    struct description *out = (struct description *)local->descriptions[place];
    out->cie_length = offsetof(struct description, fde_length) - 4;
    out->cie_id = 0;
    /* Version 1, "zS", code factor 1, data factor -4, return address in column 16, no data. */
    out->cie_head = BYTES8(1, 'z', 'S', 0, 1, 0x7c, 16, 0);
    out->fde_length = sizeof *out - offsetof(struct description, cie_distance);
    out->cie_distance = offsetof(struct description, cie_distance);
    out->start = pc;
    out->range = 1;
    /* libgcc tells frames apart by their CFA, so ours is 4 above the program's stack pointer, where
     * no other can be. No data; DW_CFA_def_cfa rsp, cfa; DW_CFA_val_offset rsp, -4. */
    uint32_t cfa = below + 4;
    out->stack_rules = BYTES8(0, 0x0c, 7, (cfa & 0x7f) | 0x80, cfa >> 7, 0x14, 7, 1);
    out->return_rule = BYTES4(0x16, 16, 9, 0x03); /* DW_CFA_val_expression rip, {DW_OP_addr */
    out->original = original;
    return &out->fde_length;
}

static uint64_t original_of(const struct nsp_rt_region *region, const struct nsp_rt_origin *row,
                            uint64_t offset)
{
    if (row->address == NSP_ORIGIN_ANY_ENTRY) /* This routine starts with the same stack. */
        return region->address + nsp_rt_header.routines[NSP_RT_EXIT_AND_RETURN];
    return nsp_rt_origin_address(region, row, offset);
}

static const void *describe_trampoline(const struct nsp_rt_region *region, uint64_t pc)
{
    uint64_t offset = pc - region->address;
    const struct nsp_rt_origin *row = nsp_rt_region_origin(region, offset);
    if (!row)
        return NULL;
    return describe(pc, original_of(region, row, offset), nsp_rt_origin_depth(row, offset));
}

/* A jump in padding or in dead bytes, to which a door near by has hopped. The module's own table
 * has no rules for that place, or the wrong ones. */
static const void *describe_island(const struct nsp_rt_region *region, uint64_t pc)
{
    enum {
        HOP = 130
    };
    const struct __attribute__((packed)) {
        uint8_t opcode;
        int32_t distance;
    } *jump = (const void *)pc;
    if (jump->opcode != 0xe9)
        return NULL;
    uint64_t offset = pc + sizeof *jump + (uint64_t)jump->distance - region->address;
    if (offset == nsp_rt_header.routines[NSP_RT_EXIT_AND_RETURN])
        return describe(pc, region->address + offset, 0);
    const struct nsp_rt_origin *row = nsp_rt_region_origin(region, offset);
    uint64_t door = row ? original_of(region, row, offset) : pc;
    return door != pc && door - pc + HOP <= (uint64_t)2 * HOP ? describe(pc, door, 0) : NULL;
}

/* The runtime has ordinary FDEs: a length, a CIE distance, a relative start and a range. */
static const void *find_runtime_fde(const struct nsp_rt_header *header, uint64_t region,
                                    uint64_t pc, uint64_t *start)
{
    const int32_t *entry = (const int32_t *)(region + header->eh_frame);
    for (; (uint64_t)entry < region + header->eh_frame_end; entry += 1 + entry[0] / 4) {
        *start = (uint64_t)&entry[2] + (uint64_t)entry[2];
        if (entry[1] && pc - *start < (uint64_t)entry[3])
            return entry;
    }
    return NULL;
}

/* Sets rcx to the FDE that covers the address in rdi, and rax too unless that is 0. */
void nsp_rt_find_fde(struct nsp_rt_registers *registers)
{
    const struct nsp_rt_image *image = &nsp_rt_arena()->image;
    uint64_t pc = registers->rdi;
    uint64_t start = pc;
    const void *fde = NULL;
    uint64_t cache = image->settings.cache;
    if (cache && pc - cache < sizeof((struct nsp_cache *)0)->runtime)
        fde = find_runtime_fde(
            (const void *)(cache + ((const struct nsp_cache_header *)cache)->hooks), cache, pc,
            &start);
    for (uint32_t i = NSP_LOAD(image->region_count); i-- > 0 && !fde;) {
        const struct nsp_rt_region *region = &image->regions[i];
        if (pc - region->address < nsp_rt_header.eh_frame)
            fde = find_runtime_fde(&nsp_rt_header, region->address, pc, &start);
        else if (pc - region->address < region->origins)
            fde = describe_trampoline(region, pc);
        else if (region->loaded && pc - region->code < region->code_size)
            fde = describe_island(region, pc);
    }
    registers->rcx = (uint64_t)fde;
    if (!fde)
        return;
    registers->rax = (uint64_t)fde;
    struct bases *bases = (struct bases *)registers->rsi;
    bases->text = bases->data = 0;
    bases->function = start;
}
