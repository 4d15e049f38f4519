#include "binary/source_map.h"

#include "binary/debug_entries.h"

uint64_t nsp_source_position_at(struct nsp_debug_info *info, uint64_t address,
                                struct nsp_source_position *position)
{
    *position = (struct nsp_source_position){0};
    Dwarf_Die unit;
    Dwarf_Lines *rows = NULL;
    size_t count = 0;
    if (!nsp_debug_info_unit(info, address, &unit) || dwarf_getsrclines(&unit, &rows, &count))
        return address + 1;
    size_t next = nsp_line_rows_before(rows, count, address + 1);
    Dwarf_Line *row = next ? dwarf_onesrcline(rows, next - 1) : NULL;
    Dwarf_Files *files = NULL;
    size_t file = 0;
    int line = 0, column = 0;
    bool ends_sequence = false;
    if (row && !dwarf_lineendsequence(row, &ends_sequence) && !ends_sequence &&
        !dwarf_lineno(row, &line) && line > 0 && !dwarf_linecol(row, &column) &&
        !dwarf_line_file(row, &files, &file))
        *position = (struct nsp_source_position){nsp_debug_info_file(info, unit.cu, file),
                                                 (uint32_t)line, (uint32_t)column};
    return next < count ? NSP_MAX(nsp_line_row_address(rows, next), address + 1) : address + 1;
}

static void add_parts(struct nsp_debug_info *info, Dwarf_Die *copy, uint32_t depth,
                      struct nsp_inlined_parts *parts)
{
    struct nsp_inlined_part part = {
        .symbol = nsp_die_symbol(copy),
        .call = {nsp_debug_info_file(info, copy->cu,
                                     nsp_die_number(copy, DW_AT_call_file, UINT64_MAX)),
                 (uint32_t)nsp_die_number(copy, DW_AT_call_line, 0),
                 (uint32_t)nsp_die_number(copy, DW_AT_call_column, 0)},
        .depth = depth};
    for (struct nsp_range_cursor at = {0}; part.symbol && nsp_die_next_range(info, copy, &at);) {
        part.range = at.range;
        NSP_PUSH(parts, part);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void collect(struct nsp_debug_info *info, Dwarf_Die *parent, uint32_t depth,
                    struct nsp_inlined_parts *parts)
{
    if (depth > NSP_DEEPEST_ENTRY)
        return;
    NSP_EACH_CHILD (child, parent) {
        int tag = dwarf_tag(child);
        if (tag == DW_TAG_inlined_subroutine)
            add_parts(info, child, depth, parts);
        if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block)
            collect(info, child, depth + 1, parts);
    }
}

static int outermost_first(const void *left, const void *right)
{
    const struct nsp_inlined_part *a = left, *b = right;
    return a->range.start != b->range.start ? NSP_COMPARE(a->range.start, b->range.start)
                                            : NSP_COMPARE(a->depth, b->depth);
}

void nsp_inlined_parts_read(struct nsp_debug_info *info, uint64_t address,
                            struct nsp_inlined_parts *parts)
{
    parts->count = 0;
    Dwarf_Die function;
    if (nsp_debug_info_definition(info, address, &function))
        collect(info, &function, 0, parts);
    NSP_SORT(parts, outermost_first);
}
