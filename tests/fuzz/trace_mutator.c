#include "trace_mutator.h"

#include <ctype.h>

#include "commands.h"
#include "mutations.h"
#include "trace/file.h"
#include "trace/packing.h"

enum {
    TAGS = 48 /* Some are unknown. */
};

struct chunk {
    struct nsp_chunk_entry entry;
    struct nsp_bytes blocks[NSP_MAX_BLOCKS];
};

struct trace {
    struct NSP_VECTOR(struct chunk) chunks; /* All but the listings and the end. */
    bool is_finished;
};

/* False at one that cannot be read. Checksums are ignored. */
static bool read_chunk(struct nsp_reader *file, struct chunk *chunk)
{
    *chunk = (struct chunk){.entry.offset = file->offset};
    chunk->entry.type = (uint32_t)nsp_read_fixed(file, 4);
    size_t size = nsp_read_fixed(file, 4);
    nsp_read_fixed(file, 8);
    const uint8_t *payload = nsp_read_bytes(file, size);
    NSP_CLEANUP(nsp_unpacker_deinit) struct nsp_unpacker unpacker = {0};
    struct nsp_reader blocks[NSP_MAX_BLOCKS] = {0};
    if (!payload ||
        !fuzz_passes(nsp_unpack_blocks(&unpacker, nsp_reader_over(payload, size), blocks)))
        return false;
    for (size_t i = 0; i < NSP_MAX_BLOCKS; i++)
        nsp_put_bytes(&chunk->blocks[i], blocks[i].data, blocks[i].size);
    return true;
}

static void chunk_deinit(struct chunk *chunk)
{
    for (size_t i = 0; i < NSP_MAX_BLOCKS; i++)
        NSP_RELEASE(&chunk->blocks[i]);
}

static void take_listing(struct trace *trace, const struct nsp_bytes *listing)
{
    struct nsp_reader entries = nsp_reader_over(listing->items, listing->count);
    for (uint64_t offset = 0; nsp_reader_left(&entries);) {
        nsp_read_uleb(&entries);
        offset += nsp_read_uleb(&entries);
        uint64_t track = nsp_read_uleb(&entries), step = nsp_read_uleb(&entries);
        NSP_EACH (chunk, &trace->chunks)
            if (chunk->entry.offset == offset)
                chunk->entry = (struct nsp_chunk_entry){chunk->entry.type, track, step, offset};
    }
}

static struct trace read_trace(struct nsp_reader file)
{
    struct trace trace = {0};
    for (struct chunk chunk; read_chunk(&file, &chunk);) {
        uint32_t type = chunk.entry.type;
        if (type < NSP_CHUNK_INDEX || type > NSP_CHUNK_END) {
            NSP_PUSH(&trace.chunks, chunk);
            continue;
        }
        trace.is_finished = type == NSP_CHUNK_END;
        if (!trace.is_finished)
            take_listing(&trace, &chunk.blocks[0]);
        chunk_deinit(&chunk);
    }
    return trace;
}

/* Uncompressed. Returns its offset. */
static uint64_t put_chunk(struct nsp_bytes *file, uint32_t type, const struct nsp_bytes *blocks,
                          size_t count)
{
    NSP_AUTO_VECTOR struct nsp_bytes payload = {0};
    while (count > 1 && !blocks[count - 1].count)
        count--;
    for (size_t i = 0; i < count; i++) {
        nsp_put_uleb(&payload, blocks[i].count);
        nsp_put_uleb(&payload, blocks[i].count);
        nsp_put_bytes(&payload, blocks[i].items, blocks[i].count);
    }
    uint64_t offset = file->count;
    nsp_put_fixed(file, type, 4);
    nsp_put_fixed(file, payload.count, 4);
    nsp_put_fixed(file, nsp_chunk_checksum(type, payload.items, (uint32_t)payload.count), 8);
    nsp_put_bytes(file, payload.items, payload.count);
    return offset;
}

struct listing {
    struct nsp_bytes entries;
    uint64_t offset;
};

static void list(struct listing *listing, struct nsp_chunk_entry entry)
{
    uint64_t fields[] = {entry.type, entry.offset - listing->offset, entry.track, entry.step};
    for (size_t i = 0; i < NSP_LENGTH(fields); i++)
        nsp_put_uleb(&listing->entries, fields[i]);
    listing->offset = entry.offset;
}

static void put_trace(struct nsp_bytes *file, struct trace *trace)
{
    struct listing index = {0}, directory = {0};
    NSP_EACH (chunk, &trace->chunks) {
        uint32_t type = chunk->entry.type;
        chunk->entry.offset = put_chunk(file, type, chunk->blocks, NSP_MAX_BLOCKS);
        bool is_in_directory =
            type == NSP_CHUNK_CATALOG || type == NSP_CHUNK_TREE || type == NSP_CHUNK_FUNCTIONS;
        list(is_in_directory ? &directory : &index, chunk->entry);
    }
    uint64_t offset = put_chunk(file, NSP_CHUNK_INDEX, &index.entries, 1);
    list(&directory, (struct nsp_chunk_entry){.type = NSP_CHUNK_INDEX, .offset = offset});
    if (trace->is_finished) {
        NSP_AUTO_VECTOR struct nsp_bytes end = {0};
        nsp_put_fixed(&end, put_chunk(file, NSP_CHUNK_DIRECTORY, &directory.entries, 1), 8);
        put_chunk(file, NSP_CHUNK_END, &end, 1);
    }
    NSP_RELEASE(&index.entries);
    NSP_RELEASE(&directory.entries);
}

/* Most blocks are numbers, and the rest strings. */
static void mutate_block(struct nsp_bytes *block, struct fuzz_dice *dice)
{
    if (!block->count || fuzz_one_in(dice, 5)) {
        fuzz_mutate_range(block, 0, block->count, dice);
        return;
    }
    size_t at = fuzz_roll(dice, fuzz_one_in(dice, 3) ? NSP_MIN(block->count, 16) : block->count);
    if (isalpha(block->items[at]) && fuzz_one_in(dice, 3)) {
        static const char awkward[] = "\033\r\xff\"%\\:/";
        block->items[at] = (uint8_t)awkward[fuzz_roll(dice, sizeof awkward)];
        return;
    }
    while (at && block->items[at - 1] & 0x80)
        at--;
    struct nsp_reader old = nsp_reader_over(block->items + at, block->count - at);
    uint8_t number[NSP_LONGEST_ULEB];
    const uint8_t *end = nsp_write_uleb(number, fuzz_number(dice, nsp_read_uleb(&old)));
    fuzz_splice(block, at, old.offset, number, (size_t)(end - number));
}

/* Changes, drops or repeats one record, or makes one of another tag from it. Each tag that is there
 * is as likely as the next. */
static void mutate_catalog(struct nsp_bytes *block, struct fuzz_dice *dice)
{
    struct nsp_reader records = nsp_reader_over(block->items, block->count);
    NSP_AUTO_VECTOR struct nsp_bytes fields = {0};
    uint64_t tag = 0, tags = 0, seen[TAGS] = {0};
    size_t start = 0, end = 0;
    while (nsp_reader_left(&records)) {
        size_t at = records.offset;
        uint64_t its_tag = nsp_read_uleb(&records), size = nsp_read_uleb(&records);
        const uint8_t *data = nsp_read_bytes(&records, size);
        uint64_t count = ++seen[its_tag % TAGS];
        bool takes_over =
            count == 1 ? fuzz_one_in(dice, ++tags) : its_tag == tag && fuzz_one_in(dice, count);
        if (data && takes_over) {
            tag = its_tag, start = at, end = records.offset, fields.count = 0;
            nsp_put_bytes(&fields, data, size);
        }
    }
    if (fuzz_one_in(dice, 8)) {
        start = end = fuzz_one_in(dice, 2) ? end : block->count;
        tag = fuzz_one_in(dice, 2) ? tag : fuzz_roll(dice, TAGS);
    }
    mutate_block(&fields, dice);
    NSP_AUTO_VECTOR struct nsp_bytes record = {0};
    nsp_put_uleb(&record, tag);
    nsp_put_uleb(&record, fields.count);
    nsp_put_bytes(&record, fields.items, fields.count);
    fuzz_splice(block, start, end - start, record.items, fuzz_one_in(dice, 16) ? 0 : record.count);
}

static void mutate_chunk(struct chunk *chunk, struct fuzz_dice *dice)
{
    size_t block = fuzz_roll(dice, NSP_MAX_BLOCKS);
    for (int tries = 0; tries < 20 && !chunk->blocks[block].count; tries++)
        block = fuzz_roll(dice, NSP_MAX_BLOCKS);
    if (chunk->entry.type == NSP_CHUNK_CATALOG)
        mutate_catalog(&chunk->blocks[0], dice);
    else
        mutate_block(&chunk->blocks[block], dice);
}

static void mutate_trace(struct trace *trace, struct fuzz_dice *dice)
{
    struct chunk *chunk = &trace->chunks.items[fuzz_roll(dice, trace->chunks.count)];
    struct chunk *other = &trace->chunks.items[fuzz_roll(dice, trace->chunks.count)];
    struct chunk copy = *chunk;
    switch (fuzz_roll(dice, 48)) {
    case 0:
        trace->is_finished = !trace->is_finished;
        break;
    case 1:
        chunk->entry.track = fuzz_number(dice, chunk->entry.track);
        break;
    case 2:
        chunk->entry.step = fuzz_number(dice, chunk->entry.step);
        break;
    case 3:
        *chunk = *other;
        *other = copy;
        break;
    case 4:
        chunk_deinit(chunk);
        memmove(chunk, chunk + 1, (size_t)(&NSP_LAST(&trace->chunks) - chunk) * sizeof *chunk);
        trace->chunks.count--;
        break;
    case 5:
        for (size_t i = 0; i < NSP_MAX_BLOCKS; i++)
            NSP_UNSHARE(&copy.blocks[i]);
        NSP_PUSH(&trace->chunks, copy);
        break;
    default:
        mutate_chunk(chunk, dice);
    }
}

static void mutate_part(struct nsp_bytes *file, struct fuzz_dice *dice)
{
    struct nsp_reader old = nsp_reader_over(file->items, file->count);
    nsp_read_bytes(&old, NSP_TRACE_HEADER_SIZE);
    struct trace trace = read_trace(old);
    if (trace.chunks.count && !fuzz_one_in(dice, 100)) {
        mutate_trace(&trace, dice);
        file->count = NSP_TRACE_HEADER_SIZE;
        put_trace(file, &trace);
    } else {
        fuzz_mutate_range(file, 0, file->count, dice);
    }
    NSP_EACH (chunk, &trace.chunks)
        chunk_deinit(chunk);
    NSP_RELEASE(&trace.chunks);
}

/* `parts` are the bytes after the list. */
static void put_merged(struct nsp_bytes *file, const struct nsp_bytes *old_list,
                       struct nsp_reader parts, struct fuzz_dice *dice)
{
    NSP_AUTO_VECTOR struct nsp_bytes new_list = {0}, new_parts = {0};
    for (struct nsp_reader entries = nsp_reader_over(old_list->items, old_list->count);
         nsp_reader_left(&entries);) {
        size_t size = nsp_read_uleb(&entries);
        const uint8_t *data = nsp_read_bytes(&parts, size);
        NSP_AUTO_VECTOR struct nsp_bytes part = {0};
        nsp_put_bytes(&part, data, data ? size : 0);
        if (fuzz_one_in(dice, 2))
            mutate_part(&part, dice);
        nsp_put_uleb(&new_list, part.count);
        nsp_put_string(&new_list, nsp_read_string(&entries));
        nsp_put_bytes(&new_parts, part.items, part.count);
    }
    if (fuzz_one_in(dice, 32))
        mutate_block(&new_list, dice);
    put_chunk(file, NSP_CHUNK_PARTS, &new_list, 1);
    nsp_put_bytes(file, new_parts.items, new_parts.count);
}

void fuzz_mutate_trace_file(struct nsp_bytes *file, struct fuzz_dice *dice)
{
    NSP_AUTO_FREE uint8_t *copy = nsp_duplicate(file->items, file->count);
    struct nsp_reader old = nsp_reader_over(copy, file->count);
    nsp_read_bytes(&old, NSP_TRACE_HEADER_SIZE);
    NSP_CLEANUP(chunk_deinit) struct chunk first = {0};
    if (read_chunk(&old, &first) && first.entry.type == NSP_CHUNK_PARTS) {
        file->count = NSP_TRACE_HEADER_SIZE;
        put_merged(file, &first.blocks[0], old, dice);
    } else {
        mutate_part(file, dice);
    }
}
