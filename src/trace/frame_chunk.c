#include "trace/frame_chunk.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "trace/event.h"
#include "trace/sample_chunk.h"

enum block {
    STRINGS,
    MODULES,
    FUNCTIONS,
    CODES,
    DESCRIPTIONS,
    NUMBERS,
    ADDRESSES,
    BYTES
};

/* Of a function, whose other bits are the module. */
enum {
    HAS_ENTRY = 1,
    IS_NAMELESS = 2, /* Its symbol is made from its entry. */
    FUNCTION_BITS = 2
};

#define NAMELESS_FORMAT "sub_%" PRIx64
#define CODE_ALIGNMENT 16 /* The usual one. */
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

/* The number of the entry with those fields, from 0. If it is new, the caller writes it. */
static uint32_t intern(struct nsp_map *known, const uint64_t *fields, size_t count, bool *is_new)
{
    uint64_t key = XXH3_64bits(fields, count * sizeof *fields), number = nsp_map_get(known, key);
    *is_new = !number;
    if (!number)
        nsp_map_put(known, key, number = known->count + 1);
    return (uint32_t)number - 1;
}

uint32_t nsp_frame_put_module(struct nsp_frame_encoder *encoder, const char *path,
                              const char *build_id)
{
    uint64_t fields[] = {put_string(encoder, path), put_string(encoder, build_id)};
    bool is_new = false;
    uint32_t module = intern(&encoder->modules, fields, NSP_LENGTH(fields), &is_new);
    if (is_new)
        put_numbers(&encoder->blocks[MODULES], fields, NSP_LENGTH(fields));
    return module;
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

uint32_t nsp_frame_put_code(struct nsp_frame_encoder *encoder, uint64_t start)
{
    uint64_t rest = start % CODE_ALIGNMENT;
    nsp_put_uleb(&encoder->blocks[CODES],
                 step_to(&encoder->last.code_start, start / CODE_ALIGNMENT) << 1 | (rest != 0));
    if (rest)
        nsp_put_uleb(&encoder->blocks[CODES], rest);
    NSP_PUSH(&encoder->code_starts, start);
    return (uint32_t)encoder->code_starts.count;
}

static uint64_t code_start(const struct nsp_frame_encoder *encoder, uint32_t code)
{
    return code ? encoder->code_starts.items[code - 1] : 0;
}

void nsp_frame_put_bytes(struct nsp_frame_encoder *encoder, uint32_t code, const uint8_t *bytes,
                         size_t size)
{
    nsp_put_uleb(&encoder->blocks[BYTES], code);
    nsp_put_uleb(&encoder->blocks[BYTES], size);
    nsp_put_bytes(&encoder->blocks[BYTES], bytes, size);
}

static bool is_nameless(const char *symbol, uint64_t entry)
{
    if (!symbol || !entry || symbol[0] != NAMELESS_FORMAT[0])
        return false;
    char made[32];
    snprintf(made, sizeof made, NAMELESS_FORMAT, entry);
    return !strcmp(symbol, made);
}

static uint32_t put_function(struct nsp_frame_encoder *encoder,
                             const struct nsp_frame_description *description,
                             const struct nsp_frame_level *level, uint64_t entry)
{
    bool nameless = is_nameless(level->symbol, entry), is_new = false;
    uint64_t head = (uint64_t)description->module << FUNCTION_BITS | (entry ? HAS_ENTRY : 0) |
                    (nameless ? IS_NAMELESS : 0);
    uint64_t symbol = nameless ? 0 : put_string(encoder, level->symbol);
    uint64_t file = put_string(encoder, level->defined_in);
    uint64_t fields[] = {head, symbol, entry, file, level->defined_at};
    uint32_t function = intern(&encoder->functions, fields, NSP_LENGTH(fields), &is_new);
    if (!is_new)
        return function;
    struct nsp_bytes *block = &encoder->blocks[FUNCTIONS];
    nsp_put_uleb(block, head);
    if (!nameless)
        nsp_put_uleb(block, step_to_32(&encoder->last.symbol, (uint32_t)symbol));
    if (entry) {
        nsp_put_uleb(block, step_to_32(&encoder->last.entry_code, description->code));
        nsp_put_uleb(block, nsp_to_zigzag(entry - code_start(encoder, description->code)));
    }
    nsp_put_uleb(block, file);
    nsp_put_uleb(block, level->defined_at);
    return function;
}

void nsp_frame_put_description(struct nsp_frame_encoder *encoder, uint32_t frame,
                               const struct nsp_frame_description *description)
{
    struct nsp_frame_context *last = &encoder->last;
    nsp_put_uleb(&encoder->blocks[NUMBERS], step_to_32(&last->frame, frame));
    if (description->code != last->code)
        last->address = code_start(encoder, description->code);
    nsp_put_uleb(&encoder->blocks[ADDRESSES], step_to(&last->address, description->address));
    size_t count = description->level_count;
    uint64_t head[] = {description->kind | (description->inlined ? IS_INLINED : 0),
                       description->module, step_to_32(&last->code, description->code), count};
    put_numbers(&encoder->blocks[DESCRIPTIONS], head, NSP_LENGTH(head));
    for (size_t i = 0; i < count; i++) {
        const struct nsp_frame_level *level = &description->levels[i];
        uint32_t function =
            put_function(encoder, description, level, i + 1 == count ? description->entry : 0);
        uint64_t numbers[] = {step_to_32(&last->function, function),
                              put_string(encoder, level->file),
                              step_to_32(&last->line, level->line)};
        put_numbers(&encoder->blocks[DESCRIPTIONS], numbers, NSP_LENGTH(numbers));
    }
}

void nsp_frame_encoder_finish(struct nsp_frame_encoder *encoder,
                              struct nsp_block blocks[NSP_FRAME_BLOCKS])
{
    for (size_t i = 0; i < NSP_FRAME_BLOCKS; i++)
        blocks[i] = (struct nsp_block){&encoder->blocks[i], NSP_PACK_TIGHT};
    nsp_continued_pack(&encoder->string_packer, &encoder->blocks[STRINGS],
                       &encoder->packed_strings);
    blocks[STRINGS] = (struct nsp_block){&encoder->packed_strings, NSP_PACK_NOISE};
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
    NSP_RELEASE(&encoder->packed_strings);
    encoder->last = (struct nsp_frame_context){0};
}

void nsp_frame_encoder_deinit(struct nsp_frame_encoder *encoder)
{
    nsp_frame_encoder_clear(encoder);
    nsp_map_deinit(&encoder->strings);
    nsp_map_deinit(&encoder->modules);
    nsp_map_deinit(&encoder->functions);
    NSP_RELEASE(&encoder->code_starts);
    nsp_continued_packer_deinit(&encoder->string_packer);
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

static uint32_t take_step_up_to(struct nsp_reader *block, uint32_t *last, size_t most)
{
    block->failed |= take_step(block, last) > most;
    return block->failed ? 0 : *last;
}

static const char *string_at(const struct nsp_sampled_frames *frames, uint32_t number,
                             const char *if_none)
{
    return number ? frames->strings.items[number - 1] : if_none;
}

static const char *take_string(const struct nsp_sampled_frames *frames, struct nsp_reader *block,
                               const char *if_none)
{
    return string_at(frames, take_index(block, frames->strings.count + 1), if_none);
}

static uint64_t start_of(const struct nsp_sampled_frames *frames, uint32_t code)
{
    return code ? frames->codes.items[code - 1].start : 0;
}

static bool read_strings(struct nsp_sampled_frames *frames, struct nsp_reader packed)
{
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    if (!nsp_continued_unpack(&frames->string_unpacker, packed, &bytes))
        return false;
    for (struct nsp_reader block = nsp_reader_over(bytes.items, bytes.count);
         nsp_reader_left(&block);) {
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
    for (struct nsp_frame_context last = {0}; nsp_reader_left(&block);) {
        uint32_t head = take_index(&block, frames->modules.count << FUNCTION_BITS);
        struct nsp_sampled_function function = {.module = head >> FUNCTION_BITS};
        if (!(head & IS_NAMELESS))
            function.symbol =
                string_at(frames, take_step_up_to(&block, &last.symbol, frames->strings.count), "");
        if (head & HAS_ENTRY) {
            uint32_t code = take_step_up_to(&block, &last.entry_code, frames->codes.count);
            function.entry = start_of(frames, code) + nsp_from_zigzag(nsp_read_uleb(&block));
        }
        function.file = take_string(frames, &block, NULL);
        function.line = (uint32_t)nsp_read_uleb(&block);
        if (block.failed || frames->functions.count == NSP_MOST_SAMPLE_ITEMS ||
            frames->made_names.count == NSP_MOST_FRAMES)
            return false;
        if (head & IS_NAMELESS) {
            NSP_PUSH(&frames->made_names, nsp_format(NAMELESS_FORMAT, function.entry));
            function.symbol = NSP_LAST(&frames->made_names);
        }
        NSP_PUSH(&frames->functions, function);
    }
    return true;
}

static bool read_codes(struct nsp_sampled_frames *frames, struct nsp_reader block)
{
    for (uint64_t aligned = 0; nsp_reader_left(&block);) {
        uint64_t head = nsp_read_uleb(&block);
        aligned += nsp_from_zigzag(head >> 1) * CODE_ALIGNMENT;
        uint64_t start = aligned + (head & 1 ? take_index(&block, CODE_ALIGNMENT) : 0);
        if (block.failed || frames->codes.count == NSP_MOST_SAMPLE_ITEMS)
            return false;
        NSP_PUSH(&frames->codes, {.start = start});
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
    struct nsp_reader block = chunk->blocks[DESCRIPTIONS], numbers = chunk->blocks[NUMBERS],
                      addresses = chunk->blocks[ADDRESSES];
    for (struct nsp_frame_context last = {0}; nsp_reader_left(&block);) {
        uint32_t number = take_step_up_to(&numbers, &last.frame, nsp_most_frames_by(chunk) - 1);
        uint64_t flags = nsp_read_uleb(&block);
        struct nsp_sampled_frame frame = {
            .first_level = (uint32_t)frames->levels.count,
            .kind = (flags & KIND_MASK) < NSP_FRAME_KINDS ? flags & KIND_MASK : NSP_FRAME_NATIVE,
            .inlined = flags & IS_INLINED,
            .described = true};
        frame.module = take_index(&block, frames->modules.count);
        uint32_t last_code = last.code;
        frame.code = take_step_up_to(&block, &last.code, frames->codes.count);
        if (frame.code != last_code)
            last.address = start_of(frames, frame.code);
        frame.address = last.address += nsp_from_zigzag(nsp_read_uleb(&addresses));
        frame.level_count = take_index(&block, NSP_MOST_SAMPLE_ITEMS - frames->levels.count);
        if (block.failed || addresses.failed || number == NSP_MISSING_CALLERS ||
            !read_levels(frames, &block, &last, frame.level_count))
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
        uint64_t size = nsp_read_uleb(&block);
        const uint8_t *bytes = nsp_read_bytes(&block, size);
        if (!bytes || code->start + size < code->start || (frames->memory += size) > MOST_MEMORY)
            return false;
        free(code->bytes);
        code->bytes = nsp_duplicate(bytes, code->size = size);
    }
    return true;
}

struct nsp_error *nsp_sampled_frames_read(struct nsp_sampled_frames *frames,
                                          const struct nsp_chunk *chunk)
{
    const struct nsp_reader *blocks = chunk->blocks;
    if (read_strings(frames, blocks[STRINGS]) && read_modules(frames, blocks[MODULES]) &&
        read_codes(frames, blocks[CODES]) && read_functions(frames, blocks[FUNCTIONS]) &&
        read_descriptions(frames, chunk) && read_bytes(frames, blocks[BYTES]))
        return NULL;
    return nsp_error_create("its frames are invalid");
}

void nsp_sampled_frames_deinit(struct nsp_sampled_frames *frames)
{
    nsp_strings_release(&frames->strings);
    nsp_strings_release(&frames->made_names);
    nsp_continued_unpacker_deinit(&frames->string_unpacker);
    NSP_EACH (code, &frames->codes)
        free(code->bytes);
    NSP_RELEASE(&frames->modules);
    NSP_RELEASE(&frames->functions);
    NSP_RELEASE(&frames->levels);
    NSP_RELEASE(&frames->frames);
    NSP_RELEASE(&frames->codes);
    frames->memory = 0;
}
