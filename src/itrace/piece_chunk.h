/* Consecutive pieces of one thread, as a chunk of the file. See docs/trace-format.md. */
#pragma once

#include "itrace/piece.h"
#include "trace/catalog.h"
#include "trace/file.h"
#include "trace/packing.h"

#define NSP_NOT_KNOWN UINT64_MAX
#define NSP_MOST_PIECE_INSTRUCTIONS (1U << 25)
#define NSP_MOST_CHUNK_ITEMS (1U << 26)
#define NSP_MOST_CHUNK_NOTES (1U << 22) /* And as many pieces. */

/* A thread's instructions and notes are its *items*, whose ids count from 0. */
static inline bool nsp_note_is_item(const struct nsp_note *note)
{
    return note->kind < NSP_NOTE_HELD;
}

/* A point in a thread's flow, with what the notes before it said. */
struct nsp_flow_point {
    uint64_t items, instructions; /* Before it. */
    uint64_t cpu, step;           /* The latest, or NSP_NOT_KNOWN. */
    uint64_t timed_at;            /* The instructions before the note of that step. */
    uint64_t held;                /* Steps, since that note. */
};

#define NSP_FLOW_START ((struct nsp_flow_point){.cpu = NSP_NOT_KNOWN, .step = NSP_NOT_KNOWN})

/* Moves the point over a note that stands there. Time never goes back. */
void nsp_flow_point_pass(struct nsp_flow_point *point, const struct nsp_note *note);

/* Adds what the point at a thread's end tells of it. */
void nsp_flow_point_describe(const struct nsp_flow_point *end, struct nsp_trace_thread *thread);

struct nsp_piece_chunk_head {
    uint64_t track;
    uint32_t pid, tid;
    const char *name;
    struct nsp_flow_point start, end;
};

/* A zeroed one is ready, once `head.start` and `head.end` are NSP_FLOW_START. */
struct nsp_piece_encoder {
    struct nsp_piece_chunk_head head; /* The owner says which thread it is. */
    unsigned width;                   /* Of a place. It may change only while `pieces` is empty. */
    struct nsp_bytes packed_head, pieces, outcomes, places, notes, values, texts;
};

/* The bytes that it takes to tell that many places apart. */
static inline unsigned nsp_place_width(size_t places)
{
    return places <= 1U << 8 ? 1 : places <= 1U << 16 ? 2 : 4;
}

void nsp_piece_encoder_add(struct nsp_piece_encoder *encoder, const struct nsp_piece *piece);

static inline size_t nsp_piece_encoder_size(const struct nsp_piece_encoder *encoder)
{
    return encoder->pieces.count + encoder->outcomes.count + encoder->places.count +
           encoder->notes.count + encoder->values.count + encoder->texts.count;
}

/* Returns the number of blocks, which are borrowed from the encoder. */
size_t nsp_piece_encoder_finish(struct nsp_piece_encoder *encoder,
                                struct nsp_block blocks[NSP_MAX_BLOCKS]);

/* Each starts the thread's next chunk. The second frees the buffers too. */
void nsp_piece_encoder_clear(struct nsp_piece_encoder *encoder);
void nsp_piece_encoder_release(struct nsp_piece_encoder *encoder);

/* A piece as it was read. Only its sizes have been checked. */
struct nsp_stored_piece {
    struct nsp_flow_point start; /* First, so that pieces can be searched by id. */
    uint64_t instructions;
    const uint8_t *outcomes, *places;
    size_t outcome_count, place_count; /* The first is rounded up to whole bytes. */
    unsigned width;
    const struct nsp_note *notes; /* Their times never go back. */
    size_t note_count;
};

static inline uint32_t nsp_stored_place(const uint8_t *at, unsigned width)
{
    uint32_t place = *at;
    if (width == 2)
        place |= (uint32_t)at[1] << 8;
    else if (width == 4)
        memcpy(&place, at, 4);
    return place;
}

/* A zeroed one is ready. */
struct nsp_piece_chunk {
    struct nsp_piece_chunk_head head;
    struct NSP_VECTOR(struct nsp_stored_piece) pieces;
    struct NSP_VECTOR(struct nsp_note) notes; /* Of all the pieces. */
};

/* Replaces the contents, which borrow from `chunk`. After an error it has no pieces. */
struct nsp_error *nsp_piece_chunk_read(struct nsp_piece_chunk *pieces,
                                       const struct nsp_chunk *chunk);
void nsp_piece_chunk_deinit(struct nsp_piece_chunk *pieces);
