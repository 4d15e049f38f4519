#include "record/code_names.h"

#include "binary/code_owners.h"
#include "binary/source_map.h"

/* An inlined part that holds the address being named. */
struct open_part {
    const struct nsp_inlined_part *part;
    uint32_t frame; /* NSP_NO_SOURCE until a row needs it. */
};

/* Goes through a module by rising address. */
struct namer {
    struct nsp_recording *recording;
    uint32_t module;
    struct nsp_code_owners owners;
    struct nsp_debug_info *debug; /* May be NULL. */

    struct nsp_range owned; /* By the function that the next three are of. */
    uint32_t function;
    struct nsp_inlined_parts parts;
    size_t next_part;
    struct NSP_VECTOR(struct open_part) open;

    struct nsp_source_encoder encoder;
    struct nsp_source_row row; /* It may yet grow. */
};

static void find_owner(struct namer *namer, uint64_t address)
{
    namer->parts.count = namer->open.count = namer->next_part = 0;
    namer->function = NSP_NO_SOURCE;
    struct nsp_code_owner owner = nsp_code_owner_find(&namer->owners, address);
    namer->owned = owner.range;
    if (!owner.symbol)
        return;
    bool added = false;
    namer->function = nsp_recording_find_function(namer->recording, namer->module, owner.symbol,
                                                  owner.entry, &added);
    if (!namer->debug || owner.is_stub)
        return;
    const char *file = NULL;
    uint32_t line = 0;
    if (added && nsp_debug_info_locate(namer->debug, owner.entry, &file, &line))
        nsp_recording_locate_function(namer->recording, namer->function, file, line);
    nsp_inlined_parts_read(namer->debug, owner.entry, &namer->parts);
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
        .recording = recording, .module = module, .debug = nsp_debug_info_open(elf)};
    nsp_code_owners_init(&namer.owners, elf);
    NSP_EACH (extent, &unnamed)
        for (uint64_t at = extent->start; at < NSP_MIN(extent->end, elf->extent.end);)
            at = name_row(&namer, at, extent->end);
    put_row(&namer);
    nsp_recording_add_sources(recording, &namer.encoder);

    nsp_source_encoder_deinit(&namer.encoder);
    NSP_RELEASE(&namer.open);
    NSP_RELEASE(&namer.parts);
    nsp_debug_info_destroy(namer.debug);
    nsp_code_owners_deinit(&namer.owners);
}
