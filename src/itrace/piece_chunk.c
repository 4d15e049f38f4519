#include "itrace/piece_chunk.h"

#include <assert.h>
#include <emmintrin.h>

enum block {
    HEAD,
    PIECES,
    OUTCOMES,
    PLACES,
    NOTES,
    VALUES,
    TEXTS,
    BLOCKS
};

#define KIND_BITS 4
#define MOST_ITEMS (UINT64_C(1) << 62)

static uint64_t last_step(const struct nsp_flow_point *point)
{
    return point->step == NSP_NOT_KNOWN ? 0 : point->step;
}

void nsp_flow_point_pass(struct nsp_flow_point *point, const struct nsp_note *note)
{
    point->items += nsp_note_is_item(note);
    if (note->kind == NSP_NOTE_TIME) {
        point->step = NSP_MAX(last_step(point), NSP_MIN(note->value, INT64_MAX));
        point->timed_at = point->instructions;
        point->held = 0;
    } else if (note->kind == NSP_NOTE_CPU) {
        point->cpu = note->value;
    } else if (note->kind == NSP_NOTE_HELD) {
        point->held += note->value;
    }
}

void nsp_flow_point_describe(const struct nsp_flow_point *end, struct nsp_trace_thread *thread)
{
    thread->items = end->items;
    thread->instructions = end->instructions;
    thread->end_step = NSP_MAX(thread->end_step, last_step(end));
}

static void pass_instructions(struct nsp_flow_point *point, uint64_t count)
{
    point->items += count;
    point->instructions += count;
}

/* SSE2 packs only with signed saturation, so each number is first sign-extended from 16 bits. */
static __m128i load_as_signed(const uint32_t *places)
{
    return _mm_srai_epi32(_mm_slli_epi32(_mm_loadu_si128((const __m128i *)places), 16), 16);
}

static void put_places(struct nsp_bytes *out, const uint32_t *places, size_t count, unsigned width)
{
    NSP_RESERVE(out, count * width + sizeof *places);
    uint8_t *at = out->items + out->count;
    out->count += count * width;
    size_t i = 0;
    for (; width == 2 && i + 8 <= count; i += 8, at += 16)
        _mm_storeu_si128((__m128i *)at, _mm_packs_epi32(load_as_signed(places + i),
                                                        load_as_signed(places + i + 4)));
    for (; i < count; i++, at += width)
        memcpy(at, places + i, sizeof *places);
}

static void put_notes(struct nsp_piece_encoder *encoder, const struct nsp_piece *piece)
{
    struct nsp_flow_point *point = &encoder->head.end;
    uint64_t done = 0;
    for (size_t i = 0; i < piece->note_count; i++) {
        const struct nsp_note *note = &piece->notes[i];
        assert(note->after >= done && note->after <= piece->instructions);
        nsp_put_uleb(&encoder->notes, (note->after - done) << KIND_BITS | note->kind);
        pass_instructions(point, note->after - done);
        done = note->after;
        uint64_t before = last_step(point);
        nsp_flow_point_pass(point, note);
        if (note->kind == NSP_NOTE_GAP)
            nsp_put_string(&encoder->texts, note->text ? note->text : "");
        else
            nsp_put_uleb(&encoder->values,
                         note->kind == NSP_NOTE_TIME ? point->step - before : note->value);
    }
    pass_instructions(point, piece->instructions - done);
}

void nsp_piece_encoder_add(struct nsp_piece_encoder *encoder, const struct nsp_piece *piece)
{
    assert(piece->instructions <= NSP_MOST_PIECE_INSTRUCTIONS);
    size_t outcome_bytes = (piece->outcome_count + 7) / 8;
    nsp_put_uleb(&encoder->pieces, piece->instructions);
    nsp_put_uleb(&encoder->pieces, outcome_bytes);
    nsp_put_uleb(&encoder->pieces, piece->place_count);
    nsp_put_uleb(&encoder->pieces, piece->note_count);
    nsp_put_bytes(&encoder->outcomes, piece->outcomes, outcome_bytes);
    put_places(&encoder->places, piece->places, piece->place_count, encoder->width);
    put_notes(encoder, piece);
}

size_t nsp_piece_encoder_finish(struct nsp_piece_encoder *encoder,
                                struct nsp_block blocks[NSP_MAX_BLOCKS])
{
    const struct nsp_piece_chunk_head *head = &encoder->head;
    const struct nsp_flow_point *start = &head->start;
    uint64_t numbers[] = {head->track,    head->pid,       head->tid,
                          encoder->width, start->items,    start->instructions,
                          start->cpu + 1, start->step + 1, start->instructions - start->timed_at,
                          start->held};
    encoder->packed_head.count = 0;
    for (size_t i = 0; i < NSP_LENGTH(numbers); i++)
        nsp_put_uleb(&encoder->packed_head, numbers[i]);
    nsp_put_string(&encoder->packed_head, head->name);
    blocks[HEAD] = (struct nsp_block){&encoder->packed_head, NSP_PACK_REPEATS};
    blocks[PIECES] = (struct nsp_block){&encoder->pieces, NSP_PACK_REPEATS};
    blocks[OUTCOMES] = (struct nsp_block){&encoder->outcomes, NSP_PACK_REPEATS};
    blocks[PLACES] = (struct nsp_block){&encoder->places, NSP_PACK_REPEATS};
    blocks[NOTES] = (struct nsp_block){&encoder->notes, NSP_PACK_REPEATS};
    blocks[VALUES] = (struct nsp_block){&encoder->values, NSP_PACK_REPEATS};
    blocks[TEXTS] = (struct nsp_block){&encoder->texts, NSP_PACK_REPEATS};
    return BLOCKS;
}

void nsp_piece_encoder_clear(struct nsp_piece_encoder *encoder)
{
    encoder->head.start = encoder->head.end;
    encoder->pieces.count = encoder->outcomes.count = encoder->places.count = 0;
    encoder->notes.count = encoder->values.count = encoder->texts.count = 0;
}

void nsp_piece_encoder_release(struct nsp_piece_encoder *encoder)
{
    nsp_piece_encoder_clear(encoder);
    NSP_RELEASE(&encoder->packed_head);
    NSP_RELEASE(&encoder->pieces);
    NSP_RELEASE(&encoder->outcomes);
    NSP_RELEASE(&encoder->places);
    NSP_RELEASE(&encoder->notes);
    NSP_RELEASE(&encoder->values);
    NSP_RELEASE(&encoder->texts);
}

/* Returns the width of a place, or 0 if the head is invalid. */
static unsigned read_head(struct nsp_reader *block, struct nsp_piece_chunk_head *head)
{
    struct nsp_flow_point *start = &head->start;
    head->track = nsp_read_uleb(block);
    head->pid = (uint32_t)nsp_read_uleb(block);
    head->tid = (uint32_t)nsp_read_uleb(block);
    uint64_t width = nsp_read_uleb(block);
    start->items = nsp_read_uleb(block);
    start->instructions = nsp_read_uleb(block);
    start->cpu = nsp_read_uleb(block) - 1;
    start->step = nsp_read_uleb(block) - 1;
    start->timed_at = start->instructions - nsp_read_uleb(block);
    start->held = nsp_read_uleb(block);
    head->name = nsp_read_string(block);
    head->end = *start;
    bool valid = !block->failed && (width == 1 || width == 2 || width == 4) &&
                 start->items < MOST_ITEMS && start->instructions <= start->items &&
                 start->timed_at <= start->instructions && last_step(start) <= INT64_MAX;
    return valid ? (unsigned)width : 0;
}

static bool read_notes(struct nsp_piece_chunk *pieces, const struct nsp_stored_piece *piece,
                       struct nsp_reader *blocks)
{
    struct nsp_flow_point *point = &pieces->head.end;
    uint64_t done = 0;
    for (size_t i = 0; i < piece->note_count; i++) {
        uint64_t token = nsp_read_uleb(&blocks[NOTES]), distance = token >> KIND_BITS;
        if (blocks[NOTES].failed || distance > piece->instructions - done)
            return false;
        done += distance;
        pass_instructions(point, distance);
        struct nsp_note note = {.after = done, .kind = token & ((1U << KIND_BITS) - 1)};
        if (note.kind == NSP_NOTE_GAP)
            note.text = nsp_read_string(&blocks[TEXTS]);
        else
            note.value = nsp_read_uleb(&blocks[VALUES]);
        if (note.kind == NSP_NOTE_TIME) {
            if (note.value > INT64_MAX - last_step(point))
                return false;
            note.value += last_step(point);
        }
        nsp_flow_point_pass(point, &note);
        NSP_PUSH(&pieces->notes, note);
    }
    pass_instructions(point, piece->instructions - done);
    return !blocks[TEXTS].failed && !blocks[VALUES].failed;
}

static bool read_piece(struct nsp_piece_chunk *pieces, unsigned width, struct nsp_reader *blocks)
{
    struct nsp_stored_piece piece = {.start = pieces->head.end, .width = width};
    piece.instructions = nsp_read_uleb(&blocks[PIECES]);
    uint64_t outcome_bytes = nsp_read_uleb(&blocks[PIECES]);
    piece.place_count = nsp_read_uleb(&blocks[PIECES]);
    piece.note_count = nsp_read_uleb(&blocks[PIECES]);
    if (blocks[PIECES].failed || piece.instructions > NSP_MOST_PIECE_INSTRUCTIONS ||
        outcome_bytes > nsp_reader_left(&blocks[OUTCOMES]) ||
        piece.place_count > nsp_reader_left(&blocks[PLACES]) / width ||
        piece.note_count > NSP_MOST_CHUNK_NOTES - pieces->notes.count ||
        pieces->pieces.count == NSP_MOST_CHUNK_NOTES)
        return false;
    piece.outcome_count = outcome_bytes * 8;
    piece.outcomes = nsp_read_bytes(&blocks[OUTCOMES], outcome_bytes);
    piece.places = nsp_read_bytes(&blocks[PLACES], piece.place_count * width);
    NSP_PUSH(&pieces->pieces, piece);
    return read_notes(pieces, &piece, blocks) &&
           pieces->head.end.items - pieces->head.start.items <= NSP_MOST_CHUNK_ITEMS;
}

struct nsp_error *nsp_piece_chunk_read(struct nsp_piece_chunk *pieces,
                                       const struct nsp_chunk *chunk)
{
    struct nsp_reader blocks[NSP_MAX_BLOCKS];
    memcpy(blocks, chunk->blocks, sizeof blocks);
    pieces->pieces.count = pieces->notes.count = 0;
    NSP_RESERVE(&pieces->notes, 1);
    unsigned width = read_head(&blocks[HEAD], &pieces->head);
    bool valid = width;
    while (valid && nsp_reader_left(&blocks[PIECES]))
        valid = read_piece(pieces, width, blocks);
    if (!valid) {
        pieces->pieces.count = pieces->notes.count = 0;
        return nsp_error_create("its %s invalid", width ? "pieces are" : "head is");
    }
    const struct nsp_note *notes = pieces->notes.items;
    NSP_EACH (piece, &pieces->pieces) {
        piece->notes = notes;
        notes += piece->note_count;
    }
    return NULL;
}

void nsp_piece_chunk_deinit(struct nsp_piece_chunk *pieces)
{
    NSP_RELEASE(&pieces->pieces);
    NSP_RELEASE(&pieces->notes);
}
