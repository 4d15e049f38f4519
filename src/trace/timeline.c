#include "trace/timeline.h"

#include <pthread.h>

enum {
    BLOCK_HEAD,
    BLOCK_FRAMES,
    BLOCK_TOKENS,
    BLOCK_FUNCTIONS,
    BLOCK_VALUES,
    BLOCK_EARLIER,
    BLOCK_ARGUMENTS,
    BLOCKS
};

#define HEAD_LAST 1
#define WORD_SLOTS 1024
#define SLOTS_PER_FUNCTION 8
#define LARGE_CHANGE 3
#define MOST_READ ((size_t)1024) /* Events at a time. */

/* An event is one token, `base + value`. A value of `escape` or more is written as `escape`, and
 * the excess goes to the values column. */
static const struct code {
    uint8_t base, escape;
    uint8_t function_mask; /* All ones if the event names a function. */
} codes[NSP_EVENT_KINDS] = {
    [NSP_EVENT_LEAVE] = {0, 103, 0},
    [NSP_EVENT_ARGUMENT] = {104, 0, 0}, /* These two hold their change, up to LARGE_CHANGE. */
    [NSP_EVENT_DATUM] = {108, 0, 0},
    [NSP_EVENT_ENTER] = {112, 110, 0xff},
    [NSP_EVENT_COUNTER] = {223, 0, 0},
    [NSP_EVENT_COUNT] = {224, 1, 0xff},
    [NSP_EVENT_TICK] = {226, 1, 0},
    [NSP_EVENT_TOUCH] = {228, 1, 0},
    [NSP_EVENT_CLOSE] = {230, 1, 0},
    [NSP_EVENT_CLOSE_UNSEEN] = {232, 1, 0},
    [NSP_EVENT_PAUSE] = {234, 1, 0},
    [NSP_EVENT_SUSPEND] = {236, 1, 0},
    [NSP_EVENT_RESUME] = {238, 0, 0xff},
    [NSP_EVENT_ITERATIONS] = {239, 0, 0},
    [NSP_EVENT_ELAPSE] = {240, 1, 0},
    [NSP_EVENT_BLOCKED] = {242, 0, 0},
    [NSP_EVENT_PREEMPTED] = {243, 0, 0},
    [NSP_EVENT_MIGRATE] = {244, 0, 0},
    [NSP_EVENT_RESUMED_OVERHEAD] = {245, 0, 0},
    [NSP_EVENT_RESULT] = {246, 0, 0},
    [NSP_EVENT_OVERHEAD] = {247, 0, 0},
    [NSP_EVENT_ERROR] = {248, 0, 0},
    [NSP_EVENT_PROBE] = {249, 4, 0xff},
    /* These take the second tokens of kinds above that never have a value. */
    [NSP_EVENT_WAS_OFF_CPU] = {225, 0, 0},
    [NSP_EVENT_WAS_PREEMPTED] = {231, 0, 0},
    [NSP_EVENT_WAS_MIGRATED] = {237, 0, 0},
};

/* Events with a meaning that later versions define. This one keeps only their hooks and time. */
#define TOKEN_HOOKLESS_EXTENSION 229 /* The second of TOUCH, which never has a value. */
#define TOKEN_TIMED_EXTENSION 254
#define TOKEN_UNTIMED_EXTENSION 255

unsigned nsp_timeline_width(uint32_t function_count)
{
    return 1U + (function_count > 1U << 8) + (function_count > 1U << 16) +
           (function_count > 1U << 24);
}

static inline bool is_word(uint32_t kind)
{
    return kind == NSP_EVENT_ARGUMENT || kind == NSP_EVENT_DATUM;
}

/* The slot of the word at events[at], where `next` follows the last word's. */
static inline uint32_t slot_of(const struct nsp_word_slots *data, const struct nsp_event *events,
                               size_t at, uint32_t next)
{
    const struct nsp_event *before = at ? &events[at - 1] : &data->before;
    return codes[before->kind].function_mask ? before->function * SLOTS_PER_FUNCTION : next;
}

static inline uint64_t *words_of(struct nsp_word_slots *data)
{
    if (NSP_UNLIKELY(!data->words))
        data->words = nsp_alloc(WORD_SLOTS, sizeof *data->words);
    return data->words;
}

static inline uint64_t *next_word(struct nsp_word_slots *data, const struct nsp_event *events,
                                  size_t at)
{
    uint32_t slot = slot_of(data, events, at, data->next);
    data->next = slot + 1;
    return &words_of(data)[slot % WORD_SLOTS];
}

static void clear_slots(struct nsp_word_slots *data)
{
    free(data->words);
    *data = (struct nsp_word_slots){0};
}

void nsp_timeline_add_frame(struct nsp_timeline_encoder *encoder, struct nsp_timeline_frame frame,
                            const struct nsp_event *arguments)
{
    nsp_put_uleb(&encoder->frames, frame.function);
    nsp_put_cost(&encoder->frames, frame.cost);
    nsp_put_uleb(&encoder->frames, frame.paused);
    nsp_put_uleb(&encoder->earlier, frame.earlier_net);
    nsp_put_uleb(&encoder->earlier, frame.earlier_overhead);
    nsp_put_uleb(&encoder->arguments, frame.word_count);
    for (size_t i = 0; i < frame.word_count; i++)
        nsp_put_uleb(&encoder->arguments, arguments[frame.first_word + i].value);
}

/* Returns what the token holds of the value. Whether a short one escapes is hard to predict, so it
 * takes no branch. */
static inline uint8_t put_value(uint64_t value, uint8_t escape, uint8_t **values)
{
    if (NSP_UNLIKELY(value >= escape + 0x80U)) {
        *values = nsp_write_uleb(*values, value - escape);
        return escape;
    }
    **values = (uint8_t)(value - escape);
    *values += value >= escape;
    return (uint8_t)NSP_MIN(value, escape);
}

/* No branch on the kind: every event stores a function, and only some keep it. */
static inline uint8_t *put_function(uint8_t *functions, size_t width, const struct nsp_event *event)
{
    memcpy(functions, &event->function, sizeof event->function);
    return functions + (width & codes[event->kind].function_mask);
}

/* Adds the events from `at` on, where words are common, in the room that the caller has made for
 * their tokens and functions. Returns the end of the latter. */
static __attribute__((noinline)) uint8_t *add_with_words(struct nsp_timeline_encoder *encoder,
                                                         const struct nsp_event *events, size_t at,
                                                         size_t count, uint8_t *functions)
{
    NSP_RESERVE(&encoder->values, (count - at) * NSP_LONGEST_ULEB);
    uint8_t *tokens = encoder->tokens.items + encoder->tokens.count + at;
    uint8_t *values = encoder->values.items + encoder->values.count;
    const size_t width = encoder->width;
    uint64_t *words = words_of(&encoder->data);
    uint32_t next = encoder->data.next;
    for (const struct nsp_event *event = events + at, *end = events + count; event < end;) {
        const uint32_t kind = event->kind;
        const struct code code = codes[kind];
        if (!is_word(kind)) {
            functions = put_function(functions, width, event);
            *tokens++ = (uint8_t)(code.base + put_value((event++)->value, code.escape, &values));
            continue;
        }
        next = slot_of(&encoder->data, events, (size_t)(event - events), next);
        do {
            uint64_t *word = &words[next++ % WORD_SLOTS], change = event->value - *word;
            uint8_t token = code.base;
            if (change) {
                *word = event->value;
                token += put_value(nsp_to_zigzag(change), LARGE_CHANGE, &values);
            }
            *tokens++ = token;
        } while (++event < end && event->kind == kind);
    }
    encoder->data.next = next;
    encoder->values.count = (size_t)(values - encoder->values.items);
    return functions;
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
        const struct code code = codes[events[i].kind];
        uint64_t value = events[i].value;
        functions = put_function(functions, width, &events[i]);
        if (NSP_UNLIKELY(value >= code.escape)) {
            if (is_word(events[i].kind)) {
                functions = add_with_words(encoder, events, i, count, functions);
                break;
            }
            nsp_put_uleb(&encoder->values, value - code.escape);
            value = code.escape;
        }
        tokens[i] = (uint8_t)(code.base + value);
    }
    if (count)
        encoder->data.before = events[count - 1];
    encoder->tokens.count += count;
    encoder->functions.count = (size_t)(functions - encoder->functions.items);
}

size_t nsp_timeline_size(const struct nsp_timeline_encoder *encoder)
{
    return encoder->frames.count + encoder->earlier.count + encoder->arguments.count +
           encoder->tokens.count + encoder->functions.count + encoder->values.count;
}

size_t nsp_timeline_finish(struct nsp_timeline_encoder *encoder,
                           const struct nsp_timeline_head *head,
                           struct nsp_block blocks[NSP_MAX_BLOCKS])
{
    uint64_t numbers[] = {head->track, head->pid,   head->tid,     head->last ? HEAD_LAST : 0,
                          head->step,  head->depth, encoder->width};
    encoder->head.count = 0;
    for (size_t i = 0; i < NSP_LENGTH(numbers); i++)
        nsp_put_uleb(&encoder->head, numbers[i]);
    nsp_put_string(&encoder->head, head->name);

    blocks[BLOCK_HEAD] = (struct nsp_block){&encoder->head, NSP_PACK_REPEATS};
    blocks[BLOCK_FRAMES] = (struct nsp_block){&encoder->frames, NSP_PACK_REPEATS};
    blocks[BLOCK_TOKENS] = (struct nsp_block){&encoder->tokens, NSP_PACK_NOISE};
    blocks[BLOCK_FUNCTIONS] = (struct nsp_block){&encoder->functions, NSP_PACK_REPEATS};
    /* So many are arguments, which repeat, or times that come slowly enough to search. */
    bool has_words = encoder->values.count > encoder->tokens.count;
    blocks[BLOCK_VALUES] =
        (struct nsp_block){&encoder->values, has_words ? NSP_PACK_REPEATS : NSP_PACK_NOISE};
    blocks[BLOCK_EARLIER] = (struct nsp_block){&encoder->earlier, NSP_PACK_REPEATS};
    blocks[BLOCK_ARGUMENTS] = (struct nsp_block){&encoder->arguments, NSP_PACK_REPEATS};
    return BLOCKS;
}

void nsp_timeline_encoder_clear(struct nsp_timeline_encoder *encoder)
{
    encoder->frames.count = encoder->earlier.count = encoder->tokens.count = 0;
    encoder->functions.count = encoder->values.count = encoder->arguments.count = 0;
    clear_slots(&encoder->data);
}

void nsp_timeline_encoder_deinit(struct nsp_timeline_encoder *encoder)
{
    NSP_RELEASE(&encoder->head);
    NSP_RELEASE(&encoder->frames);
    NSP_RELEASE(&encoder->earlier);
    NSP_RELEASE(&encoder->arguments);
    NSP_RELEASE(&encoder->tokens);
    NSP_RELEASE(&encoder->functions);
    NSP_RELEASE(&encoder->values);
    clear_slots(&encoder->data);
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

static bool decode_frames(const struct nsp_reader *blocks, size_t function_count,
                          struct nsp_timeline *timeline)
{
    struct nsp_reader block = blocks[BLOCK_FRAMES], earlier = blocks[BLOCK_EARLIER];
    struct nsp_reader arguments = blocks[BLOCK_ARGUMENTS];
    timeline->frames.count = timeline->arguments.count = 0;
    while (nsp_reader_left(&block)) {
        uint64_t function = nsp_read_uleb(&block);
        struct nsp_timeline_frame frame = {.function = (uint32_t)function,
                                           .cost = nsp_read_cost(&block),
                                           .first_word = timeline->arguments.count};
        frame.paused = nsp_read_uleb(&block);
        frame.earlier_net = nsp_read_uleb(&earlier);
        frame.earlier_overhead = nsp_read_uleb(&earlier);
        frame.word_count = nsp_read_uleb(&arguments);
        if (block.failed || function >= function_count ||
            frame.word_count >
                NSP_MIN(nsp_reader_left(&arguments), NSP_MAX_CHUNK_EVENTS - frame.first_word) ||
            timeline->frames.count >= NSP_MIN(timeline->head.depth, NSP_MAX_CHUNK_EVENTS))
            return false;
        for (size_t i = 0; i < frame.word_count; i++)
            NSP_PUSH(&timeline->arguments, {nsp_read_uleb(&arguments), 0, NSP_EVENT_ARGUMENT});
        NSP_PUSH(&timeline->frames, frame);
    }
    return true;
}

static struct nsp_event decode_extension(uint8_t token, struct nsp_reader *values)
{
    struct nsp_event event = {.kind = NSP_EVENT_TOUCH};
    if (token == TOKEN_TIMED_EXTENSION)
        event = (struct nsp_event){.kind = NSP_EVENT_TICK, .value = nsp_read_uleb(values)};
    else if (token == TOKEN_HOOKLESS_EXTENSION)
        event.kind = NSP_EVENT_OVERHEAD; /* Of 0, which changes nothing. */
    else if (token != TOKEN_UNTIMED_EXTENSION)
        values->failed = true;
    nsp_read_bytes(values, nsp_read_uleb(values));
    return event;
}

/* What each token says, so that decoding need not branch on the kind. */
static struct meaning {
    uint8_t kind, value;
    int8_t names_function; /* All ones if it does. */
    int8_t nesting;
    bool has_more;     /* In the values column. */
    int8_t has_excess; /* All ones if that is only a number to add. */
    uint8_t padding[2];
} meanings[UINT8_MAX + 1];

static void fill_meanings(void)
{
    const struct meaning extension = {.kind = NSP_EVENT_KINDS, .has_more = true};
    for (size_t token = 0; token <= UINT8_MAX; token++)
        meanings[token] = extension;
    for (uint32_t kind = 0; kind < NSP_EVENT_KINDS; kind++)
        for (unsigned value = 0; value <= codes[kind].escape; value++)
            meanings[codes[kind].base + value] = (struct meaning){
                .kind = (uint8_t)kind,
                .value = (uint8_t)value,
                .names_function = (int8_t)codes[kind].function_mask,
                .nesting = (int8_t)nsp_event_nesting((struct nsp_event){.kind = kind}),
                .has_more = value == codes[kind].escape,
                .has_excess = (int8_t) - (value == codes[kind].escape)};
    for (uint32_t kind = 0; kind < NSP_EVENT_KINDS; kind++)
        for (uint8_t change = 0; is_word(kind) && change <= LARGE_CHANGE; change++)
            meanings[codes[kind].base + change] =
                (struct meaning){.kind = (uint8_t)kind, .value = change, .has_more = true};
    meanings[TOKEN_HOOKLESS_EXTENSION] = extension;
}

static struct nsp_reader copy_column(struct nsp_bytes *columns, const void *data, size_t size)
{
    nsp_put_bytes(columns, data, size);
    return nsp_reader_over(columns->items + columns->count - size, size);
}

struct nsp_error *nsp_timeline_open(struct nsp_timeline *timeline, const struct nsp_chunk *chunk,
                                    size_t function_count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_meanings);
    const struct nsp_reader *blocks = chunk->blocks;
    struct nsp_timeline_head head;
    timeline->tokens = (struct nsp_reader){0};
    timeline->width = decode_head(blocks[BLOCK_HEAD], &head);
    timeline->head = (struct nsp_timeline_head){.name = "", .depth = head.depth};
    if (!timeline->width || blocks[BLOCK_TOKENS].size > NSP_MAX_CHUNK_EVENTS ||
        !decode_frames(blocks, function_count, timeline))
        return nsp_error_create("its thread or open calls are invalid");

    /* A function, and up to two bytes of values, are read for every event before their columns'
     * ends are checked. So padding follows. */
    struct nsp_bytes *columns = &timeline->columns;
    size_t name_size = strlen(head.name) + 1;
    size_t padding = NSP_MIN(blocks[BLOCK_TOKENS].size + 1, MOST_READ + 1) * sizeof(uint32_t);
    columns->count = 0;
    NSP_RESERVE(columns, name_size + blocks[BLOCK_TOKENS].size + blocks[BLOCK_VALUES].size +
                             blocks[BLOCK_FUNCTIONS].size + padding);
    head.name = (const char *)copy_column(columns, head.name, name_size).data;
    timeline->tokens = copy_column(columns, blocks[BLOCK_TOKENS].data, blocks[BLOCK_TOKENS].size);
    timeline->values = copy_column(columns, blocks[BLOCK_VALUES].data, blocks[BLOCK_VALUES].size);
    timeline->functions =
        copy_column(columns, blocks[BLOCK_FUNCTIONS].data, blocks[BLOCK_FUNCTIONS].size);
    memset(columns->items + columns->count, 0, padding);
    timeline->head = head;
    timeline->depth = head.depth;
    timeline->function_count = function_count;
    timeline->invalid = false;
    clear_slots(&timeline->data);
    return NULL;
}

static inline void move_to(struct nsp_reader *column, size_t offset)
{
    column->failed |= offset > column->size;
    column->offset = NSP_MIN(offset, column->size);
}

/* For an event whose token does not say all. */
static inline void read_rest(struct nsp_timeline *timeline, struct nsp_event *events, size_t at,
                             uint8_t token)
{
    struct nsp_event *event = &events[at];
    if (event->kind == NSP_EVENT_KINDS)
        *event = decode_extension(token, &timeline->values);
    else if (is_word(event->kind))
        event->value = *next_word(&timeline->data, events, at) += nsp_from_zigzag(
            event->value + (event->value == LARGE_CHANGE ? nsp_read_uleb(&timeline->values) : 0));
    else
        event->value += nsp_read_uleb(&timeline->values);
}

/* If `is_dense`, so many values escape that it pays to read the short ones without a branch. */
static inline __attribute__((always_inline)) size_t
read_events(struct nsp_timeline *timeline, struct nsp_event *events, size_t count, bool is_dense)
{
    const uint8_t *tokens = nsp_read_bytes(&timeline->tokens, count);
    const uint8_t *first = timeline->functions.data + timeline->functions.offset, *next = first;
    const uint32_t width = (uint32_t)timeline->width, mask = UINT32_MAX >> (32 - 8 * width);
    uint64_t unlisted = timeline->head.depth - timeline->frames.count;
    int64_t listed = (int64_t)(timeline->depth - unlisted), signs = 0;
    uint32_t highest = 0;
    const uint8_t *values = timeline->values.data;
    size_t offset = timeline->values.offset;
    for (size_t i = 0; i < count; i++) {
        const struct meaning *meaning = &meanings[tokens[i]];
        uint32_t function = 0, named = (uint32_t)(int32_t)meaning->names_function;
        memcpy(&function, next, sizeof function);
        function &= mask & named;
        next += width & named;
        highest = NSP_MAX(highest, function);
        listed += meaning->nesting;
        signs |= listed;
        events[i] = (struct nsp_event){meaning->value, function, meaning->kind};
        if (is_dense) {
            uint32_t wanted = (uint32_t)(int32_t)meaning->has_excess;
            uint32_t low = values[offset] & wanted, high = values[offset + 1] & -(low >> 7);
            if (NSP_LIKELY(high < 0x80 && meaning->has_more == (wanted & 1))) {
                events[i].value += (low & 0x7f) | high << 7;
                offset += (wanted & 1) + (low >> 7);
                continue;
            }
        } else if (NSP_LIKELY(!meaning->has_more)) {
            continue;
        }
        move_to(&timeline->values, offset);
        read_rest(timeline, events, i, tokens[i]);
        offset = timeline->values.offset;
    }
    move_to(&timeline->values, offset);
    timeline->data.before = events[count - 1];
    nsp_read_bytes(&timeline->functions, (size_t)(next - first));
    timeline->invalid = signs < 0 || (next > first && highest >= timeline->function_count) ||
                        timeline->functions.failed || timeline->values.failed;
    if (timeline->invalid)
        return 0;
    timeline->depth = (uint64_t)listed + unlisted;
    return count;
}

size_t nsp_timeline_read(struct nsp_timeline *timeline, struct nsp_event *events, size_t most)
{
    size_t count = NSP_MIN(NSP_MIN(most, MOST_READ), nsp_reader_left(&timeline->tokens));
    if (!count || timeline->invalid)
        return 0;
    bool is_dense = timeline->values.size > timeline->tokens.size / 4;
    return is_dense ? read_events(timeline, events, count, true)
                    : read_events(timeline, events, count, false);
}

void nsp_timeline_deinit(struct nsp_timeline *timeline)
{
    NSP_RELEASE(&timeline->frames);
    NSP_RELEASE(&timeline->arguments);
    NSP_RELEASE(&timeline->columns);
    clear_slots(&timeline->data);
}
