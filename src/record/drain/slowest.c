#include "record/drain/slowest.h"

#include <zstd.h>

#include "base/heap.h"
#include "base/map.h"

enum {
    PARCEL_BYTES = 1 << 20 /* Most calls are dropped before they fill one, and cost no packing. */
};

/* Pieces, each followed by its notes, outcomes and places. The notes' texts are constants. */
struct parcel {
    void *packed;
    size_t packed_size, size;
};

struct call {
    struct thread *thread;
    uint64_t serial; /* Orders a thread's calls. */
    uint64_t start, end, held;
    struct NSP_VECTOR(struct parcel) parcels;
    struct nsp_bytes rest;
    bool is_at_signal;
};

struct thread {
    struct nsp_track *track;
    struct call open;
    size_t kept;
    bool has_ended;
    char *name;
};

struct nsp_slowest {
    size_t most;
    uint64_t seen;
    struct nsp_map threads;                 /* By track. */
    struct NSP_VECTOR(struct call) kept;    /* A heap, with the quickest first. */
    struct NSP_VECTOR(struct call) crashed; /* Kept besides. */
    ZSTD_CCtx *packer;
};

struct nsp_slowest *nsp_slowest_create(size_t most)
{
    struct nsp_slowest *slowest = nsp_alloc(1, sizeof *slowest);
    slowest->most = most;
    slowest->packer = ZSTD_createCCtx();
    if (!slowest->packer)
        nsp_out_of_memory();
    return slowest;
}

static uint64_t steps_of(const struct call *call)
{
    return call->end - call->start - NSP_MIN(call->held, call->end - call->start);
}

static void pack_rest(struct nsp_slowest *slowest, struct call *call)
{
    size_t room = ZSTD_compressBound(call->rest.count);
    NSP_AUTO_FREE void *packed = nsp_alloc(room, 1);
    size_t size =
        ZSTD_compressCCtx(slowest->packer, packed, room, call->rest.items, call->rest.count, 1);
    if (ZSTD_isError(size))
        return;
    NSP_PUSH(&call->parcels, {nsp_duplicate(packed, size), size, call->rest.count});
    call->rest.count = 0;
}

/* Keeps the buffer. */
static void empty_call(struct call *call)
{
    NSP_EACH (parcel, &call->parcels)
        free(parcel->packed);
    NSP_RELEASE(&call->parcels);
    call->rest.count = call->start = call->end = call->held = 0;
    call->is_at_signal = false;
}

static void end_if_unneeded(struct thread *thread)
{
    if (!thread->has_ended || thread->kept)
        return;
    nsp_track_end(thread->track, thread->name);
    NSP_RELEASE(&thread->open.rest);
    free(thread->name);
    free(thread);
}

static void release_call(struct call *call)
{
    empty_call(call);
    NSP_RELEASE(&call->rest);
    call->thread->kept--;
    end_if_unneeded(call->thread);
}

static bool is_quicker(struct call a, struct call b)
{
    return steps_of(&a) < steps_of(&b);
}

static void keep(struct nsp_slowest *slowest, struct call call)
{
    if (slowest->kept.count == slowest->most) {
        release_call(slowest->kept.items);
        NSP_HEAP_POP(&slowest->kept, is_quicker);
    }
    NSP_HEAP_PUSH(&slowest->kept, is_quicker, call);
}

static void end_call(struct nsp_slowest *slowest, struct thread *thread)
{
    struct call *call = &thread->open;
    if (!call->rest.count && !call->parcels.count)
        return;
    call->serial = slowest->seen++;
    if (!call->is_at_signal && slowest->kept.count == slowest->most &&
        steps_of(call) <= steps_of(slowest->kept.items)) {
        empty_call(call);
        return;
    }
    thread->kept++;
    if (call->is_at_signal)
        NSP_PUSH(&slowest->crashed, *call);
    else
        keep(slowest, *call);
    *call = (struct call){.thread = thread};
}

static struct thread *thread_of(struct nsp_slowest *slowest, struct nsp_track *track)
{
    struct thread *thread = nsp_map_get_pointer(&slowest->threads, (uintptr_t)track);
    if (thread)
        return thread;
    thread = nsp_alloc(1, sizeof *thread);
    *thread = (struct thread){.track = track, .open = {.thread = thread}};
    nsp_map_put(&slowest->threads, (uintptr_t)track, (uintptr_t)thread);
    return thread;
}

static size_t outcome_words(const struct nsp_piece *piece)
{
    return (piece->outcome_count + 63) / 64;
}

void nsp_slowest_add_piece(struct nsp_slowest *slowest, struct nsp_track *track,
                           const struct nsp_piece *piece)
{
    if (!piece->instructions && !piece->note_count)
        return;
    struct thread *thread = thread_of(slowest, track);
    struct call *call = &thread->open;
    nsp_put_bytes(&call->rest, piece, sizeof *piece);
    nsp_put_bytes(&call->rest, piece->notes, piece->note_count * sizeof *piece->notes);
    nsp_put_bytes(&call->rest, piece->outcomes, outcome_words(piece) * sizeof *piece->outcomes);
    nsp_put_bytes(&call->rest, piece->places, piece->place_count * sizeof *piece->places);
    if (piece->place_count % 2)
        nsp_put_fixed(&call->rest, 0, sizeof *piece->places);
    if (call->rest.count >= PARCEL_BYTES)
        pack_rest(slowest, call);
    call->is_at_signal = nsp_piece_ends_at_signal(piece, call->is_at_signal);
    bool ends = false;
    for (const struct nsp_note *note = piece->notes; note < piece->notes + piece->note_count;
         note++) {
        call->held += note->kind == NSP_NOTE_HELD && call->start ? note->value : 0;
        call->end = note->kind == NSP_NOTE_TIME ? note->value : call->end;
        call->start = call->start ? call->start : call->end;
        ends |= note->kind == NSP_NOTE_FILTERED || note->kind == NSP_NOTE_GAP;
    }
    call->is_at_signal &= !ends; /* Its handler ran untraced. */
    if (ends)
        end_call(slowest, thread);
}

void nsp_slowest_end_track(struct nsp_slowest *slowest, struct nsp_track *track, const char *name)
{
    struct thread *thread = thread_of(slowest, track);
    end_call(slowest, thread);
    nsp_map_remove(&slowest->threads, (uintptr_t)track);
    thread->has_ended = true;
    thread->name = name ? nsp_strdup(name) : NULL;
    end_if_unneeded(thread);
}

/* Returns the number of instructions. */
static uint64_t write_pieces(struct nsp_track *track, const uint8_t *bytes, size_t size)
{
    uint64_t instructions = 0;
    for (const uint8_t *at = bytes; size && at < bytes + size;) {
        struct nsp_piece piece = *(const struct nsp_piece *)at;
        piece.notes = (const struct nsp_note *)(at + sizeof piece);
        piece.outcomes = (const uint64_t *)(piece.notes + piece.note_count);
        piece.places = (const uint32_t *)(piece.outcomes + outcome_words(&piece));
        at = (const uint8_t *)(piece.places + piece.place_count + piece.place_count % 2);
        nsp_track_add_piece(track, &piece);
        instructions += piece.instructions;
    }
    return instructions;
}

static int compare_calls(const void *left, const void *right)
{
    return NSP_COMPARE(((const struct call *)left)->serial, ((const struct call *)right)->serial);
}

uint64_t nsp_slowest_finish(struct nsp_slowest *slowest)
{
    uint64_t instructions = 0;
    NSP_EACH (call, &slowest->crashed)
        NSP_PUSH(&slowest->kept, *call);
    NSP_RELEASE(&slowest->crashed);
    NSP_SORT(&slowest->kept, compare_calls);
    NSP_EACH (call, &slowest->kept) {
        NSP_EACH (parcel, &call->parcels) {
            NSP_AUTO_FREE uint8_t *bytes = nsp_alloc(parcel->size, 1);
            size_t size = ZSTD_decompress(bytes, parcel->size, parcel->packed, parcel->packed_size);
            instructions += write_pieces(call->thread->track, bytes, ZSTD_isError(size) ? 0 : size);
        }
        instructions += write_pieces(call->thread->track, call->rest.items, call->rest.count);
        release_call(call);
    }
    NSP_RELEASE(&slowest->kept);
    nsp_map_deinit(&slowest->threads);
    ZSTD_freeCCtx(slowest->packer);
    free(slowest);
    return instructions;
}
