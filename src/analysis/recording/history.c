#include "analysis/recording/history.h"

#include "analysis/recording/recording_instructions.h"
#include "analysis/recording/recording_state.h"
#include "events/lane.h"

#define CHUNK_UPKEEP 96 /* Bytes: its header, the allocator's, and its place in the list. */
#define MOST_MARKS 65536

/* This much is kept however old it is, since a core dump can hide a crash for many seconds. */
#define SMALL_HISTORY ((size_t)16 << 20)

struct nsp_history_chunk {
    uint32_t users; /* Atomic. */
    uint32_t type;
    uint64_t track, step, end_step;
    size_t size;
    uint8_t payload[];
};

static void release_chunk(struct nsp_history_chunk *chunk)
{
    if (!__atomic_sub_fetch(&chunk->users, 1, __ATOMIC_ACQ_REL))
        free(chunk);
}

static void release_chunks(struct nsp_history_chunks *chunks)
{
    NSP_EACH (chunk, chunks)
        release_chunk(*chunk);
    NSP_RELEASE(chunks);
}

static struct nsp_history_chunk *chunk_at(uint64_t offset)
{
    return (struct nsp_history_chunk *)(uintptr_t)offset;
}

static void drop_old_chunks(struct nsp_history *history)
{
    size_t dropped = 0;
    for (; dropped + 1 < history->chunks.count; dropped++) {
        struct nsp_history_chunk *chunk = history->chunks.items[dropped];
        bool is_old = chunk->end_step + history->kept_steps < history->latest;
        if (history->size <= history->budget && (!is_old || history->size <= SMALL_HISTORY))
            break;
        history->horizon = NSP_MAX(history->horizon, chunk->end_step);
        history->size -= CHUNK_UPKEEP + chunk->size;
        release_chunk(chunk);
    }
    NSP_ERASE(&history->chunks, 0, dropped);
}

void nsp_history_add_chunk(struct nsp_history *history, struct nsp_chunk_entry entry,
                           uint64_t end_step, const struct nsp_block *blocks, size_t count)
{
    history->payload.count = 0;
    nsp_pack_blocks(&history->packer, blocks, count, &history->payload);
    struct nsp_history_chunk *chunk = nsp_resize(NULL, 1, sizeof *chunk + history->payload.count);
    *chunk = (struct nsp_history_chunk){1,          entry.type, entry.track,
                                        entry.step, end_step,   history->payload.count};
    memcpy(chunk->payload, history->payload.items, chunk->size);
    if (entry.type == NSP_CHUNK_CODE || entry.type == NSP_CHUNK_SOURCES) {
        NSP_PUSH(&history->code, chunk);
        return;
    }
    NSP_PUSH(&history->chunks, chunk);
    history->size += CHUNK_UPKEEP + chunk->size;
    /* Very many chunks are dropped a few at a time, since the rest must move up. */
    if (++history->unchecked > history->chunks.count / 256) {
        history->unchecked = 0;
        drop_old_chunks(history);
    }
}

void nsp_history_add_mark(struct nsp_history *history, struct nsp_history_mark mark)
{
    if (history->marks.count == history->marks.capacity) {
        size_t kept = 0, excess = history->marks.count >= MOST_MARKS ? history->marks.count / 2 : 0;
        NSP_EACH (old, &history->marks) {
            if (old < history->marks.items + excess)
                history->horizon = NSP_MAX(history->horizon, old->step + 1);
            if (old->step >= history->horizon)
                history->marks.items[kept++] = *old;
            else
                NSP_RELEASE(&old->death.functions);
        }
        history->marks.count = kept;
    }
    NSP_PUSH(&history->marks, mark);
}

void nsp_history_deinit(struct nsp_history *history)
{
    release_chunks(&history->chunks);
    release_chunks(&history->code);
    NSP_EACH (mark, &history->marks)
        NSP_RELEASE(&mark->death.functions);
    NSP_RELEASE(&history->marks);
    NSP_RELEASE(&history->payload);
    nsp_packer_deinit(&history->packer);
}

/* The type holds the order of arrival, since a chunk may take no time. */
static int by_track(const void *left, const void *right)
{
    const struct nsp_chunk_entry *a = left, *b = right;
    return a->track != b->track ? NSP_COMPARE(a->track, b->track) : NSP_COMPARE(a->type, b->type);
}

/* To their marks. */
static struct nsp_map deaths_by_track(const struct nsp_snapshot *snapshot)
{
    struct nsp_map deaths = {0};
    NSP_EACH (mark, &snapshot->marks)
        if (mark->died)
            nsp_map_put(&deaths, mark->death.track, (uintptr_t)mark);
    return deaths;
}

/* Of a thread with that death, which may be NULL. */
static uint64_t first_step(const struct nsp_snapshot *snapshot,
                           const struct nsp_history_mark *death)
{
    return death ? NSP_MIN(snapshot->from, death->step - death->lead_in) : snapshot->from;
}

struct nsp_snapshot nsp_history_snapshot(const struct nsp_history *history, uint64_t from,
                                         uint64_t to)
{
    struct nsp_snapshot snapshot = {.from = NSP_MIN(NSP_MAX(from, history->horizon), to), .to = to};
    NSP_EACH (mark, &history->marks) {
        if (mark->step < snapshot.from || (mark->step >= to && !mark->lost_events))
            continue;
        NSP_PUSH(&snapshot.marks, *mark);
        struct nsp_trace_death *copy = &NSP_LAST(&snapshot.marks).death;
        memset(&copy->functions, 0, sizeof copy->functions);
        NSP_EACH (function, &mark->death.functions)
            NSP_PUSH(&copy->functions, *function);
    }
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map deaths = deaths_by_track(&snapshot);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map taken = {0}; /* The tracks that have a chunk. */
    for (uint32_t i = 0; i < history->chunks.count; i++) {
        struct nsp_history_chunk *chunk = history->chunks.items[i];
        uint64_t first = first_step(&snapshot, nsp_map_get_pointer(&deaths, chunk->track));
        if (chunk->step >= to || (chunk->end_step < first && !nsp_map_get(&taken, chunk->track)))
            continue;
        nsp_map_put(&taken, chunk->track, 1);
        __atomic_fetch_add(&chunk->users, 1, __ATOMIC_RELAXED);
        NSP_PUSH(&snapshot.chunks, {i, chunk->track, chunk->step, (uintptr_t)chunk});
        snapshot.size += chunk->size;
    }
    NSP_SORT(&snapshot.chunks, by_track);
    NSP_EACH (chunk, &history->code) {
        __atomic_fetch_add(&(*chunk)->users, 1, __ATOMIC_RELAXED);
        NSP_PUSH(&snapshot.code, *chunk);
    }
    return snapshot;
}

static struct nsp_error *read_chunk(void *unpacker, uint64_t offset, struct nsp_chunk *chunk)
{
    const struct nsp_history_chunk *kept = chunk_at(offset);
    return nsp_unpack_blocks(unpacker, nsp_reader_over(kept->payload, kept->size), chunk->blocks);
}

/* `death` may be NULL. */
static void replay_thread(struct nsp_lane *lane, const struct nsp_trace_death *death,
                          struct nsp_recording *recording)
{
    const struct nsp_timeline_head *head = &lane->timeline.head;
    struct nsp_track *track = NULL;
    for (struct nsp_event_run run; (run = nsp_lane_next(lane)).count;) {
        if (!track)
            track = nsp_track_begin(recording, head->pid, head->tid, head->name, lane->start);
        nsp_track_append(track, run.items, run.count);
    }
    if (track && death)
        nsp_track_add_death(track, death);
    if (track)
        nsp_track_end(track, head->name);
}

/* For chunks that never left memory, and so cannot be damaged. */
static struct nsp_chunk unpack(struct nsp_unpacker *unpacker, const struct nsp_history_chunk *kept)
{
    struct nsp_chunk chunk = {0};
    nsp_error_destroy(read_chunk(unpacker, (uintptr_t)kept, &chunk));
    return chunk;
}

void nsp_snapshot_write_code(const struct nsp_snapshot *snapshot, struct nsp_recording *recording)
{
    NSP_CLEANUP(nsp_unpacker_deinit) struct nsp_unpacker unpacker = {0};
    NSP_EACH (kept, &snapshot->code) {
        struct nsp_chunk chunk = unpack(&unpacker, *kept);
        struct nsp_bytes bytes[NSP_MAX_BLOCKS];
        struct nsp_block blocks[NSP_MAX_BLOCKS];
        for (size_t i = 0; i < NSP_MAX_BLOCKS; i++) {
            bytes[i] = (struct nsp_bytes){(uint8_t *)chunk.blocks[i].data, chunk.blocks[i].size, 0};
            blocks[i] = (struct nsp_block){&bytes[i], NSP_PACK_REPEATS};
        }
        nsp_recording_put_code(recording, (*kept)->type, blocks, NSP_MAX_BLOCKS);
    }
}

static void copy_piece(struct nsp_track *track, const struct nsp_stored_piece *stored)
{
    NSP_AUTO_FREE uint64_t *outcomes = nsp_alloc(stored->outcome_count / 64 + 1, sizeof *outcomes);
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(stored->place_count, sizeof *places);
    if (stored->outcome_count)
        memcpy(outcomes, stored->outcomes, stored->outcome_count / 8);
    for (size_t i = 0; i < stored->place_count; i++)
        places[i] = nsp_stored_place(stored->places + i * stored->width, stored->width);
    nsp_track_add_piece(
        track, &(struct nsp_piece){stored->instructions, outcomes, stored->outcome_count, places,
                                   stored->place_count, stored->notes, stored->note_count});
}

static uint64_t step_or(const struct nsp_flow_point *point, uint64_t otherwise)
{
    return point->step == NSP_NOT_KNOWN ? otherwise : point->step;
}

/* Keeps whole pieces, so a little more than the snapshot's time. `death` may be NULL. */
static void replay_pieces(const struct nsp_snapshot *snapshot, struct nsp_lane_source source,
                          const struct nsp_history_mark *death, struct nsp_recording *recording)
{
    NSP_CLEANUP(nsp_piece_chunk_deinit) struct nsp_piece_chunk read = {0};
    struct nsp_track *track = NULL;
    for (size_t i = 0; i < source.count; i++) {
        const struct nsp_history_chunk *kept = chunk_at(source.chunks[i].offset);
        if (kept->type != NSP_CHUNK_PIECES) /* Its timeline has only its waits. */
            continue;
        struct nsp_chunk chunk = unpack(source.context, kept);
        nsp_error_destroy(nsp_piece_chunk_read(&read, &chunk));
        NSP_EACH (piece, &read.pieces) {
            bool is_last = piece == &NSP_LAST(&read.pieces);
            uint64_t start = step_or(&piece->start, kept->step);
            uint64_t end = is_last ? kept->end_step : step_or(&piece[1].start, kept->step);
            if (end < first_step(snapshot, death) || start >= snapshot->to)
                continue;
            if (!track)
                track =
                    nsp_track_begin(recording, read.head.pid, read.head.tid, read.head.name, start);
            copy_piece(track, piece);
        }
    }
    if (track && death)
        nsp_track_add_death(track, &death->death);
    if (track)
        nsp_track_end(track, read.head.name);
}

void nsp_snapshot_replay(const struct nsp_snapshot *snapshot, struct nsp_recording *recording)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map deaths = deaths_by_track(snapshot);
    NSP_EACH (mark, &snapshot->marks) {
        nsp_recording_add_lost(recording, mark->lost_events);
        if (mark->held_steps)
            nsp_recording_add_held(recording, mark->held_steps);
    }
    NSP_CLEANUP(nsp_unpacker_deinit) struct nsp_unpacker unpacker = {0};
    struct nsp_sieve sieve = {.costs = recording->profile.costs,
                              .function_count = recording->function_count};
    const struct nsp_chunk_entry *chunks = snapshot->chunks.items;
    for (size_t first = 0, end = 0; first < snapshot->chunks.count; first = end) {
        while (end < snapshot->chunks.count && chunks[end].track == chunks[first].track)
            end++;
        struct nsp_lane_source source = {.chunks = chunks + first,
                                         .count = end - first,
                                         .read = read_chunk,
                                         .context = &unpacker,
                                         .open_until = chunk_at(chunks[end - 1].offset)->end_step};
        const struct nsp_history_mark *death = nsp_map_get_pointer(&deaths, chunks[first].track);
        if (snapshot->code.count) {
            replay_pieces(snapshot, source, death, recording);
            continue;
        }
        NSP_CLEANUP(nsp_lane_deinit) struct nsp_lane lane = {0};
        nsp_lane_init(&lane, &sieve, source, snapshot->from, snapshot->to);
        replay_thread(&lane, death ? &death->death : NULL, recording);
    }
}

void nsp_snapshot_deinit(struct nsp_snapshot *snapshot)
{
    NSP_EACH (entry, &snapshot->chunks)
        release_chunk(chunk_at(entry->offset));
    NSP_EACH (mark, &snapshot->marks)
        NSP_RELEASE(&mark->death.functions);
    release_chunks(&snapshot->code);
    NSP_RELEASE(&snapshot->chunks);
    NSP_RELEASE(&snapshot->marks);
}
