/* Lists a file's FDEs and their landing pads. eh_rules.c interprets their instructions. */
#include "binary/eh_frame.h"

#include <dwarf.h>

#include "binary/eh_records.h"
#include "binary/elf_files.h"

struct listing {
    const struct nsp_elf *elf; /* Or NULL. */
    struct nsp_fdes *fdes;
    struct nsp_cie cie;
};

static void add_fde(struct listing *listing, const struct nsp_eh_section *section, uint64_t address)
{
    struct nsp_fde fde;
    struct nsp_eh_reader instructions;
    if (!nsp_eh_read_fde(section, address, &listing->cie, &fde, &instructions))
        return;
    const struct nsp_range *code =
        listing->elf ? nsp_ranges_find(&listing->elf->code, fde.range.start) : &fde.range;
    if (code && fde.range.start < fde.range.end && fde.range.end <= code->end)
        NSP_PUSH(listing->fdes, fde);
}

static void walk_section(struct listing *listing, const struct nsp_eh_section *section, uint64_t at,
                         uint64_t end)
{
    while (at < end) {
        add_fde(listing, section, at);
        if (!(at = nsp_eh_record_end(section, at)))
            break;
    }
}

static void walk_records(struct listing *listing, uint64_t start, uint64_t end)
{
    struct nsp_eh_section section = nsp_eh_section_at(listing->elf, start);
    if (start)
        walk_section(listing, &section, start, end);
}

/* The header's search table is what the unwinder believes, and it is already sorted. */
static void read_header(struct listing *listing)
{
    struct nsp_eh_reader header = nsp_eh_reader_at(listing->elf, listing->elf->eh_frame_header);
    uint64_t version = nsp_read_fixed(&header.bytes, 1);
    uint8_t start_encoding = (uint8_t)nsp_read_fixed(&header.bytes, 1);
    uint8_t count_encoding = (uint8_t)nsp_read_fixed(&header.bytes, 1);
    uint8_t table_encoding = (uint8_t)nsp_read_fixed(&header.bytes, 1);
    uint64_t start = nsp_eh_read_pointer(&header, start_encoding);
    if (version != 1 || header.bytes.failed)
        return;
    uint64_t count = nsp_eh_read_pointer(&header, count_encoding);
    if (!count || table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        count > nsp_reader_left(&header.bytes) / 8) {
        walk_records(listing, start, UINT64_MAX);
        return;
    }
    NSP_RESERVE(listing->fdes, count);
    struct nsp_eh_section section = {0};
    for (uint64_t i = 0; i < count; i++) {
        nsp_read_bytes(&header.bytes, 4); /* The function's start, which the FDE repeats. */
        uint64_t entry = header.base + nsp_eh_read_pointer(&header, DW_EH_PE_sdata4);
        if (entry - section.address >= section.bytes.size)
            section = nsp_eh_section_at(listing->elf, entry);
        add_fde(listing, &section, entry);
    }
}

/* A static program without section headers points to its .eh_frame only from code. The section
 * starts with the CIE of _start, though, which every toolchain writes alike. */
static void search_records(struct listing *listing)
{
    /* The CIE id, version 1, "zR", the code and data alignments, the return address register. */
    static const uint8_t usual[] = {0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16};
    size_t before = listing->fdes->count;
    for (size_t i = 0; i < listing->elf->segments.count; i++) {
        const struct nsp_segment *segment = &listing->elf->segments.items[i];
        for (size_t at = 4; at < segment->file_size && listing->fdes->count == before; at++) {
            const uint8_t *found =
                memmem(segment->data + at, segment->file_size - at, usual, sizeof usual);
            if (!found)
                break;
            at = (size_t)(found - segment->data);
            walk_records(listing, segment->address + at - 4, UINT64_MAX);
        }
    }
}

static int compare_starts(const void *left, const void *right)
{
    const struct nsp_fde *a = left, *b = right;
    return NSP_COMPARE(a->range.start, b->range.start);
}

static void sort_from(struct nsp_fdes *fdes, size_t first)
{
    for (size_t i = first + 1; i < fdes->count; i++) {
        if (fdes->items[i].range.start < fdes->items[i - 1].range.start) {
            qsort(fdes->items + first, fdes->count - first, sizeof *fdes->items, compare_starts);
            break;
        }
    }
}

void nsp_fdes_read(const struct nsp_elf *elf, struct nsp_fdes *fdes)
{
    struct listing listing = {.elf = elf, .fdes = fdes};
    size_t first = fdes->count;
    struct nsp_range section;
    if (elf->eh_frame_header)
        read_header(&listing);
    if (fdes->count == first && nsp_elf_section(elf, ".eh_frame", &section))
        walk_records(&listing, section.start, section.end);
    if (fdes->count == first && !elf->files->main.sections.count)
        search_records(&listing);
    sort_from(fdes, first);
}

void nsp_fdes_read_section(const struct nsp_elf *elf, const struct nsp_eh_section *section,
                           struct nsp_fdes *fdes)
{
    struct listing listing = {.elf = elf, .fdes = fdes};
    size_t first = fdes->count;
    walk_section(&listing, section, section->address, section->address + section->bytes.size);
    sort_from(fdes, first);
}

bool nsp_fde_landing_pads(const struct nsp_elf *elf, const struct nsp_fde *fde,
                          struct nsp_landing_pads *pads)
{
    if (!fde->lsda)
        return true;
    struct nsp_eh_reader table = nsp_eh_reader_at(elf, fde->lsda);
    struct nsp_reader *bytes = &table.bytes;
    uint8_t encoding = (uint8_t)nsp_read_fixed(bytes, 1);
    uint64_t base =
        encoding == DW_EH_PE_omit ? fde->range.start : nsp_eh_read_pointer(&table, encoding);
    if (nsp_read_fixed(bytes, 1) != DW_EH_PE_omit)
        nsp_read_uleb(bytes); /* Where the types are. */
    encoding = (uint8_t)nsp_read_fixed(bytes, 1);
    uint64_t size = nsp_read_uleb(bytes);
    if (size > nsp_reader_left(bytes))
        return false;
    bytes->size = bytes->offset + size;

    while (nsp_reader_left(bytes)) {
        uint64_t start = fde->range.start + nsp_eh_read_pointer(&table, encoding);
        uint64_t length = nsp_eh_read_pointer(&table, encoding);
        uint64_t pad = nsp_eh_read_pointer(&table, encoding);
        nsp_read_uleb(bytes); /* The action. */
        if (!pad || bytes->failed)
            continue;
        if (!nsp_ranges_find(&elf->code, base + pad))
            return false;
        NSP_PUSH(pads, {{start, start + length}, base + pad});
    }
    return !bytes->failed;
}
