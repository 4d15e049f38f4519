#include "query/flow/instructions.h"

/* The point just after a time note, but with the steps that were held before it. */
struct tick {
    uint64_t items, instructions, step, held;
};

struct loaded_chunk {
    const struct nsp_chunk_entry *entry; /* NULL while there is none. */
    struct nsp_trace_file *file;
    struct nsp_piece_chunk contents;
    struct NSP_VECTOR(struct tick) ticks;
    char *damage;
};

struct nsp_flow_reader {
    const struct nsp_instructions *instructions;
    struct nsp_run_cache cache;
    /* Neighbours take turns, so that a look at the next chunk's first time leaves this one be. */
    struct loaded_chunk loaded[2];

    const struct nsp_chunk_entry *entries; /* The thread's. */
    size_t entry_count;
    uint64_t items;
    size_t next_chunk, end_chunk, next_piece, end_piece;
    struct loaded_chunk *current;
    struct nsp_walker walker;
};

struct nsp_flow_reader *nsp_flow_reader_create(const struct nsp_instructions *instructions)
{
    struct nsp_flow_reader *reader = nsp_alloc(1, sizeof *reader);
    reader->instructions = instructions;
    nsp_run_cache_init(&reader->cache, &instructions->code);
    for (size_t i = 0; i < NSP_LENGTH(reader->loaded); i++)
        reader->loaded[i].file = nsp_trace_file_borrow(nsp_summary_file(instructions->summary));
    return reader;
}

void nsp_flow_reader_destroy(struct nsp_flow_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < NSP_LENGTH(reader->loaded); i++) {
        nsp_trace_file_close(reader->loaded[i].file);
        nsp_piece_chunk_deinit(&reader->loaded[i].contents);
        NSP_RELEASE(&reader->loaded[i].ticks);
        free(reader->loaded[i].damage);
    }
    nsp_run_cache_deinit(&reader->cache);
    free(reader);
}

struct nsp_run_cache *nsp_flow_reader_runs(struct nsp_flow_reader *reader)
{
    return &reader->cache;
}

static void list_ticks(struct loaded_chunk *loaded)
{
    NSP_EACH (piece, &loaded->contents.pieces) {
        uint64_t notes = 0, held = piece->start.held;
        for (const struct nsp_note *note = piece->notes; note < piece->notes + piece->note_count;
             note++) {
            notes += nsp_note_is_item(note);
            held += note->kind == NSP_NOTE_HELD ? note->value : 0;
            if (note->kind != NSP_NOTE_TIME)
                continue;
            NSP_PUSH(&loaded->ticks, {piece->start.items + note->after + notes,
                                      piece->start.instructions + note->after, note->value, held});
            held = 0;
        }
    }
}

/* The ids that the index gives to a chunk start here, and end where the next one's start. */
static uint64_t first_id(const struct nsp_flow_reader *reader, size_t chunk)
{
    if (chunk >= reader->entry_count)
        return reader->items;
    return chunk ? NSP_MIN(reader->entries[chunk].step, reader->items) : 0;
}

static struct nsp_error *read_chunk(const struct nsp_flow_reader *reader, size_t index,
                                    struct loaded_chunk *loaded)
{
    struct nsp_chunk chunk = {0};
    NSP_TRY(nsp_trace_file_read(loaded->file, loaded->entry->offset, NSP_CHUNK_PIECES, &chunk));
    const struct nsp_piece_chunk_head *head = &loaded->contents.head;
    struct nsp_error *err = nsp_piece_chunk_read(&loaded->contents, &chunk);
    if (!err && (head->start.items != first_id(reader, index) ||
                 head->end.items != first_id(reader, index + 1)))
        err = nsp_error_create("the index disagrees with it");
    return err ? nsp_error_in_chunk(err, loaded->entry->offset) : NULL;
}

/* A damaged one is left with a single piece, which stands for all of its ids. */
static struct loaded_chunk *load(struct nsp_flow_reader *reader, size_t index)
{
    struct loaded_chunk *loaded = &reader->loaded[index % 2];
    if (loaded->entry == &reader->entries[index])
        return loaded;
    loaded->entry = &reader->entries[index];
    loaded->ticks.count = 0;
    free(loaded->damage);
    struct nsp_error *err = read_chunk(reader, index, loaded);
    loaded->damage = err ? nsp_format("the trace is corrupt: %s", err->message) : NULL;
    nsp_error_destroy(err);
    if (!loaded->damage) {
        list_ticks(loaded);
        return loaded;
    }
    struct nsp_stored_piece lost = {.start = NSP_FLOW_START};
    lost.start.items = first_id(reader, index);
    lost.instructions = NSP_MAX(first_id(reader, index + 1), lost.start.items) - lost.start.items;
    loaded->contents.pieces.count = 0;
    NSP_PUSH(&loaded->contents.pieces, lost);
    return loaded;
}

static void enter_next_chunk(struct nsp_flow_reader *reader)
{
    reader->current = load(reader, reader->next_chunk++);
    reader->next_piece = 0;
    reader->end_piece = reader->current->contents.pieces.count;
}

void nsp_flow_reader_seek(struct nsp_flow_reader *reader, size_t thread, size_t first, size_t end)
{
    reader->entries = nsp_instructions_chunks(reader->instructions, thread, &reader->entry_count);
    reader->items = reader->instructions->summary->threads.items[thread].items;
    reader->next_chunk = first;
    reader->end_chunk = NSP_MIN(end, reader->entry_count);
    reader->next_piece = reader->end_piece = 0;
    reader->current = NULL;
    nsp_walker_start(&reader->walker, &reader->cache, &(struct nsp_stored_piece){0});
}

void nsp_flow_reader_seek_piece(struct nsp_flow_reader *reader, size_t thread, uint64_t id)
{
    nsp_flow_reader_seek(reader, thread, 0, 0);
    if (!reader->entry_count)
        return;
    reader->next_chunk =
        nsp_last_at_most(&reader->entries->step, reader->entry_count, sizeof *reader->entries, id);
    enter_next_chunk(reader);
    const struct nsp_stored_piece *pieces = reader->current->contents.pieces.items;
    reader->next_piece = nsp_last_at_most(pieces, reader->end_piece, sizeof *pieces, id);
    reader->end_piece = NSP_MIN(reader->end_piece, reader->next_piece + 1);
}

bool nsp_flow_reader_next(struct nsp_flow_reader *reader, struct nsp_leg *leg)
{
    while (!nsp_walker_next(&reader->walker, leg)) {
        if (reader->next_piece < reader->end_piece)
            nsp_walker_start(&reader->walker, &reader->cache,
                             &reader->current->contents.pieces.items[reader->next_piece++]);
        else if (reader->next_chunk < reader->end_chunk)
            enter_next_chunk(reader);
        else
            return false;
    }
    if (NSP_UNLIKELY(reader->current->damage))
        leg->damage = reader->current->damage;
    return true;
}

/* It looks no further than the next chunk. */
static const struct tick *next_tick(struct nsp_flow_reader *reader, uint64_t items)
{
    const struct loaded_chunk *loaded = reader->current;
    const struct tick *ticks = loaded->ticks.items;
    if (loaded->ticks.count && NSP_LAST(&loaded->ticks).items > items) {
        size_t at = nsp_last_at_most(ticks, loaded->ticks.count, sizeof *ticks, items);
        return &ticks[at + (ticks[at].items <= items)];
    }
    loaded = reader->next_chunk < reader->entry_count ? load(reader, reader->next_chunk) : NULL;
    return loaded && loaded->ticks.count ? loaded->ticks.items : NULL;
}

struct nsp_pace nsp_flow_reader_pace(struct nsp_flow_reader *reader,
                                     const struct nsp_flow_point *point)
{
    struct nsp_pace pace = {.step = point->step, .timed_at = point->timed_at};
    const struct tick *next = point->step == NSP_NOT_KNOWN ? NULL : next_tick(reader, point->items);
    if (!next || next->step < point->step)
        return pace;
    uint64_t steps = next->step - point->step, held = NSP_MIN(next->held, steps);
    pace.held = NSP_MIN(point->held, held);
    if (next->instructions > point->timed_at)
        pace.per_instruction =
            (double)(steps - held) / (double)(next->instructions - point->timed_at);
    return pace;
}
