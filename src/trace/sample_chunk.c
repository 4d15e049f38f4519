#include "trace/sample_chunk.h"

#include "trace/event.h"

enum block {
    THREADS,
    HEADS,
    TIMES,
    AMOUNTS,
    STACKS,
    GROWTH,
    FRAMES
};

/* Of a head, whose other bits are the thread. */
enum {
    OFF_CPU = 1,
    IS_SUM = 2,
    HAS_WEIGHT = 4,
    GROWS = 8,
    HEAD_BITS = 4
};

/* What stands for a frame: its place among the recent callees, or one of these. Sources number a
 * stack's new frames as they unwind it, so those come in falling order. */
enum {
    BELOW_CALLER = NSP_RECENT_CALLEES,
    ABOVE_HIGHEST, /* Plus the frames between. */
    ANY_FRAME = 64 /* Plus the frame. */
};

#define MOST_NAME_MEMORY (1U << 30)

static inline uint32_t *callees_of(struct nsp_sample_guesses *guesses, uint32_t caller)
{
    while (NSP_UNLIKELY(guesses->callees.count <= caller))
        NSP_PUSH(&guesses->callees, {0});
    return guesses->callees.items[caller].frames;
}

static inline void note_callee(struct nsp_sample_guesses *guesses, uint32_t *callees, uint64_t code,
                               uint32_t frame)
{
    for (uint64_t i = NSP_MIN(code, NSP_RECENT_CALLEES - 1); i; i--)
        callees[i] = callees[i - 1];
    callees[0] = frame;
    guesses->highest = NSP_MAX(guesses->highest, frame);
}

static inline uint64_t *latest_step(struct nsp_sample_guesses *guesses, uint32_t thread)
{
    while (NSP_UNLIKELY(guesses->steps.count <= thread))
        NSP_PUSH(&guesses->steps, 0);
    return &guesses->steps.items[thread];
}

static void guesses_deinit(struct nsp_sample_guesses *guesses)
{
    NSP_RELEASE(&guesses->callees);
    NSP_RELEASE(&guesses->steps);
}

void nsp_sample_put_thread(struct nsp_sample_encoder *encoder, uint32_t thread, uint32_t pid,
                           uint32_t tid, const char *name)
{
    struct nsp_bytes *block = &encoder->blocks[THREADS];
    nsp_put_uleb(block, thread);
    nsp_put_uleb(block, pid);
    nsp_put_uleb(block, tid);
    nsp_put_string(block, name ? name : "");
}

static uint64_t code_of(uint32_t frame, uint32_t caller, const uint32_t *callees, uint32_t highest)
{
    for (unsigned i = 0; i < NSP_RECENT_CALLEES; i++)
        if (callees[i] == frame)
            return i;
    if (frame + 1 == caller)
        return BELOW_CALLER;
    if (frame > highest && frame - highest <= ANY_FRAME - ABOVE_HIGHEST)
        return ABOVE_HIGHEST + (frame - highest - 1);
    return ANY_FRAME + frame;
}

static void put_growth(struct nsp_sample_encoder *encoder, struct nsp_stack_growth growth)
{
    struct nsp_sample_guesses *guesses = &encoder->guesses;
    nsp_put_uleb(&encoder->blocks[GROWTH], growth.count);
    uint32_t caller = growth.caller;
    for (size_t i = 0; i < growth.count; i++) {
        uint32_t frame = growth.frames[i], *callees = callees_of(guesses, caller);
        uint64_t code = code_of(frame, caller, callees, guesses->highest);
        nsp_put_uleb(&encoder->blocks[FRAMES], code);
        note_callee(guesses, callees, code, frame);
        caller = frame;
    }
    encoder->stack_count += (uint32_t)growth.count;
}

void nsp_sample_put_entry(struct nsp_sample_encoder *encoder, const struct nsp_sample_entry *entry,
                          struct nsp_stack_growth growth)
{
    struct nsp_bytes *blocks = encoder->blocks;
    bool has_weight = entry->weight_ns != encoder->last_weight_ns;
    nsp_put_uleb(&blocks[HEADS], (uint64_t)entry->thread << HEAD_BITS |
                                     (entry->off_cpu ? OFF_CPU : 0) | (entry->timed ? 0 : IS_SUM) |
                                     (has_weight ? HAS_WEIGHT : 0) | (growth.count ? GROWS : 0));
    if (entry->timed) {
        uint64_t *latest = latest_step(&encoder->guesses, entry->thread);
        if (!blocks[TIMES].count)
            nsp_put_uleb(&blocks[TIMES], encoder->period);
        nsp_put_uleb(&blocks[TIMES],
                     nsp_to_zigzag(entry->step - *latest - (entry->off_cpu ? 0 : encoder->period)));
        *latest = entry->step;
    } else {
        nsp_put_uleb(&blocks[AMOUNTS], entry->count);
    }
    if (has_weight)
        nsp_put_uleb(&blocks[AMOUNTS], encoder->last_weight_ns = entry->weight_ns);
    nsp_put_uleb(&blocks[STACKS], entry->stack);
    if (growth.count)
        put_growth(encoder, growth);
}

void nsp_sample_encoder_finish(const struct nsp_sample_encoder *encoder,
                               struct nsp_block blocks[NSP_SAMPLE_BLOCKS])
{
    for (size_t i = 0; i < NSP_SAMPLE_BLOCKS; i++)
        blocks[i] =
            (struct nsp_block){&encoder->blocks[i], i == TIMES ? NSP_PACK_NOISE : NSP_PACK_TIGHT};
}

size_t nsp_sample_encoder_size(const struct nsp_sample_encoder *encoder)
{
    size_t size = 0;
    for (size_t i = 0; i < NSP_SAMPLE_BLOCKS; i++)
        size += encoder->blocks[i].count;
    return size;
}

void nsp_sample_encoder_clear(struct nsp_sample_encoder *encoder)
{
    for (size_t i = 0; i < NSP_SAMPLE_BLOCKS; i++)
        encoder->blocks[i].count = 0;
    encoder->last_weight_ns = 0;
}

void nsp_sample_encoder_deinit(struct nsp_sample_encoder *encoder)
{
    for (size_t i = 0; i < NSP_SAMPLE_BLOCKS; i++)
        NSP_RELEASE(&encoder->blocks[i]);
    guesses_deinit(&encoder->guesses);
}

static bool read_threads(struct nsp_sampled_stacks *known, struct nsp_reader block)
{
    while (nsp_reader_left(&block)) {
        uint64_t number = nsp_read_uleb(&block);
        struct nsp_sampled_thread thread = {.pid = (uint32_t)nsp_read_uleb(&block)};
        thread.tid = (uint32_t)nsp_read_uleb(&block);
        const char *name = nsp_read_string(&block);
        known->name_memory += strlen(name);
        if (block.failed || number > known->threads.count || number == NSP_MOST_SAMPLE_ITEMS ||
            known->name_memory > MOST_NAME_MEMORY)
            return false;
        if (number == known->threads.count)
            NSP_PUSH(&known->threads, {0});
        free(known->threads.items[number].name);
        thread.name = nsp_strdup(name);
        known->threads.items[number] = thread;
    }
    return true;
}

void nsp_sample_decoder_open(struct nsp_sample_decoder *decoder, const struct nsp_chunk *chunk)
{
    memcpy(decoder->blocks, chunk->blocks, sizeof decoder->blocks);
    decoder->period = decoder->blocks[TIMES].size ? nsp_read_uleb(&decoder->blocks[TIMES]) : 0;
    decoder->last_weight_ns = 0;
    decoder->most_frames = nsp_most_frames_by(chunk);
    if (!decoder->known->stacks.count)
        NSP_PUSH(&decoder->known->stacks, {0});
    decoder->invalid |= !read_threads(decoder->known, chunk->blocks[THREADS]);
}

/* As nsp_read_uleb, but with one check of the bounds wherever there is room. */
static inline uint64_t take(struct nsp_reader *block)
{
    if (NSP_UNLIKELY(block->size - block->offset < NSP_LONGEST_ULEB))
        return nsp_read_uleb(block);
    const uint8_t *at = block->data + block->offset;
    uint64_t value = 0;
    for (unsigned i = 0; i < NSP_LONGEST_ULEB; i++) {
        value |= (uint64_t)(at[i] & 0x7f) << 7 * i;
        if (at[i] < 0x80) {
            block->offset += i + 1;
            return value;
        }
    }
    block->failed = true;
    return 0;
}

static bool add_stacks(struct nsp_sample_decoder *decoder, uint32_t parent, uint64_t count)
{
    struct nsp_sampled_stacks *known = decoder->known;
    struct nsp_reader *block = &decoder->blocks[FRAMES];
    struct nsp_sample_guesses *guesses = &known->guesses;
    for (uint32_t caller = known->stacks.items[parent].frame; count; count--) {
        uint32_t *callees = callees_of(guesses, caller);
        uint64_t code = take(block);
        uint64_t frame = code < BELOW_CALLER    ? callees[code]
                         : code == BELOW_CALLER ? caller - 1
                         : code < ANY_FRAME     ? guesses->highest + 1 + (code - ABOVE_HIGHEST)
                                                : code - ANY_FRAME;
        if (block->failed || frame >= decoder->most_frames)
            return false;
        caller = (uint32_t)frame;
        note_callee(guesses, callees, code, caller);
        NSP_PUSH(&known->stacks, {parent, caller});
        parent = (uint32_t)known->stacks.count - 1;
    }
    return true;
}

static bool grow(struct nsp_sample_decoder *decoder, uint32_t *stack)
{
    struct nsp_sampled_stacks *known = decoder->known;
    uint64_t count = take(&decoder->blocks[GROWTH]);
    if (!count || count > NSP_MOST_SAMPLE_ITEMS - known->stacks.count ||
        !add_stacks(decoder, *stack, count))
        return false;
    *stack = (uint32_t)known->stacks.count - 1;
    return true;
}

static inline bool read_entry(struct nsp_sample_decoder *decoder, struct nsp_sample_entry *entry)
{
    struct nsp_reader *blocks = decoder->blocks;
    uint64_t head = take(&blocks[HEADS]), count = 1;
    if (head >> HEAD_BITS >= decoder->known->threads.count)
        return false;
    uint32_t thread = (uint32_t)(head >> HEAD_BITS);
    uint64_t *latest = latest_step(&decoder->known->guesses, thread);
    if (head & IS_SUM)
        count = take(&blocks[AMOUNTS]);
    else
        *latest += nsp_from_zigzag(take(&blocks[TIMES])) + (head & OFF_CPU ? 0 : decoder->period);
    if (head & HAS_WEIGHT)
        decoder->last_weight_ns = take(&blocks[AMOUNTS]);
    uint64_t stack = take(&blocks[STACKS]);
    *entry = (struct nsp_sample_entry){.step = *latest,
                                       .count = count,
                                       .weight_ns = decoder->last_weight_ns,
                                       .thread = thread,
                                       .stack = (uint32_t)stack,
                                       .timed = !(head & IS_SUM),
                                       .off_cpu = head & OFF_CPU};
    if (blocks[HEADS].failed | blocks[TIMES].failed | blocks[AMOUNTS].failed |
        blocks[STACKS].failed)
        return false;
    return stack < decoder->known->stacks.count &&
           (!(head & GROWS) || grow(decoder, &entry->stack));
}

size_t nsp_sample_decoder_read(struct nsp_sample_decoder *decoder, struct nsp_sample_entry *entries,
                               size_t most)
{
    size_t count = 0;
    while (count < most && !decoder->invalid && nsp_reader_left(&decoder->blocks[HEADS])) {
        decoder->invalid = !read_entry(decoder, &entries[count]);
        count += !decoder->invalid;
    }
    return count;
}

void nsp_sampled_stacks_deinit(struct nsp_sampled_stacks *stacks)
{
    NSP_EACH (thread, &stacks->threads)
        free(thread->name);
    NSP_RELEASE(&stacks->threads);
    NSP_RELEASE(&stacks->stacks);
    guesses_deinit(&stacks->guesses);
}
