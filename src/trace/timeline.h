/* The codec of timeline chunks: a run of one thread's events, which reads on its own. */
#pragma once

#include "trace/cost.h"
#include "trace/event.h"
#include "trace/file.h"
#include "trace/packing.h"

#define NSP_MAX_CHUNK_EVENTS (1U << 20)

/* The thread, and its state before the chunk's first event. */
struct nsp_timeline_head {
    uint64_t track;
    uint32_t pid, tid;
    const char *name; /* Borrowed. */
    bool last;        /* The thread ends with this chunk. */
    uint64_t step;
    uint64_t depth; /* Open calls. */
};

/* A call that is open when the chunk starts, and what passed between its entry and that of the
 * next call inside it; for the innermost, the start of the chunk. */
struct nsp_timeline_frame {
    uint32_t function;
    struct nsp_cost cost;
    uint64_t paused;
    uint64_t earlier_net, earlier_overhead; /* Steps that it ran before it was resumed. */
    size_t first_word, word_count;          /* Its arguments, among the timeline's. */
};

/* An argument or a datum is stored as its difference from the last word in its slot, which is
 * usually the same one of the same function: ids and addresses change little. Each chunk starts
 * with zeros. */
struct nsp_word_slots {
    uint64_t *words; /* NULL until the first word. */
    uint32_t next;
    struct nsp_event before; /* The last event of the batch before. */
};

/* A zeroed one is empty. */
struct nsp_timeline_encoder {
    struct nsp_word_slots data;
    struct nsp_bytes head, frames, earlier, arguments, tokens, functions, values;
    unsigned width; /* Bytes in a function number. Set it while the encoder is empty. */
};

/* The width that holds the numbers of `function_count` functions. */
unsigned nsp_timeline_width(uint32_t function_count);

/* Innermost first. The outer ones may be left out if the chunk does not end them. */
void nsp_timeline_add_frame(struct nsp_timeline_encoder *encoder, struct nsp_timeline_frame frame,
                            const struct nsp_event *arguments);

void nsp_timeline_add_events(struct nsp_timeline_encoder *encoder, const struct nsp_event *events,
                             size_t count);

/* The bytes added so far. */
size_t nsp_timeline_size(const struct nsp_timeline_encoder *encoder);

/* Sets the chunk's blocks, which borrow from the encoder until it is next used, and returns how
 * many there are. */
size_t nsp_timeline_finish(struct nsp_timeline_encoder *encoder,
                           const struct nsp_timeline_head *head,
                           struct nsp_block blocks[NSP_MAX_BLOCKS]);

/* It keeps its memory. */
void nsp_timeline_encoder_clear(struct nsp_timeline_encoder *encoder);

void nsp_timeline_encoder_deinit(struct nsp_timeline_encoder *encoder);

/* A chunk that is being decoded. Start with a zeroed one, and reuse it. */
struct nsp_timeline {
    struct nsp_timeline_head head;
    struct NSP_VECTOR(struct nsp_timeline_frame) frames;
    struct nsp_events arguments;
    uint64_t depth; /* After the events read so far. */
    bool invalid;   /* Reading has stopped at events that make no sense. */

    struct nsp_word_slots data;
    struct nsp_bytes columns;
    struct nsp_reader tokens, functions, values;
    size_t width, function_count;
};

/* Decodes the head and the frames, and copies the rest. */
struct nsp_error *nsp_timeline_open(struct nsp_timeline *timeline, const struct nsp_chunk *chunk,
                                    size_t function_count);

/* Returns how many events it has read, of at most `most`; 0 at the end. They nest, and their
 * functions are below `function_count`. */
size_t nsp_timeline_read(struct nsp_timeline *timeline, struct nsp_event *events, size_t most);

void nsp_timeline_deinit(struct nsp_timeline *timeline);
