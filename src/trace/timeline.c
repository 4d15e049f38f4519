#include "trace/timeline.h"

enum {
    BLOCK_HEAD,
    BLOCK_FRAMES,
    BLOCK_TOKENS,
    BLOCK_FUNCTIONS,
    BLOCK_VALUES,
    BLOCKS
};

#define HEAD_LAST 1

/* An event is one token, `base + value`. A value of `escape` or more is written as `escape`, and
 * the excess goes to the values column. */
static const struct code {
    uint8_t base, escape;
    uint8_t function_mask; /* All ones if the event names a function. */
    int8_t nesting;
} codes[NSP_EVENT_KINDS] = {
    [NSP_EVENT_LEAVE] = {0, 111, 0, -1},        [NSP_EVENT_ENTER] = {112, 111, 0xff, 1},
    [NSP_EVENT_COUNT] = {224, 1, 0xff, 0},      [NSP_EVENT_TICK] = {226, 1, 0, 0},
    [NSP_EVENT_TOUCH] = {228, 1, 0, 0},         [NSP_EVENT_CLOSE] = {230, 1, 0, -1},
    [NSP_EVENT_CLOSE_UNSEEN] = {232, 1, 0, -1}, [NSP_EVENT_PAUSE] = {234, 1, 0, 0},
    [NSP_EVENT_SUSPEND] = {236, 1, 0, -1},      [NSP_EVENT_RESUME] = {238, 1, 0xff, 1},
    [NSP_EVENT_ELAPSE] = {240, 1, 0, 0},        [NSP_EVENT_BLOCKED] = {242, 0, 0, 0},
    [NSP_EVENT_PREEMPTED] = {243, 0, 0, 0},     [NSP_EVENT_MIGRATE] = {244, 0, 0, 0},
    [NSP_EVENT_ARGUMENT] = {245, 0, 0, 0},      [NSP_EVENT_RESULT] = {246, 0, 0, 0},
    [NSP_EVENT_OVERHEAD] = {247, 0, 0, 0},      [NSP_EVENT_ERROR] = {248, 0, 0, 0},
};

/* Hooks with a meaning that later versions define, and that this one reads as TICK and TOUCH. */
#define TOKEN_TIMED_EXTENSION 254
#define TOKEN_UNTIMED_EXTENSION 255

unsigned nsp_timeline_width(uint32_t function_count)
{
    return 1U + (function_count > 1U << 8) + (function_count > 1U << 16) +
           (function_count > 1U << 24);
}

void nsp_timeline_add_frame(struct nsp_timeline_encoder *encoder, struct nsp_timeline_frame frame)
{
    nsp_put_uleb(&encoder->frames, frame.function);
    nsp_put_cost(&encoder->frames, frame.cost);
    nsp_put_uleb(&encoder->frames, frame.paused);
}

void nsp_timeline_add_events(struct nsp_timeline_encoder *encoder, const struct nsp_event *events,
                             size_t count)
{
    size_t width = encoder->width;
    NSP_RESERVE(&encoder->tokens, count);
    NSP_RESERVE(&encoder->functions, count * width + sizeof events->function);
    uint8_t *tokens = encoder->tokens.items + encoder->tokens.count;
    uint8_t *functions = encoder->functions.items + encoder->functions.count;
    for (size_t i = 0; i < count; i++) {
        /* No branch on the kind: every event stores a function, and only some keep it. */
        const struct code *code = &codes[events[i].kind];
        uint64_t value = events[i].value;
        memcpy(functions, &events[i].function, sizeof events->function);
        functions += width & code->function_mask;
        if (NSP_UNLIKELY(value >= code->escape)) {
            nsp_put_uleb(&encoder->values, value - code->escape);
            value = code->escape;
        }
        tokens[i] = (uint8_t)(code->base + value);
    }
    encoder->tokens.count += count;
    encoder->functions.count = (size_t)(functions - encoder->functions.items);
}

size_t nsp_timeline_size(const struct nsp_timeline_encoder *encoder)
{
    return encoder->frames.count + encoder->tokens.count + encoder->functions.count +
           encoder->values.count;
}

void nsp_timeline_write(struct nsp_timeline_encoder *encoder, const struct nsp_timeline_head *head,
                        struct nsp_writer *writer)
{
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    uint64_t numbers[] = {head->track, head->pid,   head->tid,     head->last ? HEAD_LAST : 0,
                          head->step,  head->depth, encoder->width};
    NSP_RESERVE(&bytes, sizeof numbers);
    for (size_t i = 0; i < NSP_LENGTH(numbers); i++)
        nsp_put_uleb(&bytes, numbers[i]);
    nsp_put_string(&bytes, head->name);

    struct nsp_block blocks[BLOCKS] = {
        [BLOCK_HEAD] = {&bytes, NSP_PACK_REPEATS},
        [BLOCK_FRAMES] = {&encoder->frames, NSP_PACK_REPEATS},
        [BLOCK_TOKENS] = {&encoder->tokens, NSP_PACK_NOISE},
        [BLOCK_FUNCTIONS] = {&encoder->functions, NSP_PACK_REPEATS},
        [BLOCK_VALUES] = {&encoder->values, NSP_PACK_NOISE},
    };
    struct nsp_chunk_entry entry = {NSP_CHUNK_TIMELINE, head->track, head->step, 0};
    nsp_writer_put(writer, entry, blocks, BLOCKS, NSP_NO_LIMIT);
    encoder->frames.count = encoder->tokens.count = 0;
    encoder->functions.count = encoder->values.count = 0;
}

void nsp_timeline_encoder_deinit(struct nsp_timeline_encoder *encoder)
{
    NSP_RELEASE(&encoder->frames);
    NSP_RELEASE(&encoder->tokens);
    NSP_RELEASE(&encoder->functions);
    NSP_RELEASE(&encoder->values);
}

/* Returns the width of a function number, or 0 if the head is invalid. */
static size_t decode_head(struct nsp_reader block, struct nsp_timeline_head *head)
{
    head->track = nsp_read_uleb(&block);
    head->pid = (uint32_t)nsp_read_uleb(&block);
    head->tid = (uint32_t)nsp_read_uleb(&block);
    head->last = nsp_read_uleb(&block) & HEAD_LAST;
    head->step = nsp_read_uleb(&block);
    head->depth = nsp_read_uleb(&block);
    uint64_t width = nsp_read_uleb(&block);
    head->name = nsp_read_string(&block);
    return block.failed || width > sizeof(uint32_t) ? 0 : width;
}

static bool decode_frames(struct nsp_reader block, size_t function_count,
                          struct nsp_timeline *timeline)
{
    timeline->frames.count = 0;
    while (nsp_reader_left(&block)) {
        uint64_t function = nsp_read_uleb(&block);
        struct nsp_cost cost = nsp_read_cost(&block);
        uint64_t paused = nsp_read_uleb(&block);
        if (block.failed || function >= function_count ||
            timeline->frames.count >= NSP_MIN(timeline->head.depth, NSP_MAX_CHUNK_EVENTS))
            return false;
        NSP_PUSH(&timeline->frames, (struct nsp_timeline_frame){(uint32_t)function, cost, paused});
    }
    return true;
}

static struct nsp_event decode_extension(uint8_t token, struct nsp_reader *values)
{
    struct nsp_event event = {.kind = NSP_EVENT_TOUCH};
    if (token == TOKEN_TIMED_EXTENSION)
        event = (struct nsp_event){.kind = NSP_EVENT_TICK, .value = nsp_read_uleb(values)};
    else if (token != TOKEN_UNTIMED_EXTENSION)
        values->failed = true;
    nsp_read_bytes(values, nsp_read_uleb(values));
    return event;
}

static bool decode_events(const struct nsp_chunk *chunk, size_t width, size_t function_count,
                          struct nsp_timeline *timeline)
{
    struct nsp_reader tokens = chunk->blocks[BLOCK_TOKENS];
    struct nsp_reader functions = chunk->blocks[BLOCK_FUNCTIONS];
    struct nsp_reader values = chunk->blocks[BLOCK_VALUES];
    if (tokens.size > NSP_MAX_CHUNK_EVENTS)
        return false;
    uint8_t kinds[UINT8_MAX + 1];
    memset(kinds, NSP_EVENT_KINDS, sizeof kinds);
    for (int kind = 0; kind < NSP_EVENT_KINDS; kind++)
        memset(kinds + codes[kind].base, kind, codes[kind].escape + 1U);

    timeline->events.count = 0;
    NSP_RESERVE(&timeline->events, tokens.size);
    int64_t known_frames = (int64_t)timeline->frames.count;
    for (size_t i = 0; i < tokens.size; i++) {
        uint8_t token = tokens.data[i];
        struct nsp_event event = {.kind = kinds[token]};
        if (NSP_UNLIKELY(event.kind == NSP_EVENT_KINDS)) {
            timeline->events.items[i] = decode_extension(token, &values);
            continue;
        }
        const struct code *code = &codes[event.kind];
        event.value = (uint64_t)(token - code->base);
        if (NSP_UNLIKELY(event.value == code->escape))
            event.value += nsp_read_uleb(&values);
        if (code->function_mask) {
            const uint8_t *bytes = nsp_read_bytes(&functions, width);
            for (size_t at = 0; bytes && at < width; at++)
                event.function |= (uint32_t)bytes[at] << 8 * at;
            if (event.function >= function_count)
                return false;
        }
        known_frames += code->nesting;
        if (known_frames < 0)
            return false;
        timeline->events.items[i] = event;
    }
    timeline->events.count = tokens.size;
    return !functions.failed && !values.failed;
}

struct nsp_error *nsp_timeline_decode(const struct nsp_chunk *chunk, size_t function_count,
                                      struct nsp_timeline *timeline)
{
    size_t width = decode_head(chunk->blocks[BLOCK_HEAD], &timeline->head);
    if (!width || !decode_frames(chunk->blocks[BLOCK_FRAMES], function_count, timeline))
        return nsp_error_create("its thread or open calls are invalid");
    if (!decode_events(chunk, width, function_count, timeline))
        return nsp_error_create("its events are invalid");
    return NULL;
}

void nsp_timeline_deinit(struct nsp_timeline *timeline)
{
    NSP_RELEASE(&timeline->frames);
    NSP_RELEASE(&timeline->events);
}
