/* The chunks of samples, with the threads and the stacks that are new in them. A stack is a frame
 * on top of an earlier stack, so they make a tree. Stack 0 is the empty one. */
#pragma once

#include "trace/file.h"
#include "trace/packing.h"
#include "trace/samples.h"

#define NSP_SAMPLE_BLOCKS 7

/* One sample if it is `timed`, and else the sum of any number. */
struct nsp_sample_entry {
    uint64_t step; /* Valid if it is `timed`. */
    uint64_t count, weight_ns;
    uint32_t thread, stack;
    bool timed, off_cpu;
};

#define NSP_RECENT_CALLEES 4

/* The frames of the latest stacks on top of one frame, from the latest. */
struct nsp_callees {
    uint32_t frames[NSP_RECENT_CALLEES];
};

/* What the writer and the reader both know, by which a sample is told. */
struct nsp_sample_guesses {
    struct NSP_VECTOR(struct nsp_callees) callees; /* By frame. */
    struct NSP_VECTOR(uint64_t) steps;             /* By thread: its latest sample's. */
    uint32_t highest;                              /* Frame. */
};

/* A zeroed one is ready. Its numbers count on from one chunk to the next. */
struct nsp_sample_encoder {
    struct nsp_bytes blocks[NSP_SAMPLE_BLOCKS];
    struct nsp_sample_guesses guesses;
    uint32_t stack_count; /* Besides the empty one. */
    uint64_t period;      /* The usual steps between a thread's samples, for its owner to set. */
    uint64_t last_weight_ns;
};

/* Adds the next thread, or names an earlier one anew. */
void nsp_sample_put_thread(struct nsp_sample_encoder *encoder, uint32_t thread, uint32_t pid,
                           uint32_t tid, const char *name);

/* New stacks for an entry: each of `frames` on top of the one before, and the first on top of the
 * entry's `stack`, whose own frame is `caller` (0 if it is empty). The last is the one meant. */
struct nsp_stack_growth {
    uint32_t caller;
    const uint32_t *frames;
    size_t count;
};

void nsp_sample_put_entry(struct nsp_sample_encoder *encoder, const struct nsp_sample_entry *entry,
                          struct nsp_stack_growth growth);

/* Borrows the next chunk's blocks, until it is cleared for the one after. */
void nsp_sample_encoder_finish(const struct nsp_sample_encoder *encoder,
                               struct nsp_block blocks[NSP_SAMPLE_BLOCKS]);
size_t nsp_sample_encoder_size(const struct nsp_sample_encoder *encoder);
void nsp_sample_encoder_clear(struct nsp_sample_encoder *encoder);
void nsp_sample_encoder_deinit(struct nsp_sample_encoder *encoder);

struct nsp_sampled_thread {
    uint32_t pid, tid;
    char *name;
};

struct nsp_sampled_stack {
    uint32_t parent, frame;
};

/* A zeroed one is empty. */
struct nsp_sampled_stacks {
    struct NSP_VECTOR(struct nsp_sampled_thread) threads;
    struct NSP_VECTOR(struct nsp_sampled_stack) stacks;
    struct nsp_sample_guesses guesses;
    size_t name_memory;
};

/* Readers keep tables by frame, so a small file must not name a high one. */
static inline uint32_t nsp_most_frames_by(const struct nsp_chunk *chunk)
{
    return (uint32_t)NSP_MIN((1 << 18) + 256 * chunk->next, NSP_MOST_FRAMES);
}

/* Goes through a trace's samples chunks in order, and adds their threads and stacks to `known`. Set
 * that, and zero the rest. */
struct nsp_sample_decoder {
    struct nsp_sampled_stacks *known;
    bool invalid;
    uint32_t most_frames;
    struct nsp_reader blocks[NSP_SAMPLE_BLOCKS];
    uint64_t period, last_weight_ns;
};

/* Borrows the chunk's blocks. */
void nsp_sample_decoder_open(struct nsp_sample_decoder *decoder, const struct nsp_chunk *chunk);

/* Returns how many it read: 0 at the end of the chunk, or if it has proved `invalid`. */
size_t nsp_sample_decoder_read(struct nsp_sample_decoder *decoder, struct nsp_sample_entry *entries,
                               size_t most);

void nsp_sampled_stacks_deinit(struct nsp_sampled_stacks *stacks);
