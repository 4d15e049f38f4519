#include "itrace/sources.h"

#include <assert.h>

#include "base/interning.h"
#include "trace/event.h"

enum block {
    STRINGS,
    FRAMES,
    SPANS,
    OWNERS,
    FILES,
    LINES,
    COLUMNS,
    BLOCKS
};

#define MOST_ENTRIES (1U << 25) /* A small file must not ask for any amount of memory. */

/* Counts from 1; 0 stands for NULL. */
static uint64_t number_of(struct nsp_source_encoder *encoder, const char *text)
{
    if (!text)
        return 0;
    uint64_t key = nsp_map_key_of(text);
    if (!nsp_map_get(&encoder->string_numbers, key)) {
        nsp_map_put(&encoder->string_numbers, key, encoder->string_numbers.count + 1);
        nsp_put_string(&encoder->strings, text);
    }
    return nsp_map_get(&encoder->string_numbers, key);
}

uint32_t nsp_source_put_frame(struct nsp_source_encoder *encoder,
                              const struct nsp_source_frame *frame)
{
    uint64_t numbers[] = {number_of(encoder, frame->symbol),
                          nsp_to_zigzag(frame->start - encoder->last_frame_start),
                          frame->parent == NSP_NO_SOURCE ? 0 : encoder->frame_count - frame->parent,
                          number_of(encoder, frame->call.file),
                          frame->call.line,
                          frame->call.column};
    for (size_t i = 0; i < NSP_LENGTH(numbers); i++)
        nsp_put_uleb(&encoder->frames, numbers[i]);
    encoder->last_frame_start = frame->start;
    return encoder->frame_count++;
}

static uint64_t change(uint32_t from, uint32_t to)
{
    return nsp_to_zigzag((uint64_t)(int32_t)(to - from));
}

void nsp_source_put_row(struct nsp_source_encoder *encoder, const struct nsp_source_row *row)
{
    const struct nsp_source_row *last = &encoder->last;
    assert(row->start >= last->end && row->start < row->end);
    if (!encoder->spans.count)
        nsp_put_uleb(&encoder->spans, row->module);
    nsp_put_uleb(&encoder->spans, row->start - last->end);
    nsp_put_uleb(&encoder->spans, row->end - row->start);
    nsp_put_uleb(&encoder->owners, change(last->function, row->function));
    nsp_put_uleb(&encoder->owners, row->frame == NSP_NO_SOURCE ? 0 : row->frame + 1);
    nsp_put_uleb(&encoder->files, number_of(encoder, row->at.file));
    nsp_put_uleb(&encoder->lines, change(last->at.line, row->at.line));
    nsp_put_uleb(&encoder->columns, row->at.column);
    encoder->last = *row;
}

size_t nsp_source_encoder_finish(const struct nsp_source_encoder *encoder,
                                 struct nsp_block blocks[NSP_MAX_BLOCKS])
{
    const struct nsp_bytes *columns[BLOCKS] = {&encoder->strings, &encoder->frames, &encoder->spans,
                                               &encoder->owners,  &encoder->files,  &encoder->lines,
                                               &encoder->columns};
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = (struct nsp_block){columns[i], NSP_PACK_REPEATS};
    return BLOCKS;
}

void nsp_source_encoder_deinit(struct nsp_source_encoder *encoder)
{
    NSP_RELEASE(&encoder->strings);
    NSP_RELEASE(&encoder->frames);
    NSP_RELEASE(&encoder->spans);
    NSP_RELEASE(&encoder->owners);
    NSP_RELEASE(&encoder->files);
    NSP_RELEASE(&encoder->lines);
    NSP_RELEASE(&encoder->columns);
    nsp_map_deinit(&encoder->string_numbers);
    *encoder = (struct nsp_source_encoder){0};
}

struct reading {
    struct nsp_sources *sources;
    struct nsp_reader blocks[NSP_MAX_BLOCKS];
    struct NSP_VECTOR(const char *) strings; /* Borrowed from the sources. */
    size_t first_frame;
};

static bool read_strings(struct reading *reading)
{
    struct nsp_map *known = &reading->sources->strings;
    struct nsp_reader *block = &reading->blocks[STRINGS];
    NSP_PUSH(&reading->strings, NULL);
    while (nsp_reader_left(block) && reading->strings.count < MOST_ENTRIES)
        NSP_PUSH(&reading->strings, nsp_intern(known, nsp_read_string(block)));
    return !block->failed;
}

static const char *take_string(const struct reading *reading, struct nsp_reader *block)
{
    uint64_t number = nsp_read_uleb(block);
    block->failed |= number >= reading->strings.count;
    return block->failed ? NULL : reading->strings.items[number];
}

static bool read_frames(struct reading *reading)
{
    struct nsp_sources *sources = reading->sources;
    struct nsp_reader *block = &reading->blocks[FRAMES];
    for (struct nsp_source_frame frame = {0}; nsp_reader_left(block);) {
        frame.symbol = take_string(reading, block);
        frame.start += nsp_from_zigzag(nsp_read_uleb(block));
        uint64_t distance = nsp_read_uleb(block);
        frame.parent = distance ? (uint32_t)(sources->frames.count - distance) : NSP_NO_SOURCE;
        frame.call.file = take_string(reading, block);
        frame.call.line = (uint32_t)nsp_read_uleb(block);
        frame.call.column = (uint32_t)nsp_read_uleb(block);
        if (block->failed || !frame.symbol || sources->frames.count == MOST_ENTRIES ||
            distance > sources->frames.count - reading->first_frame)
            return false;
        NSP_PUSH(&sources->frames, frame);
    }
    return true;
}

static bool read_rows(struct reading *reading, const struct nsp_catalog *catalog)
{
    struct nsp_sources *sources = reading->sources;
    struct nsp_reader *blocks = reading->blocks;
    uint64_t module = nsp_read_uleb(&blocks[SPANS]);
    for (struct nsp_source_row row = {.module = (uint32_t)module};
         nsp_reader_left(&blocks[SPANS]);) {
        row.start = row.end + nsp_read_uleb(&blocks[SPANS]);
        row.end = row.start + nsp_read_uleb(&blocks[SPANS]);
        row.function += (uint32_t)nsp_from_zigzag(nsp_read_uleb(&blocks[OWNERS]));
        uint64_t frame = nsp_read_uleb(&blocks[OWNERS]);
        row.frame = frame ? (uint32_t)(reading->first_frame + frame - 1) : NSP_NO_SOURCE;
        row.at.file = take_string(reading, &blocks[FILES]);
        row.at.line += (uint32_t)nsp_from_zigzag(nsp_read_uleb(&blocks[LINES]));
        row.at.column = (uint32_t)nsp_read_uleb(&blocks[COLUMNS]);
        bool valid = module < catalog->modules.count && row.start < row.end &&
                     (row.function < catalog->functions.count || row.function == NSP_NO_SOURCE) &&
                     frame <= sources->frames.count - reading->first_frame &&
                     sources->rows.count < MOST_ENTRIES;
        for (size_t i = SPANS; i < BLOCKS; i++)
            valid &= !blocks[i].failed;
        if (!valid)
            return false;
        NSP_PUSH(&sources->rows, row);
    }
    return true;
}

struct nsp_error *nsp_sources_read(struct nsp_sources *sources, const struct nsp_chunk *chunk,
                                   const struct nsp_catalog *catalog)
{
    struct reading reading = {.sources = sources, .first_frame = sources->frames.count};
    memcpy(reading.blocks, chunk->blocks, sizeof reading.blocks);
    bool valid = read_strings(&reading) && read_frames(&reading) && read_rows(&reading, catalog);
    NSP_RELEASE(&reading.strings);
    return valid ? NULL : nsp_error_create("its source lines are invalid");
}

static int by_position(const void *left, const void *right)
{
    const struct nsp_source_row *a = left, *b = right;
    return a->module != b->module ? NSP_COMPARE(a->module, b->module)
                                  : NSP_COMPARE(a->start, b->start);
}

void nsp_sources_seal(struct nsp_sources *sources)
{
    bool sorted = true;
    for (size_t i = 1; sorted && i < sources->rows.count; i++)
        sorted = by_position(&sources->rows.items[i - 1], &sources->rows.items[i]) <= 0;
    if (!sorted)
        NSP_SORT(&sources->rows, by_position);
}

static int holds(const void *key, const void *item)
{
    const struct nsp_source_row *wanted = key, *row = item;
    if (wanted->module == row->module && wanted->start >= row->start && wanted->start < row->end)
        return 0;
    return by_position(key, item);
}

const struct nsp_source_row *nsp_sources_find(const struct nsp_sources *sources, uint32_t module,
                                              uint64_t address)
{
    return NSP_SEARCH(&sources->rows, holds, {.start = address, .module = module});
}

void nsp_sources_deinit(struct nsp_sources *sources)
{
    NSP_RELEASE(&sources->rows);
    NSP_RELEASE(&sources->frames);
    nsp_map_free_values(&sources->strings);
}
