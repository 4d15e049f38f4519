#include "flows.h"
#include "query/flow/item_cursor.h"

#define THREADS 3

static void release_items(struct flow_items *threads)
{
    for (size_t i = 0; i < THREADS; i++)
        NSP_RELEASE(&threads[i]);
}

static struct nsp_recording_totals write_threads(struct flow_items *threads,
                                                 struct nsp_keeping keep, int32_t length,
                                                 size_t pieces, uint64_t seed)
{
    memset(threads, 0, THREADS * sizeof *threads);
    struct flow_program program =
        flow_begin((struct nsp_recording_options){.keep = keep}, length, seed);
    flow_run_threads(&program, threads, THREADS, pieces, 3000);
    return flow_end(&program);
}

static struct nsp_trace *open_trace(void)
{
    struct nsp_trace *trace = NULL;
    assert_ok(nsp_trace_open(TRACE_PATH, &trace));
    return trace;
}

static struct nsp_item_cursor *open_cursor(struct nsp_trace *trace, size_t thread)
{
    struct nsp_item_cursor *cursor = NULL;
    assert_ok(nsp_item_cursor_open(trace, thread, &cursor));
    return cursor;
}

static bool is_item(const struct nsp_item *item, struct flow_item wanted)
{
    static const enum nsp_item_kind kinds[] = {
        [NSP_NOTE_TIME] = NSP_ITEM_TICK,         [NSP_NOTE_CPU] = NSP_ITEM_CPU,
        [NSP_NOTE_SYNC] = NSP_ITEM_SYNC,         [NSP_NOTE_GAP] = NSP_ITEM_GAP,
        [NSP_NOTE_FILTERED] = NSP_ITEM_FILTERED, [NSP_NOTE_INTERRUPTED] = NSP_ITEM_INTERRUPTED};
    if (wanted.kind == FLOW_INSTRUCTION)
        return item->kind == NSP_ITEM_INSTRUCTION && item->address == wanted.value &&
               item->length == FLOW_SLOT;
    return item->kind == kinds[wanted.kind] && item->value == wanted.value &&
           (item->kind != NSP_ITEM_GAP || !strcmp(item->text, FLOW_GAP_TEXT));
}

static void assert_item(const struct nsp_item *item, const struct flow_items *items, uint64_t id)
{
    if (!item || item->id != id || id >= items->count || !is_item(item, items->items[id]))
        fail_msg("item %lu is wrong", id);
}

static void assert_reads_forwards(struct nsp_item_cursor *cursor, const struct flow_items *items)
{
    uint64_t cpu = UINT64_MAX, step = UINT64_MAX;
    double time_ns = 0;
    for (size_t id = 0; id < items->count; id++) {
        const struct nsp_item *item = nsp_item_cursor_step(cursor, 1);
        assert_item(item, items, id);
        cpu = item->kind == NSP_ITEM_CPU ? item->value : cpu;
        step = item->kind == NSP_ITEM_TICK ? item->value : step;
        assert_int_equal(item->has_cpu ? item->cpu : UINT64_MAX, cpu);
        assert_int_equal(item->has_time ? item->clock : UINT64_MAX, step);
        assert_true(item->time_ns >= time_ns - 1e-6);
        assert_true(item->kind != NSP_ITEM_TICK || item->time_ns == (double)step * STEP_NS);
        time_ns = item->time_ns;
    }
    assert_null(nsp_item_cursor_step(cursor, 1));
}

static void items_read_back_in_any_order(void **state)
{
    (void)state;
    static const int32_t lengths[] = {1, 5, 60, 400, 3000, 60000}; /* Places of every width. */
    for (uint64_t seed = 0; seed < NSP_LENGTH(lengths); seed++) {
        struct flow_items threads[THREADS];
        write_threads(threads, (struct nsp_keeping){0}, lengths[seed], seed == 5 ? 2500 : 60, seed);
        NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = open_trace();
        for (size_t i = 0; i < THREADS; i++) {
            const struct flow_items *items = &threads[i];
            struct nsp_item_cursor *cursor = open_cursor(trace, i);
            assert_int_equal(nsp_item_cursor_count(cursor), items->count);
            assert_reads_forwards(cursor, items);
            for (size_t id = items->count; id-- > 0;)
                assert_item(nsp_item_cursor_step(cursor, -1), items, id);
            for (uint64_t tries = 0, random = seed; tries < 100; tries++) {
                uint64_t id = test_random(&random) % NSP_MAX(items->count, 1);
                assert_item(nsp_item_cursor_seek(cursor, id), items, id);
            }
            nsp_item_cursor_close(cursor);
        }
        release_items(threads);
    }
}

static void cursor_stays_just_outside_the_ends(void **state)
{
    (void)state;
    struct flow_items threads[THREADS];
    write_threads(threads, (struct nsp_keeping){0}, 50, 9, 1);
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = open_trace();
    NSP_CLEANUP(nsp_item_cursor_close_slot) struct nsp_item_cursor *cursor = open_cursor(trace, 1);
    assert_null(nsp_item_cursor_step(cursor, 0));
    assert_null(nsp_item_cursor_instruction(cursor));
    assert_null(nsp_item_cursor_step(cursor, INT64_MAX));
    assert_null(nsp_item_cursor_step(cursor, INT64_MAX));
    assert_item(nsp_item_cursor_step(cursor, -1), &threads[1], threads[1].count - 1);
    assert_null(nsp_item_cursor_step(cursor, INT64_MIN));
    assert_item(nsp_item_cursor_step(cursor, 1), &threads[1], 0);
    assert_null(nsp_item_cursor_seek(cursor, UINT64_MAX));
    assert_error_says(nsp_item_cursor_open(trace, THREADS, &cursor), "no thread number 3");
    release_items(threads);
}

/* 10 instructions take the 100 steps that are left when 400 were the tracer's. The last time note
 * is in another chunk. */
static void times_are_interpolated_around_what_was_held(void **state)
{
    (void)state;
    struct nsp_recording *recording = start_recording((struct nsp_recording_options){0}, 0, 0);
    nsp_recording_add_code(recording, (struct nsp_code_object){16, 18, NSP_NO_MODULE, 0});
    nsp_recording_add_bytes(recording, 0, 16, (const uint8_t *)"\xeb\xfe", 2); /* jmp . */
    uint32_t place = nsp_recording_add_place(recording, 0, 16);
    struct nsp_track *track = nsp_track_begin(recording, 1, 1, "", 0);
    const struct nsp_note notes[] = {{1, 1000, NSP_NOTE_TIME, NULL},
                                     {4, 400, NSP_NOTE_HELD, NULL},
                                     {5, 1500, NSP_NOTE_TIME, NULL}};
    nsp_track_add_piece(track, &(struct nsp_piece){6, NULL, 0, &place, 1, notes, 2});
    nsp_recording_anchor(recording, 0, 0);
    nsp_track_add_piece(track, &(struct nsp_piece){7, NULL, 0, &place, 1, notes + 2, 1});
    nsp_track_end(track, NULL);
    finish_recording(recording);

    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = open_trace();
    NSP_CLEANUP(nsp_item_cursor_close_slot) struct nsp_item_cursor *cursor = open_cursor(trace, 0);
    assert_false(nsp_item_cursor_step(cursor, 1)->has_time);
    static const double steps[] = {1000, 1000, 1010, 1020, 1430, 1440, 1450,
                                   1460, 1470, 1480, 1490, 1500, 1500, 1500};
    for (size_t i = 0; i < NSP_LENGTH(steps); i++)
        assert_true(nsp_item_cursor_step(cursor, 1)->time_ns == steps[i] * STEP_NS);
    assert_null(nsp_item_cursor_step(cursor, 1));
}

/* Returns how many items it read that were as written. With `exact`, all others must be gaps. */
static size_t read_damaged(const struct flow_items *threads, bool exact)
{
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    nsp_error_destroy(nsp_trace_open(TRACE_PATH, &trace));
    size_t good = 0;
    for (size_t i = 0; trace && nsp_trace_thread(trace, i); i++) {
        NSP_CLEANUP(nsp_item_cursor_close_slot) struct nsp_item_cursor *cursor = NULL;
        nsp_error_destroy(nsp_item_cursor_open(trace, i, &cursor));
        const struct flow_items *items = &threads[nsp_trace_thread(trace, i)->tid % THREADS];
        for (const struct nsp_item *item = cursor ? nsp_item_cursor_step(cursor, 1) : NULL; item;
             item = nsp_item_cursor_step(
                 cursor, exact ? 1 : (int64_t)nsp_item_cursor_alike(cursor, true))) {
            bool right = item->id < items->count && is_item(item, items->items[item->id]);
            assert_true(right || !exact || item->kind == NSP_ITEM_GAP);
            good += right;
            nsp_item_cursor_instruction(cursor);
        }
    }
    return good;
}

static void cut_off_or_corrupt_file_never_misleads(void **state)
{
    (void)state;
    struct flow_items threads[THREADS];
    write_threads(threads, (struct nsp_keeping){0}, 200, 30, 2);
    size_t all = threads[0].count + threads[1].count + threads[2].count, before = 0;
    NSP_AUTO_VECTOR struct nsp_bytes file = read_whole(TRACE_PATH);
    for (size_t part = 1; part < 40; part++) {
        size_t at = file.count * part / 40;
        write_whole(TRACE_PATH, file.items, at);
        size_t good = read_damaged(threads, true);
        assert_true(good >= before);
        before = good;
        file.items[at] ^= 4;
        write_whole(TRACE_PATH, file.items, file.count);
        read_damaged(threads, true);
        file.items[at] ^= 4;
    }
    write_whole(TRACE_PATH, file.items, file.count - 1);
    assert_int_equal(read_damaged(threads, true), all);
    release_items(threads);
}

/* The chunks are small, so most of their blocks are not compressed. */
static void wrong_contents_under_right_checksums_are_survived(void **state)
{
    (void)state;
    struct flow_items threads[THREADS] = {0};
    struct flow_program program = flow_begin((struct nsp_recording_options){0}, 20, 3);
    flow_run_threads(&program, threads, THREADS, 20, 200);
    flow_end(&program);
    NSP_AUTO_VECTOR struct nsp_bytes file = read_whole(TRACE_PATH);
    NSP_AUTO_FREE uint8_t *copy = nsp_alloc(file.count, 1);
    size_t survivors = 0;
    for (uint64_t seed = 0, tries = 0; tries < 100; tries++) {
        uint32_t header[2];
        for (size_t at = NSP_TRACE_HEADER_SIZE; at < file.count;
             at += NSP_CHUNK_HEADER_SIZE + header[1]) {
            memcpy(copy, file.items, file.count);
            memcpy(header, copy + at, sizeof header);
            uint8_t *payload = copy + at + NSP_CHUNK_HEADER_SIZE;
            payload[test_random(&seed) % header[1]] = (uint8_t)test_random(&seed);
            uint64_t checksum = nsp_chunk_checksum(header[0], payload, header[1]);
            memcpy(copy + at + sizeof header, &checksum, sizeof checksum);
            write_whole(TRACE_PATH, copy, file.count - tries % 2);
            survivors += read_damaged(threads, false) > 0;
        }
    }
    assert_true(survivors > 100);
    release_items(threads);
}

static void size_limit_ends_each_thread_with_a_gap(void **state)
{
    (void)state;
    struct flow_items threads[THREADS];
    struct nsp_recording_totals totals =
        write_threads(threads, (struct nsp_keeping){.max_size = 100000}, 200, 900, 4);
    assert_true(totals.timeline_stopped);
    assert_in_range(totals.file_size, 50000, 100000);
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = open_trace();
    for (size_t i = 0; i < THREADS; i++) {
        struct nsp_item_cursor *cursor = open_cursor(trace, i);
        for (uint64_t id = 0; id + 1 < nsp_item_cursor_count(cursor); id++)
            assert_item(nsp_item_cursor_step(cursor, 1), &threads[i], id);
        assert_non_null(strstr(nsp_item_cursor_step(cursor, 1)->text, "--max-size"));
        nsp_item_cursor_close(cursor);
    }
    release_items(threads);
}

/* Returns how many of the items it has, which must be their last ones, from about `from` on. */
static size_t assert_holds_the_end(const char *path, const struct flow_items *items, uint64_t from)
{
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    assert_ok(nsp_trace_open(path, &trace));
    assert_null(nsp_trace_thread(trace, 1));
    NSP_CLEANUP(nsp_item_cursor_close_slot) struct nsp_item_cursor *cursor = open_cursor(trace, 0);
    size_t count = nsp_item_cursor_count(cursor), first = items->count - count;
    for (size_t i = 0; i < items->count; i++) {
        if (i >= first)
            assert_true(is_item(nsp_item_cursor_step(cursor, 1), items->items[i]));
        else if (items->items[i].kind == NSP_NOTE_TIME)
            assert_true(items->items[i].value < from);
    }
    return count;
}

static void window_holds_the_latest_pieces_and_their_code(void **state)
{
    (void)state;
    enum {
        WINDOW_STEPS = 5000,
        PIECE = 1000
    };
    NSP_AUTO_VECTOR struct flow_items items = {0};
    NSP_AUTO_VECTOR struct flow_items unwanted = {0};
    struct flow_program program = flow_begin(
        (struct nsp_recording_options){.keep.window_ns = WINDOW_STEPS * (uint64_t)STEP_NS}, 900, 5);
    struct nsp_track *early = nsp_track_begin(program.recording, 1, 2, "early", 0);
    flow_add_piece(&program, early, PIECE, &unwanted);
    struct nsp_track *track = nsp_track_begin(program.recording, 1, 1, "main", 0);
    APPEND(track, {5, 0, NSP_EVENT_PAUSE});
    for (size_t i = 1; i <= 400; i++) {
        flow_add_piece(&program, track, PIECE, &items);
        if (i % 7 == 0)
            nsp_recording_anchor(program.recording, 0, 0);
        if (i != 200)
            continue;
        uint64_t from = program.step - WINDOW_STEPS;
        assert_ok(nsp_window_save(
            nsp_recording_cut(program.recording, from, program.step + 1, program.step), "cut"));
        assert_in_range(assert_holds_the_end("cut", &items, from), PIECE, 20 * PIECE);
    }
    nsp_track_end(early, NULL);
    nsp_track_end(track, NULL);
    flow_end(&program);
    assert_in_range(assert_holds_the_end(TRACE_PATH, &items, program.step + 1 - WINDOW_STEPS),
                    PIECE, 20 * PIECE);
}

static void window_does_not_count_the_time_that_was_held(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct flow_items items = {0};
    struct flow_program program = flow_begin(
        (struct nsp_recording_options){.keep.window_ns = 5000 * (uint64_t)STEP_NS}, 90, 6);
    struct nsp_track *track = nsp_track_begin(program.recording, 1, 1, "main", 0);
    for (size_t i = 0; i < 100; i++)
        flow_add_piece(&program, track, 1000, &items);
    uint64_t from = program.step + 1 - 5000;
    const struct nsp_note notes[] = {{0, 90000, NSP_NOTE_HELD, NULL},
                                     {0, program.step + 90000, NSP_NOTE_TIME, NULL}};
    nsp_track_add_piece(track, &(struct nsp_piece){.notes = notes, .note_count = 2});
    NSP_PUSH(&items, {NSP_NOTE_TIME, notes[1].value});
    nsp_track_end(track, NULL);
    flow_end(&program);
    assert_in_range(assert_holds_the_end(TRACE_PATH, &items, from), 1000, 30000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_read_back_in_any_order),
        cmocka_unit_test(cursor_stays_just_outside_the_ends),
        cmocka_unit_test(times_are_interpolated_around_what_was_held),
        cmocka_unit_test(cut_off_or_corrupt_file_never_misleads),
        cmocka_unit_test(wrong_contents_under_right_checksums_are_survived),
        cmocka_unit_test(size_limit_ends_each_thread_with_a_gap),
        cmocka_unit_test(window_holds_the_latest_pieces_and_their_code),
        cmocka_unit_test(window_does_not_count_the_time_that_was_held),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
