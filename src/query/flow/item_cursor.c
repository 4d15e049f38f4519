#include "query/flow/item_cursor.h"

/* A leg of the decoded piece, with at least one item. */
struct segment {
    struct nsp_flow_point start; /* First, so that segments can be searched by id. */
    uint64_t items;
    size_t first_run, run_count;
    const struct nsp_note *note;
    const char *damage;
    struct nsp_pace pace;
};

struct nsp_item_cursor {
    struct nsp_trace *trace;
    size_t thread;
    uint64_t count;
    uint64_t place; /* The id plus 1: 0 before the first item, and count + 1 after the last. */
    struct nsp_flow_reader *reader;
    struct nsp_map infos; /* By an instruction's bytes. */

    struct NSP_VECTOR(struct segment) segments;
    struct NSP_VECTOR(const struct nsp_code_run *) runs;
    const struct segment *segment; /* NULL outside the list. */
    size_t run;                    /* In `runs`. */
    uint64_t run_id;               /* Of its first instruction. */
    struct nsp_item item;
};

struct nsp_error *nsp_item_cursor_open(struct nsp_trace *trace, size_t thread,
                                       struct nsp_item_cursor **out)
{
    const struct nsp_instructions *instructions = NULL;
    NSP_TRY(nsp_trace_instructions(trace, &instructions));
    if (thread >= trace->whole->threads.count)
        return nsp_error_create("%s has no thread number %zu", trace->path, thread);
    struct nsp_item_cursor *cursor = *out = nsp_alloc(1, sizeof *cursor);
    cursor->trace = trace;
    cursor->thread = thread;
    cursor->count = NSP_MIN(trace->whole->threads.items[thread].items, INT64_MAX - 1);
    cursor->reader = nsp_flow_reader_create(instructions);
    return NULL;
}

void nsp_item_cursor_close(struct nsp_item_cursor *cursor)
{
    if (!cursor)
        return;
    nsp_flow_reader_destroy(cursor->reader);
    nsp_map_free_values(&cursor->infos);
    NSP_RELEASE(&cursor->segments);
    NSP_RELEASE(&cursor->runs);
    free(cursor);
}

uint64_t nsp_item_cursor_count(const struct nsp_item_cursor *cursor)
{
    return cursor->count;
}

static bool holds(const struct segment *segment, uint64_t id)
{
    return id - segment->start.items < segment->items;
}

static const struct segment *find_segment(const struct nsp_item_cursor *cursor, uint64_t id)
{
    if (!cursor->segments.count)
        return NULL;
    const struct segment *all = cursor->segments.items;
    const struct segment *found =
        &all[nsp_last_at_most(all, cursor->segments.count, sizeof *all, id)];
    return holds(found, id) ? found : NULL;
}

static void add_segment(struct nsp_item_cursor *cursor, const struct nsp_leg *leg)
{
    struct segment segment = {.start = leg->start,
                              .items = leg->instructions,
                              .first_run = cursor->runs.count,
                              .run_count = leg->run_count,
                              .note = leg->note,
                              .damage = leg->damage};
    if (leg->note) { /* What a note says holds for the note too. */
        nsp_flow_point_pass(&segment.start, leg->note);
        segment.items = nsp_note_is_item(leg->note);
    }
    if (!segment.items)
        return;
    segment.pace = nsp_flow_reader_pace(cursor->reader, &segment.start);
    segment.start.items = leg->start.items;
    NSP_PUSH(&cursor->segments, segment);
    NSP_RESERVE(&cursor->runs, leg->run_count);
    for (size_t i = 0; i < leg->run_count; i++)
        cursor->runs.items[cursor->runs.count++] = leg->runs[i];
}

static const struct segment *decode_piece(struct nsp_item_cursor *cursor, uint64_t id)
{
    cursor->segments.count = cursor->runs.count = 0;
    nsp_flow_reader_seek_piece(cursor->reader, cursor->thread, id);
    for (struct nsp_leg leg; nsp_flow_reader_next(cursor->reader, &leg);)
        add_segment(cursor, &leg);
    const struct segment *found = find_segment(cursor, id);
    if (found)
        return found;
    cursor->segments.count = 0;
    NSP_PUSH(&cursor->segments, {.start = NSP_FLOW_START,
                                 .items = cursor->count,
                                 .damage = "the trace is corrupt: its index lacks this item",
                                 .pace.step = NSP_NOT_KNOWN});
    return cursor->segments.items;
}

static void describe_note(struct nsp_item *item, const struct nsp_note *note)
{
    static const struct {
        enum nsp_item_kind kind;
        const char *text;
    } kinds[] = {
        [NSP_NOTE_TIME] = {NSP_ITEM_TICK, "HW clock tick"},
        [NSP_NOTE_CPU] = {NSP_ITEM_CPU, "CPU core changed"},
        [NSP_NOTE_INTERRUPTED] = {NSP_ITEM_INTERRUPTED, "software disabled tracing"},
        [NSP_NOTE_FILTERED] = {NSP_ITEM_FILTERED, "hardware disabled tracing"},
        [NSP_NOTE_SYNC] = {NSP_ITEM_SYNC, "trace synchronization point"},
        [NSP_NOTE_GAP] = {NSP_ITEM_GAP, NULL},
    };
    item->kind = kinds[note->kind].kind;
    item->text = note->kind == NSP_NOTE_GAP ? note->text : kinds[note->kind].text;
    item->value = note->kind == NSP_NOTE_TIME ? item->clock : note->value;
}

/* Sets all that the segment's items share. */
static void enter_segment(struct nsp_item_cursor *cursor, uint64_t id)
{
    const struct segment *segment = find_segment(cursor, id);
    segment = cursor->segment = segment ? segment : decode_piece(cursor, id);
    cursor->run = segment->first_run;
    cursor->run_id = segment->start.items;
    bool has_time = segment->pace.step != NSP_NOT_KNOWN;
    cursor->item = (struct nsp_item){
        .kind = segment->damage ? NSP_ITEM_GAP : NSP_ITEM_INSTRUCTION,
        .text = segment->damage,
        .has_cpu = segment->start.cpu != NSP_NOT_KNOWN,
        .has_time = has_time,
        .cpu = (uint32_t)segment->start.cpu,
        .clock = has_time ? cursor->trace->whole->catalog->clock_origin + segment->pace.step : 0,
    };
    if (segment->note)
        describe_note(&cursor->item, segment->note);
}

static void find_instruction(struct nsp_item_cursor *cursor, uint64_t id)
{
    const struct nsp_code_run *const *runs = cursor->runs.items;
    while (id < cursor->run_id)
        cursor->run_id -= runs[--cursor->run]->count;
    while (id - cursor->run_id >= runs[cursor->run]->count)
        cursor->run_id += runs[cursor->run++]->count;
    const struct nsp_code_run *run = runs[cursor->run];
    size_t index = id - cursor->run_id, offset = 0;
    for (size_t i = 0; i < index; i++)
        offset += run->lengths[i];
    cursor->item.address = run->address + offset;
    cursor->item.bytes = run->bytes + offset;
    cursor->item.length = run->lengths[index];
}

const struct nsp_item *nsp_item_cursor_seek(struct nsp_item_cursor *cursor, uint64_t id)
{
    cursor->place = NSP_MIN(id, cursor->count) + 1;
    if (id >= cursor->count) {
        cursor->segment = NULL;
        return NULL;
    }
    if (!cursor->segment || !holds(cursor->segment, id))
        enter_segment(cursor, id);
    const struct segment *segment = cursor->segment;
    cursor->item.id = id;
    if (segment->run_count)
        find_instruction(cursor, id);
    if (cursor->item.has_time) {
        uint64_t before = segment->start.instructions + (id - segment->start.items);
        cursor->item.time_ns =
            ((double)(int64_t)segment->pace.step + nsp_pace_elapsed(segment->pace, before)) *
            cursor->trace->whole->step_ns;
    }
    return &cursor->item;
}

const struct nsp_item *nsp_item_cursor_step(struct nsp_item_cursor *cursor, int64_t items)
{
    if (items > 0 || cursor->place > -(uint64_t)items)
        return nsp_item_cursor_seek(cursor, cursor->place + (uint64_t)items - 1);
    cursor->place = 0;
    cursor->segment = NULL;
    return NULL;
}

uint64_t nsp_item_cursor_alike(const struct nsp_item_cursor *cursor, bool forwards)
{
    uint64_t index = cursor->item.id - cursor->segment->start.items;
    return forwards ? cursor->segment->items - index : index + 1;
}

const struct nsp_instruction_info *nsp_item_cursor_instruction(struct nsp_item_cursor *cursor)
{
    if (!cursor->segment || !cursor->segment->run_count)
        return NULL;
    uintptr_t key = (uintptr_t)cursor->item.bytes;
    struct nsp_instruction_info *info = nsp_map_get_pointer(&cursor->infos, key);
    if (!info) {
        info = nsp_describe_instruction(cursor->trace, cursor->runs.items[cursor->run]->object,
                                        &cursor->item);
        nsp_map_put(&cursor->infos, key, (uintptr_t)info);
    }
    return info;
}
