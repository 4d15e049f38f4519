#include "analysis/recording/recording_samples.h"

#include <assert.h>
#include <math.h>

#include "analysis/recording/recording_state.h"
#include "analysis/samples/sample_tally.h"
#include "trace/frame_chunk.h"
#include "trace/records.h"

#define CHUNK_SIZE (1U << 20) /* Before it is packed. */

/* Past this many, the stacks so far are forgotten, and stored again if they recur. */
#define MOST_KNOWN_STACKS (1U << 22)
#define MOST_DEEP_STACKS (NSP_MOST_SAMPLE_ITEMS / 8 * 7)
#define BYTES_PER_SUM 10

/* The bytes of code that are kept: so many for each sample, beside a fixed amount. With its lines,
 * each takes about one in the file. Generated code gets more, since no file has it. */
static const struct {
    uint64_t fixed, per_sample;
} code_budgets[2] = {{8 << 10, 4}, {256 << 10, 32}};

#define MOST_FOR_HOTTEST (256U << 10) /* It is kept whatever its budget. */

struct step {
    uint32_t frame, stack;
};

struct thread {
    uint32_t pid, tid;
    /* Its latest sample's, from the outermost. The next one mostly begins with the same. */
    struct NSP_VECTOR(struct step) path;
};

struct frame {
    uint32_t code, hits;
};

struct code {
    uint64_t size, hits;
    bool generated, wanted;
};

struct nsp_sample_writer {
    struct nsp_recording *recording;
    struct nsp_sampling sampling;
    struct nsp_frame_encoder descriptions;
    struct nsp_sample_encoder samples;
    struct NSP_VECTOR(struct thread) threads;
    struct NSP_VECTOR(struct frame) frames;
    struct NSP_VECTOR(struct code) codes;
    struct nsp_map stacks; /* From a parent and a frame. */
    struct NSP_VECTOR(uint32_t) outermost_first;
    struct nsp_sample_tally sums; /* Of the samples whose times are not kept. */
    struct nsp_sample_losses unwritten;
    uint64_t count, truncated, count_at_sums;
    bool keeps_times, keeps_callers, chose_code;
};

struct nsp_sample_writer *nsp_recording_begin_samples(struct nsp_recording *recording,
                                                      const struct nsp_sampling *sampling)
{
    assert(!recording->samples && !recording->flight);
    struct nsp_sample_writer *writer = recording->samples = nsp_alloc(1, sizeof *writer);
    *writer = (struct nsp_sample_writer){.recording = recording,
                                         .sampling = *sampling,
                                         .keeps_times = recording->has_timeline,
                                         .keeps_callers = true};
    writer->sampling.event = nsp_strdup(sampling->event);
    writer->samples.period =
        (uint64_t)fmin((double)sampling->period_ns / recording->timing.clock.step_ns, 0x1p62);
    NSP_PUSH(&writer->frames, {0}); /* NSP_MISSING_CALLERS */
    nsp_put_sampling(nsp_recording_records(recording), sampling, false);
    nsp_recording_write_records(recording);
    return writer;
}

void nsp_samples_mark_imported(struct nsp_sample_writer *writer)
{
    nsp_put_sampling(nsp_recording_records(writer->recording), &writer->sampling, true);
}

static void write_descriptions(struct nsp_sample_writer *writer)
{
    if (!nsp_frame_encoder_size(&writer->descriptions))
        return;
    struct nsp_block blocks[NSP_FRAME_BLOCKS];
    nsp_frame_encoder_finish(&writer->descriptions, blocks);
    nsp_writer_put(writer->recording->writer, (struct nsp_chunk_entry){.type = NSP_CHUNK_FRAMES},
                   blocks, NSP_FRAME_BLOCKS, NSP_NO_LIMIT);
    nsp_frame_encoder_clear(&writer->descriptions);
}

static void write_chunks(struct nsp_sample_writer *writer)
{
    write_descriptions(writer);
    if (!nsp_sample_encoder_size(&writer->samples))
        return;
    struct nsp_block blocks[NSP_SAMPLE_BLOCKS];
    nsp_sample_encoder_finish(&writer->samples, blocks);
    nsp_writer_put(writer->recording->writer, (struct nsp_chunk_entry){.type = NSP_CHUNK_SAMPLES},
                   blocks, NSP_SAMPLE_BLOCKS, NSP_NO_LIMIT);
    nsp_sample_encoder_clear(&writer->samples);
}

static uint64_t unwritten_size(const struct nsp_sample_writer *writer)
{
    return nsp_frame_encoder_size(&writer->descriptions) +
           nsp_sample_encoder_size(&writer->samples);
}

/* At most what the file would take, were it finished now. */
static uint64_t expected_size(const struct nsp_sample_writer *writer)
{
    const struct nsp_recording *recording = writer->recording;
    return nsp_writer_size(recording->writer) + recording->buffered + unwritten_size(writer) +
           BYTES_PER_SUM * writer->sums.sums.count;
}

static void put_sums(struct nsp_sample_writer *writer)
{
    NSP_EACH (sum, &writer->sums.sums) {
        nsp_sample_put_entry(&writer->samples,
                             &(struct nsp_sample_entry){.count = sum->count,
                                                        .weight_ns = sum->weight_ns,
                                                        .thread = sum->thread,
                                                        .stack = sum->stack,
                                                        .off_cpu = sum->off_cpu},
                             (struct nsp_stack_growth){0});
        if (nsp_sample_encoder_size(&writer->samples) >= CHUNK_SIZE)
            write_chunks(writer);
    }
    nsp_sample_tally_deinit(&writer->sums);
    writer->count_at_sums = writer->count;
}

void nsp_samples_flush(struct nsp_sample_writer *writer)
{
    /* So a killed recorder leaves half of a profile, whose file hardly grows with the run. */
    if (writer->count >= 2 * writer->count_at_sums &&
        expected_size(writer) < writer->recording->max_size / 8)
        put_sums(writer);
    write_chunks(writer);
    struct nsp_sample_losses *losses = &writer->unwritten;
    if (losses->lost || losses->throttles || losses->throttled_ns)
        nsp_put_sample_losses(nsp_recording_records(writer->recording), losses);
    *losses = (struct nsp_sample_losses){0};
}

uint32_t nsp_samples_add_thread(struct nsp_sample_writer *writer, uint32_t pid, uint32_t tid,
                                const char *name)
{
    uint32_t thread = (uint32_t)writer->threads.count;
    NSP_PUSH(&writer->threads, {.pid = pid, .tid = tid});
    nsp_samples_rename_thread(writer, thread, name);
    return thread;
}

void nsp_samples_rename_thread(struct nsp_sample_writer *writer, uint32_t thread, const char *name)
{
    assert(thread < writer->threads.count);
    const struct thread *known = &writer->threads.items[thread];
    nsp_sample_put_thread(&writer->samples, thread, known->pid, known->tid, name);
}

uint32_t nsp_samples_module(struct nsp_sample_writer *writer, const char *path,
                            const char *build_id)
{
    return nsp_frame_put_module(&writer->descriptions, path, build_id);
}

uint32_t nsp_samples_add_frame(struct nsp_sample_writer *writer)
{
    NSP_PUSH(&writer->frames, {0});
    return (uint32_t)writer->frames.count - 1;
}

void nsp_samples_describe(struct nsp_sample_writer *writer, uint32_t frame,
                          const struct nsp_frame_description *description)
{
    assert(frame && frame < writer->frames.count && description->code <= writer->codes.count &&
           description->module < writer->descriptions.modules.count);
    writer->frames.items[frame].code = description->code;
    if (description->code)
        writer->codes.items[description->code - 1].generated =
            description->kind == NSP_FRAME_GENERATED;
    nsp_frame_put_description(&writer->descriptions, frame, description);
    if (nsp_frame_encoder_size(&writer->descriptions) >= CHUNK_SIZE)
        write_descriptions(writer);
}

static bool has_room(struct nsp_sample_writer *writer, uint64_t limit)
{
    if (expected_size(writer) <= limit)
        return true;
    write_chunks(writer);
    /* Stopping a little early spares a run of ever smaller chunks. */
    return expected_size(writer) + writer->recording->max_size / 256 <= limit;
}

/* Times go first, and then the callers of new stacks. The rest of the room is for lines. */
static void keep_to_limits(struct nsp_sample_writer *writer)
{
    struct nsp_recording *recording = writer->recording;
    if (nsp_sample_encoder_size(&writer->samples) >= CHUNK_SIZE)
        write_chunks(writer);
    if (writer->keeps_callers && writer->stacks.count > MOST_KNOWN_STACKS)
        nsp_map_deinit(&writer->stacks);
    if (!writer->keeps_callers)
        return;
    uint64_t limit = nsp_recording_timeline_limit(recording);
    writer->keeps_times = writer->keeps_times && has_room(writer, limit);
    if (writer->samples.stack_count < MOST_DEEP_STACKS &&
        (writer->keeps_times || has_room(writer, limit + nsp_room_for_samples(recording) / 2)))
        return;
    writer->keeps_callers = false;
    nsp_recording_add_warning(recording,
                              "The trace reached its size limit (record --max-size). From then on, "
                              "stacks that were new were truncated to their innermost frame.");
}

/* Sets the thread's path to the longest start of `frames` that is a known stack. */
static void follow(const struct nsp_sample_writer *writer, struct thread *thread,
                   const uint32_t *frames, size_t depth)
{
    size_t known = 0;
    while (known < depth && known < thread->path.count &&
           thread->path.items[known].frame == frames[known])
        known++;
    thread->path.count = known;
    for (uint32_t stack = known ? NSP_LAST(&thread->path).stack : 0; known < depth; known++) {
        stack = (uint32_t)nsp_map_get(&writer->stacks, nsp_trie_key(stack, frames[known]));
        if (!stack)
            break;
        NSP_PUSH(&thread->path, {frames[known], stack});
    }
}

/* Sets the entry's stack to the known part of the sample's, and returns the rest. */
static struct nsp_stack_growth intern_stack(struct nsp_sample_writer *writer,
                                            const struct nsp_sample *sample,
                                            struct nsp_sample_entry *entry)
{
    struct thread *thread = &writer->threads.items[sample->thread];
    size_t depth = sample->depth + sample->truncated;
    NSP_RESERVE(&writer->outermost_first, depth + 2);
    uint32_t *frames = writer->outermost_first.items;
    frames[0] = NSP_MISSING_CALLERS;
    for (size_t i = 0; i < sample->depth; i++)
        frames[depth - 1 - i] = sample->frames[i];
    follow(writer, thread, frames, depth);
    if (!writer->keeps_callers && thread->path.count < depth && sample->depth > 1) {
        frames[0] = NSP_MISSING_CALLERS;
        frames[1] = sample->frames[0];
        follow(writer, thread, frames, depth = 2);
    }
    writer->truncated += depth && frames[0] == NSP_MISSING_CALLERS;

    size_t known = thread->path.count;
    struct step top = known ? NSP_LAST(&thread->path) : (struct step){0};
    entry->stack = top.stack;
    for (uint32_t parent = top.stack, stack = writer->samples.stack_count + 1;
         thread->path.count < depth; parent = stack++) {
        uint32_t frame = frames[thread->path.count];
        assert(frame < writer->frames.count);
        nsp_map_put(&writer->stacks, nsp_trie_key(parent, frame), stack);
        NSP_PUSH(&thread->path, {frame, stack});
    }
    return (struct nsp_stack_growth){top.frame, frames + known, depth - known};
}

/* A new stack is written with no sample, or a cut-off file would count each of them once. */
static void add_to_sums(struct nsp_sample_writer *writer, struct nsp_sample_entry entry,
                        struct nsp_stack_growth growth)
{
    if (growth.count) {
        nsp_sample_put_entry(
            &writer->samples,
            &(struct nsp_sample_entry){.thread = entry.thread, .stack = entry.stack}, growth);
        entry.stack = writer->samples.stack_count;
    }
    nsp_sample_tally_add(&writer->sums, &entry);
}

void nsp_samples_add(struct nsp_sample_writer *writer, const struct nsp_sample *sample)
{
    assert(sample->thread < writer->threads.count);
    if (nsp_recording_failed(writer->recording))
        return;
    keep_to_limits(writer);
    struct nsp_sample_entry entry = {.step = sample->step,
                                     .count = 1,
                                     .weight_ns = sample->weight_ns ? sample->weight_ns
                                                                    : writer->sampling.period_ns,
                                     .thread = sample->thread,
                                     .timed = writer->keeps_times,
                                     .off_cpu = sample->off_cpu};
    struct nsp_stack_growth growth = intern_stack(writer, sample, &entry);
    if (entry.timed)
        nsp_sample_put_entry(&writer->samples, &entry, growth);
    else
        add_to_sums(writer, entry, growth);
    writer->count++;
    if (sample->depth && writer->frames.items[sample->frames[0]].hits < UINT32_MAX)
        writer->frames.items[sample->frames[0]].hits++;
}

void nsp_samples_add_losses(struct nsp_sample_writer *writer, struct nsp_sample_losses losses)
{
    nsp_sample_losses_add(&writer->unwritten, losses);
}

uint64_t nsp_samples_count(const struct nsp_sample_writer *writer, uint64_t *truncated)
{
    *truncated = writer->truncated;
    return writer->count;
}

uint32_t nsp_samples_add_code(struct nsp_sample_writer *writer, uint64_t start, uint64_t size)
{
    size = NSP_MIN(size, UINT64_MAX - start);
    NSP_PUSH(&writer->codes, {.size = size});
    return nsp_frame_put_code(&writer->descriptions, start);
}

static int by_falling_hits(const void *left, const void *right)
{
    const struct code *a = *(struct code *const *)left, *b = *(struct code *const *)right;
    return a->hits != b->hits ? NSP_COMPARE(b->hits, a->hits) : NSP_COMPARE(a, b);
}

static void choose_code(struct nsp_sample_writer *writer)
{
    NSP_EACH (frame, &writer->frames)
        if (frame->code)
            writer->codes.items[frame->code - 1].hits += frame->hits;
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct code *) ranked = {0};
    NSP_EACH (code, &writer->codes)
        if (code->hits)
            NSP_PUSH(&ranked, code);
    NSP_SORT(&ranked, by_falling_hits);
    uint64_t max_size = writer->recording->max_size;
    uint64_t room = (max_size - NSP_MIN(expected_size(writer), max_size)) / 4;
    room = NSP_MIN(room, NSP_MAX_CHUNK_SIZE / 2);
    uint64_t budgets[NSP_LENGTH(code_budgets)];
    for (size_t i = 0; i < NSP_LENGTH(budgets); i++)
        budgets[i] = code_budgets[i].fixed + code_budgets[i].per_sample * writer->count;
    for (size_t i = 0; i < ranked.count; i++) {
        struct code *code = ranked.items[i];
        uint64_t *budget = &budgets[code->generated];
        *budget += !i && code->size <= MOST_FOR_HOTTEST ? code->size : 0;
        code->wanted = code->size <= NSP_MIN(*budget, room);
        *budget -= code->wanted ? code->size : 0;
        room -= code->wanted ? code->size : 0;
    }
    writer->chose_code = true;
}

bool nsp_samples_wants_code(struct nsp_sample_writer *writer, uint32_t code)
{
    assert(code && code <= writer->codes.count);
    if (!writer->chose_code)
        choose_code(writer);
    return writer->codes.items[code - 1].wanted;
}

void nsp_samples_put_code(struct nsp_sample_writer *writer, uint32_t code, const uint8_t *bytes)
{
    assert(code && code <= writer->codes.count);
    if (nsp_frame_encoder_size(&writer->descriptions) >= CHUNK_SIZE)
        write_descriptions(writer);
    nsp_frame_put_bytes(&writer->descriptions, code, bytes, writer->codes.items[code - 1].size);
}

void nsp_samples_finish(struct nsp_sample_writer *writer)
{
    put_sums(writer);
    nsp_samples_flush(writer);

    nsp_map_deinit(&writer->stacks);
    nsp_frame_encoder_deinit(&writer->descriptions);
    nsp_sample_encoder_deinit(&writer->samples);
    NSP_EACH (thread, &writer->threads)
        NSP_RELEASE(&thread->path);
    NSP_RELEASE(&writer->threads);
    NSP_RELEASE(&writer->frames);
    NSP_RELEASE(&writer->codes);
    NSP_RELEASE(&writer->outermost_first);
    free((char *)writer->sampling.event);
    free(writer);
}
