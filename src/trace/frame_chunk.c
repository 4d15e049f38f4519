#include "trace/frame_chunk.h"

#include <xxhash.h>

#include "trace/event.h"

enum block {
    STRINGS,
    MODULES,
    FUNCTIONS,
    CODES,
    DESCRIPTIONS,
    ADDRESSES,
    LEVELS,
    BYTES
};

#define KIND_MASK 7U
#define IS_INLINED 8U
#define MOST_MEMORY (1U << 31)

static void put_numbers(struct nsp_bytes *block, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        nsp_put_uleb(block, numbers[i]);
}

/* Counts from 1; 0 stands for NULL. */
static uint64_t put_string(struct nsp_frame_encoder *encoder, const char *text)
{
    if (!text || !*text)
        return 0;
    uint64_t key = nsp_map_key_of(text), number = nsp_map_get(&encoder->strings, key);
    if (!number) {
        nsp_map_put(&encoder->strings, key, number = encoder->strings.count + 1);
        nsp_put_string(&encoder->blocks[STRINGS], text);
    }
    return number;
}

/* The number of the entry with those fields, from 0. It is added if it is new. */
static uint32_t intern(struct nsp_map *known, struct nsp_bytes *block, const uint64_t *fields,
                       size_t count)
{
    uint64_t key = XXH3_64bits(fields, count * sizeof *fields), number = nsp_map_get(known, key);
    if (!number) {
        nsp_map_put(known, key, number = known->count + 1);
        put_numbers(block, fields, count);
    }
    return (uint32_t)number - 1;
}

uint32_t nsp_frame_put_module(struct nsp_frame_encoder *encoder, const char *path,
                              const char *build_id)
{
    uint64_t fields[] = {put_string(encoder, path), put_string(encoder, build_id)};
    return intern(&encoder->modules, &encoder->blocks[MODULES], fields, NSP_LENGTH(fields));
}

static uint64_t step_to(uint64_t *last, uint64_t value)
{
    uint64_t change = nsp_to_zigzag(value - *last);
    *last = value;
    return change;
}

static uint64_t step_to_32(uint32_t *last, uint32_t value)
{
    uint64_t change = nsp_to_zigzag((uint64_t)(int32_t)(value - *last));
    *last = value;
    return change;
}

uint32_t nsp_frame_put_code(struct nsp_frame_encoder *encoder, uint64_t start, uint64_t size)
{
    nsp_put_uleb(&encoder->blocks[CODES], step_to(&encoder->last.code_start, start));
    nsp_put_uleb(&encoder->blocks[CODES], size);
    return ++encoder->code_count;
}

void nsp_frame_put_bytes(struct nsp_frame_encoder *encoder, uint32_t code, const uint8_t *bytes,
                         size_t size)
{
    nsp_put_uleb(&encoder->blocks[BYTES], code);
    nsp_put_bytes(&encoder->blocks[BYTES], bytes, size);
}

static void put_level(struct nsp_frame_encoder *encoder, const struct nsp_frame_level *level,
                      uint32_t module, uint64_t entry)
{
    uint64_t fields[] = {module, put_string(encoder, level->symbol), entry,
                         put_string(encoder, level->defined_in), level->defined_at};
    uint32_t function =
        intern(&encoder->functions, &encoder->blocks[FUNCTIONS], fields, NSP_LENGTH(fields));
    uint64_t numbers[] = {step_to_32(&encoder->last.function, function),
                          put_string(encoder, level->file),
                          step_to_32(&encoder->last.line, level->line)};
    put_numbers(&encoder->blocks[LEVELS], numbers, NSP_LENGTH(numbers));
}

void nsp_frame_put_description(struct nsp_frame_encoder *encoder, uint32_t frame,
                               const struct nsp_frame_description *description)
{
    struct nsp_frame_context *last = &encoder->last;
    size_t count = description->level_count;
    uint64_t numbers[] = {step_to_32(&last->frame, frame),
                          description->kind | (description->inlined ? IS_INLINED : 0),
                          description->module, step_to_32(&last->code, description->code), count};
    put_numbers(&encoder->blocks[DESCRIPTIONS], numbers, NSP_LENGTH(numbers));
    nsp_put_uleb(&encoder->blocks[ADDRESSES], step_to(&last->address, description->address));
    for (size_t i = 0; i < count; i++)
        put_level(encoder, &description->levels[i], description->module,
                  i + 1 == count ? description->entry : 0);
}

void nsp_frame_encoder_finish(const struct nsp_frame_encoder *encoder,
                              struct nsp_block blocks[NSP_FRAME_BLOCKS])
{
    for (size_t i = 0; i < NSP_FRAME_BLOCKS; i++)
        blocks[i] = (struct nsp_block){&encoder->blocks[i], NSP_PACK_TIGHT};
}

size_t nsp_frame_encoder_size(const struct nsp_frame_encoder *encoder)
{
    size_t size = 0;
    for (size_t i = 0; i < NSP_FRAME_BLOCKS; i++)
        size += encoder->blocks[i].count;
    return size;
}

void nsp_frame_encoder_clear(struct nsp_frame_encoder *encoder)
{
    for (size_t i = 0; i < NSP_FRAME_BLOCKS; i++)
        NSP_RELEASE(&encoder->blocks[i]);
    encoder->last = (struct nsp_frame_context){0};
}

void nsp_frame_encoder_deinit(struct nsp_frame_encoder *encoder)
{
    nsp_frame_encoder_clear(encoder);
    nsp_map_deinit(&encoder->strings);
    nsp_map_deinit(&encoder->modules);
    nsp_map_deinit(&encoder->functions);
}

/* Fails the reader unless it is below `end`. */
static uint32_t take_index(struct nsp_reader *block, size_t end)
{
    uint64_t number = nsp_read_uleb(block);
    block->failed |= number >= end;
    return block->failed ? 0 : (uint32_t)number;
}

static uint32_t take_step(struct nsp_reader *block, uint32_t *last)
{
    return *last += (uint32_t)nsp_from_zigzag(nsp_read_uleb(block));
}

static const char *take_string(const struct nsp_sampled_frames *frames, struct nsp_reader *block,
                               const char *if_none)
{
    uint32_t number = take_index(block, frames->strings.count + 1);
    return number ? frames->strings.items[number - 1] : if_none;
}

static bool read_strings(struct nsp_sampled_frames *frames, struct nsp_reader block)
{
    while (nsp_reader_left(&block)) {
        const char *text = nsp_read_string(&block);
        frames->memory += strlen(text);
        if (!*text || frames->strings.count == NSP_MOST_SAMPLE_ITEMS ||
            frames->memory > MOST_MEMORY)
            return false;
        NSP_PUSH(&frames->strings, nsp_strdup(text));
    }
    return true;
}

static bool read_modules(struct nsp_sampled_frames *frames, struct nsp_reader block)
{
    while (nsp_reader_left(&block)) {
        struct nsp_sampled_module module = {.path = take_string(frames, &block, "")};
        module.build_id = take_string(frames, &block, "");
        if (block.failed || frames->modules.count == NSP_MOST_SAMPLE_ITEMS)
            return false;
        NSP_PUSH(&frames->modules, module);
    }
    return true;
}

static bool read_functions(struct nsp_sampled_frames *frames, struct nsp_reader block)
{
    while (nsp_reader_left(&block)) {
        struct nsp_sampled_function function = {.module =
                                                    take_index(&block, frames->modules.count)};
        function.symbol = take_string(frames, &block, "");
        function.entry = nsp_read_uleb(&block);
        function.file = take_string(frames, &block, NULL);
        function.line = (uint32_t)nsp_read_uleb(&block);
        if (block.failed || frames->functions.count == NSP_MOST_SAMPLE_ITEMS)
            return false;
        NSP_PUSH(&frames->functions, function);
    }
    return true;
}

static bool read_codes(struct nsp_sampled_frames *frames, struct nsp_reader block)
{
    for (struct nsp_sampled_code code = {0}; nsp_reader_left(&block);) {
        code.start += nsp_from_zigzag(nsp_read_uleb(&block));
        code.size = nsp_read_uleb(&block);
        if (block.failed || code.start + code.size < code.start ||
            frames->codes.count == NSP_MOST_SAMPLE_ITEMS)
            return false;
        NSP_PUSH(&frames->codes, code);
    }
    return true;
}

static bool read_levels(struct nsp_sampled_frames *frames, struct nsp_reader *block,
                        struct nsp_frame_context *last, uint32_t count)
{
    for (; count; count--) {
        struct nsp_sampled_level level = {.function = take_step(block, &last->function)};
        level.file = take_string(frames, block, NULL);
        level.line = take_step(block, &last->line);
        if (block->failed || level.function >= frames->functions.count)
            return false;
        NSP_PUSH(&frames->levels, level);
    }
    return true;
}

void nsp_sampled_frames_cover(struct nsp_sampled_frames *frames, uint32_t frame)
{
    while (frames->frames.count <= frame)
        NSP_PUSH(&frames->frames, {0});
}

static bool read_descriptions(struct nsp_sampled_frames *frames, const struct nsp_chunk *chunk)
{
    struct nsp_reader block = chunk->blocks[DESCRIPTIONS], addresses = chunk->blocks[ADDRESSES],
                      levels = chunk->blocks[LEVELS];
    for (struct nsp_frame_context last = {0}; nsp_reader_left(&block);) {
        uint32_t number = take_step(&block, &last.frame);
        uint64_t flags = nsp_read_uleb(&block);
        struct nsp_sampled_frame frame = {
            .address = last.address += nsp_from_zigzag(nsp_read_uleb(&addresses)),
            .first_level = (uint32_t)frames->levels.count,
            .kind = (flags & KIND_MASK) < NSP_FRAME_KINDS ? flags & KIND_MASK : NSP_FRAME_NATIVE,
            .inlined = flags & IS_INLINED,
            .described = true};
        frame.module = take_index(&block, frames->modules.count);
        frame.code = take_step(&block, &last.code);
        frame.level_count = take_index(&block, NSP_MOST_SAMPLE_ITEMS - frames->levels.count);
        if (block.failed || addresses.failed || number == NSP_MISSING_CALLERS ||
            number >= NSP_MOST_FRAMES || frame.code > frames->codes.count ||
            !read_levels(frames, &levels, &last, frame.level_count))
            return false;
        nsp_sampled_frames_cover(frames, number);
        frames->frames.items[number] = frame;
    }
    return true;
}

static bool read_bytes(struct nsp_sampled_frames *frames, struct nsp_reader block)
{
    while (nsp_reader_left(&block)) {
        uint32_t number = take_index(&block, frames->codes.count + 1);
        if (!number)
            return false;
        struct nsp_sampled_code *code = &frames->codes.items[number - 1];
        const uint8_t *bytes = nsp_read_bytes(&block, code->size);
        if (!bytes || (frames->memory += code->size) > MOST_MEMORY)
            return false;
        free(code->bytes);
        code->bytes = nsp_duplicate(bytes, code->size);
    }
    return true;
}

struct nsp_error *nsp_sampled_frames_read(struct nsp_sampled_frames *frames,
                                          const struct nsp_chunk *chunk)
{
    const struct nsp_reader *blocks = chunk->blocks;
    if (read_strings(frames, blocks[STRINGS]) && read_modules(frames, blocks[MODULES]) &&
        read_functions(frames, blocks[FUNCTIONS]) && read_codes(frames, blocks[CODES]) &&
        read_descriptions(frames, chunk) && read_bytes(frames, blocks[BYTES]))
        return NULL;
    return nsp_error_create("its frames are invalid");
}

void nsp_sampled_frames_deinit(struct nsp_sampled_frames *frames)
{
    nsp_strings_release(&frames->strings);
    NSP_EACH (code, &frames->codes)
        free(code->bytes);
    NSP_RELEASE(&frames->modules);
    NSP_RELEASE(&frames->functions);
    NSP_RELEASE(&frames->levels);
    NSP_RELEASE(&frames->frames);
    NSP_RELEASE(&frames->codes);
    frames->memory = 0;
}
