#include "record/code_names.h"

#include "binary/functions.h"
#include "binary/relocations.h"
#include "binary/source_map.h"

#define PLT_ENTRY_SIZE 16 /* Of the larger kind. */

/* An inlined part that holds the address being named. */
struct open_part {
    const struct nsp_inlined_part *part;
    uint32_t frame; /* NSP_NO_SOURCE until a row needs it. */
};

/* Goes through a module by rising address. */
struct namer {
    struct nsp_recording *recording;
    uint32_t module;
    const struct nsp_elf *elf;
    struct nsp_functions functions;
    struct nsp_imports imports;
    struct nsp_code_pointers pointers; /* Read when first needed. */
    struct nsp_debug_info *debug;      /* May be NULL. */

    struct nsp_range owned; /* By the function that the next three are of. */
    uint32_t function;
    struct nsp_inlined_parts parts;
    size_t next_part;
    struct NSP_VECTOR(struct open_part) open;

    struct nsp_source_encoder encoder;
    struct nsp_source_row row; /* It may yet grow. */
};

/* What a PLT entry that jumps through `slot` leads to, or NULL. */
static const char *destination_of(struct namer *namer, uint64_t slot)
{
    const struct nsp_import *import = nsp_imports_find(&namer->imports, slot);
    if (import)
        return import->name;
    /* A call of the file's own indirect function, which is named after its resolver. */
    if (!namer->pointers.count)
        nsp_code_pointers_read(namer->elf, &namer->pointers);
    NSP_EACH (pointer, &namer->pointers) {
        uint32_t found = pointer->slot == slot
                             ? nsp_functions_find(&namer->functions, pointer->target)
                             : NSP_NO_FUNCTION;
        if (found != NSP_NO_FUNCTION && namer->functions.items[found].name_count)
            return namer->functions.items[found].names->name;
    }
    return NULL;
}

static void enter_stub(struct namer *namer, const struct nsp_range *plt, uint64_t address)
{
    uint64_t start = address - address % NSP_PLT_ALIGNMENT;
    namer->owned = (struct nsp_range){start, start + NSP_PLT_ALIGNMENT};
    if (!nsp_plt_slot(namer->elf, start) && start >= plt->start + NSP_PLT_ALIGNMENT)
        start -= (start - plt->start) % PLT_ENTRY_SIZE;
    uint64_t slot = nsp_plt_slot(namer->elf, start);
    const char *destination = slot ? destination_of(namer, slot) : NULL;
    NSP_AUTO_FREE char *symbol = nsp_format("%s@plt", destination ? destination : "");
    bool added = false;
    namer->function =
        nsp_recording_find_function(namer->recording, namer->module, destination ? symbol : ".plt",
                                    destination ? start : plt->start, &added);
}

static void enter_function(struct namer *namer, const struct nsp_function *function)
{
    struct nsp_made_name spare;
    bool added = false;
    namer->owned = (struct nsp_range){function->start, function->end};
    namer->function =
        nsp_recording_find_function(namer->recording, namer->module,
                                    nsp_function_name(function, &spare), function->start, &added);
    if (!namer->debug)
        return;
    const char *file = NULL;
    uint32_t line = 0;
    if (added && nsp_debug_info_locate(namer->debug, function->start, &file, &line))
        nsp_recording_locate_function(namer->recording, namer->function, file, line);
    nsp_inlined_parts_read(namer->debug, function->start, &namer->parts);
}

/* Assembly may give code just a label, with no type or size. That reaches to the next symbol. One
 * with a dot in it is local to the label before, as NASM writes them. */
static bool find_labelled(const struct namer *namer, uint64_t address, struct nsp_function *out)
{
    const struct nsp_functions *functions = &namer->functions;
    const struct nsp_symbols *symbols = &functions->symbols;
    const struct nsp_range *code = nsp_ranges_find(&namer->elf->code, address);
    if (!code || !symbols->count)
        return false;
    size_t before = nsp_functions_count_before(functions, address);
    uint64_t least = NSP_MAX(code->start, before ? functions->items[before - 1].end : 0);
    *out = (struct nsp_function){.end = code->end, .name_count = 1};
    if (before < functions->count)
        out->end = NSP_MIN(out->end, functions->items[before].start);
    size_t last = nsp_last_at_most(symbols->items, symbols->count, sizeof *symbols->items, address);
    if (symbols->items[last].address > address)
        return false;
    if (last + 1 < symbols->count)
        out->end = NSP_MIN(out->end, symbols->items[last + 1].address);
    for (size_t i = last + 1; i-- > 0 && symbols->items[i].address >= least;) {
        const struct nsp_symbol *symbol = &symbols->items[i];
        if (out->names && symbol->address < out->start)
            break;
        if (strchr(symbol->name, '.'))
            continue;
        out->names = symbol;
        out->start = symbol->address;
    }
    return out->names && !out->names->is_object;
}

static void find_owner(struct namer *namer, uint64_t address)
{
    namer->parts.count = namer->open.count = namer->next_part = 0;
    namer->function = NSP_NO_SOURCE;
    namer->owned = (struct nsp_range){address, address + 1};
    const struct nsp_range *plt = nsp_ranges_find(&namer->elf->plt, address);
    uint32_t found = nsp_functions_find(&namer->functions, address);
    struct nsp_function labelled;
    if (plt)
        enter_stub(namer, plt, address);
    else if (found != NSP_NO_FUNCTION)
        enter_function(namer, &namer->functions.items[found]);
    else if (find_labelled(namer, address, &labelled))
        enter_function(namer, &labelled);
}

static struct nsp_source_line line_of(struct nsp_source_position position)
{
    return position.file ? (struct nsp_source_line){position.file, position.line, position.column}
                         : (struct nsp_source_line){0};
}

/* Sets the row's frame, and cuts the row where that changes. */
static void find_frame(struct namer *namer, struct nsp_source_row *row)
{
    size_t kept = 0;
    NSP_EACH (open, &namer->open)
        if (open->part->range.end > row->start)
            namer->open.items[kept++] = *open;
    namer->open.count = kept;
    for (; namer->next_part < namer->parts.count; namer->next_part++) {
        const struct nsp_inlined_part *part = &namer->parts.items[namer->next_part];
        if (part->range.start > row->start) {
            row->end = NSP_MIN(row->end, part->range.start);
            break;
        }
        if (part->range.end <= row->start)
            continue;
        /* A part may outlast its parent's, where two of those touch. */
        size_t at = namer->open.count;
        NSP_PUSH(&namer->open, {0});
        for (; at && namer->open.items[at - 1].part->depth > part->depth; at--)
            namer->open.items[at] =
                (struct open_part){namer->open.items[at - 1].part, NSP_NO_SOURCE};
        namer->open.items[at] = (struct open_part){part, NSP_NO_SOURCE};
    }
    row->frame = NSP_NO_SOURCE;
    NSP_EACH (open, &namer->open) {
        const struct nsp_inlined_part *part = open->part;
        if (open->frame == NSP_NO_SOURCE)
            open->frame = nsp_source_put_frame(
                &namer->encoder, &(struct nsp_source_frame){part->symbol, part->range.start,
                                                            row->frame, line_of(part->call)});
        row->frame = open->frame;
        row->end = NSP_MIN(row->end, part->range.end);
    }
}

static void put_row(struct namer *namer)
{
    const struct nsp_source_row *row = &namer->row;
    if (row->start < row->end && (row->function != NSP_NO_SOURCE || row->at.file))
        nsp_source_put_row(&namer->encoder, row);
}

static bool continues(const struct nsp_source_row *a, const struct nsp_source_row *b)
{
    return a->start < a->end && a->end == b->start && a->function == b->function &&
           a->frame == b->frame && a->at.file == b->at.file && a->at.line == b->at.line &&
           a->at.column == b->at.column;
}

/* Returns where it stopped, which is at most `end`. */
static uint64_t name_row(struct namer *namer, uint64_t address, uint64_t end)
{
    if (!nsp_range_holds(namer->owned, address))
        find_owner(namer, address);
    struct nsp_source_row row = {.start = address,
                                 .end = NSP_MIN(end, namer->owned.end),
                                 .module = namer->module,
                                 .function = namer->function};
    if (namer->debug) {
        struct nsp_source_position position;
        uint64_t next = nsp_source_position_at(namer->debug, address, &position);
        row.end = NSP_MIN(row.end, next);
        row.at = line_of(position);
    }
    find_frame(namer, &row);
    if (continues(&namer->row, &row))
        row.start = namer->row.start;
    else
        put_row(namer);
    namer->row = row;
    return row.end;
}

void nsp_name_code(struct nsp_recording *recording, uint32_t module, const struct nsp_elf *elf)
{
    NSP_AUTO_VECTOR struct nsp_code_extents unnamed = nsp_recording_take_unnamed(recording, module);
    if (!unnamed.count)
        return;
    struct namer namer = {
        .recording = recording, .module = module, .elf = elf, .debug = nsp_debug_info_open(elf)};
    nsp_functions_init(&namer.functions, elf, false);
    nsp_imports_read(elf, &namer.imports);
    NSP_EACH (extent, &unnamed)
        for (uint64_t at = extent->start; at < NSP_MIN(extent->end, elf->extent.end);)
            at = name_row(&namer, at, extent->end);
    put_row(&namer);
    nsp_recording_add_sources(recording, &namer.encoder);

    nsp_source_encoder_deinit(&namer.encoder);
    NSP_RELEASE(&namer.open);
    NSP_RELEASE(&namer.parts);
    NSP_RELEASE(&namer.pointers);
    NSP_RELEASE(&namer.imports);
    nsp_debug_info_destroy(namer.debug);
    nsp_functions_deinit(&namer.functions);
}
