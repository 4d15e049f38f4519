#include <sys/resource.h>

#include "analysis/call_stack.h"
#include "fixture.h"
#include "stored_tree.h"
#include "trace/timeline.h"

#define TIMED 4
#define COUNTED 2

static void facts_reach_the_summary(void **state)
{
    (void)state;
    struct nsp_recording *recording = start_recording((struct nsp_recording_options){0}, 1, 0);
    nsp_recording_anchor(recording, 0, 1000);
    nsp_recording_add_skipped(recording, 0, "tiny", "too short");
    nsp_recording_add_note(recording, "A note.");
    nsp_recording_add_note(recording, "A note.");
    nsp_recording_add_warning(recording, "A warning.");
    nsp_recording_add_warning(recording, "A warning.");
    nsp_recording_add_lost(recording, 5);
    struct nsp_track *track = nsp_track_begin(recording, 7, 8, "before", 100);
    nsp_track_end(nsp_track_begin(recording, 7, 9, "idle", 200), NULL);
    APPEND(track, ENTER(1, 0), {500, 0, NSP_EVENT_PAUSE}, {40, 0, NSP_EVENT_TICK},
           {40, 0, NSP_EVENT_CLOSE_UNSEEN});
    nsp_track_end(track, "after");
    nsp_recording_locate_function(recording, 0, "main.c", 3);
    nsp_recording_anchor(recording, 1000000, 20001000);
    struct nsp_recording_totals totals;
    assert_ok(nsp_recording_finish(recording, 139, &totals));
    assert_true(totals.calls == 1 && totals.lost_events == 5);
    assert_true(totals.traced_ns == 800 && totals.paused_ns == 10000 &&
                totals.overhead_ns == 2 * TIMED_NS);

    struct nsp_summary *summary = open_summary();
    const struct nsp_catalog *catalog = summary->catalog;
    assert_true(summary->state == NSP_TRACE_COMPLETE && !summary->damage);
    assert_true(summary->status == 139 && summary->file_size == totals.file_size);
    assert_true(summary->step_ns == 20 && summary->duration_ns == 2e7 && summary->unseen_ends == 1);
    assert_true(catalog->notes.count == 1 && catalog->skipped.count == 1 &&
                catalog->lost_events == 5);
    assert_int_equal(catalog->warnings.count, 1);
    assert_string_equal(catalog->command.items[1], "argument");
    assert_string_equal(catalog->functions.items[0].file, "main.c");
    assert_int_equal(summary->threads.count, 2);
    const struct nsp_thread_row *thread = &summary->threads.items[0];
    assert_string_equal(thread->name, "after");
    assert_true(thread->start_ns == 2000 && thread->end_ns == 12820 && thread->paused_ns == 10000);
    NSP_AUTO_VECTOR struct nsp_tree idle = load_tree(summary, 1, NSP_TIMES_RAW);
    assert_int_equal(idle.count, 0);
    nsp_summary_destroy(summary);
}

static void empty_recording_opens(void **state)
{
    (void)state;
    finish_recording(start_recording((struct nsp_recording_options){0}, 0, 0));
    struct nsp_summary *summary = open_summary();
    NSP_AUTO_VECTOR struct nsp_tree tree = load_tree(summary, NSP_ALL_THREADS, NSP_TIMES_RAW);
    NSP_AUTO_VECTOR struct nsp_function_rows rows = nsp_summary_functions(summary, NSP_TIMES_RAW);
    assert_true(summary->state == NSP_TRACE_COMPLETE && !tree.count && !rows.count);
    nsp_summary_destroy(summary);
}

static void many_functions_keep_their_rows(void **state)
{
    (void)state;
    enum {
        MANY = 5000
    };
    struct event_source source = {5, MANY, COUNTED, 0, 3};
    NSP_AUTO_VECTOR struct event_list events = random_events(&source, 50000);
    struct nsp_recording *recording =
        start_recording((struct nsp_recording_options){0}, MANY, COUNTED);
    feed_threads(recording, &events, 1, 5);
    finish_recording(recording);
    struct model *model = model_create(MANY + COUNTED, &events, 1);
    struct nsp_summary *summary = open_summary();
    assert_int_equal(summary->state, NSP_TRACE_COMPLETE);
    model_check_functions(model, summary);
    nsp_summary_destroy(summary);
    model_destroy(model);
}

static void anchor_makes_events_readable(void **state)
{
    (void)state;
    struct nsp_recording *recording = start_recording((struct nsp_recording_options){0}, 256, 0);
    struct nsp_track *track = nsp_track_begin(recording, 1, 1, "main", 0);
    APPEND(track, ENTER(1, 255));
    /* Its number needs a second byte, in the middle of the track's chunk. */
    uint32_t late = nsp_recording_add_function(recording, 0, "late", 0, false);
    APPEND(track, ENTER(10, late), LEAVE(20));
    nsp_recording_anchor(recording, 0, 0);

    struct nsp_summary *summary = open_summary();
    assert_true(summary->state == NSP_TRACE_CUT_OFF && summary->status == -1);
    NSP_AUTO_VECTOR struct nsp_function_rows rows = nsp_summary_functions(summary, NSP_TIMES_RAW);
    assert_int_equal(rows.count, 2);
    assert_true(rows.items[0].figures.total_ns == 300 && !rows.items[0].figures.has_percentiles);
    assert_true(rows.items[1].function == late && rows.items[1].figures.max_ns == 200);
    nsp_summary_destroy(summary);
    APPEND(track, LEAVE(1));
    nsp_track_end(track, NULL);
    finish_recording(recording);
}

/* Decodes each chunk of the recursion alone, and returns how many frames they list in all. */
static size_t check_recursion_chunks(void)
{
    struct nsp_trace_file *file = NULL;
    assert_ok(nsp_trace_file_open(TRACE_PATH, &file));
    NSP_CLEANUP(nsp_timeline_deinit) struct nsp_timeline timeline = {0};
    struct nsp_chunk chunk;
    size_t frames = 0;
    for (uint64_t at = NSP_TRACE_HEADER_SIZE; at < nsp_trace_file_size(file); at = chunk.next) {
        assert_ok(nsp_trace_file_read(file, at, NSP_ANY_CHUNK, &chunk));
        if (chunk.type != NSP_CHUNK_TIMELINE)
            continue;
        assert_ok(nsp_timeline_open(&timeline, &chunk, 2));
        uint64_t depth = timeline.head.depth, entered = timeline.head.step;
        NSP_EACH (frame, &timeline.frames) {
            entered -= frame->cost.steps;
            assert_int_equal(entered, 2 * depth);
            assert_int_equal(frame->function, --depth % 2);
        }
        frames += timeline.frames.count;
    }
    nsp_trace_file_close(file);
    return frames;
}

static void recursion_a_million_deep_stays_small(void **state)
{
    (void)state;
    enum {
        DEPTH = 1000000
    };
    struct nsp_recording *recording = start_recording((struct nsp_recording_options){0}, 2, 0);
    struct nsp_track *track = nsp_track_begin(recording, 1, 1, "main", 0);
    NSP_AUTO_VECTOR struct event_list events = {0};
    for (uint32_t i = 0; i < 2 * DEPTH; i++)
        NSP_PUSH(&events, i < DEPTH ? ENTER(2, i % 2) : LEAVE(3));
    nsp_track_append(track, events.items, events.count);
    nsp_track_end(track, NULL);
    assert_in_range(finish_recording(recording).file_size, 1, DEPTH);
    assert_in_range(check_recursion_chunks(), DEPTH / 2, 2 * DEPTH);

    struct nsp_summary *summary = open_summary();
    NSP_AUTO_VECTOR struct nsp_function_rows rows = nsp_summary_functions(summary, NSP_TIMES_RAW);
    assert_int_equal(rows.items[0].figures.calls, DEPTH / 2);
    assert_near(rows.items[0].figures.total_ns, (5.0 * DEPTH - 2) * STEP_NS, 0);
    assert_near(rows.items[0].figures.self_ns, 2.5 * DEPTH * STEP_NS, 0);
    NSP_AUTO_VECTOR struct nsp_tree tree = load_tree(summary, NSP_ALL_THREADS, NSP_TIMES_RAW);
    assert_int_equal(tree.count, NSP_EXACT_DEPTH + 2);
    assert_true(NSP_LAST(&tree).recursive && !tree.items[NSP_EXACT_DEPTH - 1].recursive);
    nsp_summary_destroy(summary);
}

static void timeline_stops_at_the_size_limit(void **state)
{
    (void)state;
    struct event_source source = {1, TIMED, COUNTED, 0, 3};
    struct event_list threads[] = {random_events(&source, 200000), random_events(&source, 200000)};
    struct model *model = model_create(TIMED + COUNTED, threads, 2);
    for (uint64_t max_size = 32 << 10; max_size <= 256 << 10; max_size *= 2) {
        struct nsp_recording *recording = start_recording(
            (struct nsp_recording_options){.keep.max_size = max_size}, TIMED, COUNTED);
        feed_threads(recording, threads, 2, max_size);
        struct nsp_recording_totals totals = finish_recording(recording);
        assert_true(totals.timeline_stopped);
        assert_in_range(totals.file_size, max_size / 2, max_size);

        struct nsp_summary *summary = open_summary();
        assert_true(summary->state == NSP_TRACE_COMPLETE && summary->timeline_stopped);
        assert_true(summary->timeline_stopped_ns < summary->duration_ns);
        model_check_functions(model, summary);
        struct nsp_tree tree = {0};
        assert_error_says(read_stored_tree(summary, 0, NSP_TIMES_RAW, &tree), "size limit");
        nsp_summary_destroy(summary);

        assert_int_equal(truncate(TRACE_PATH, (off_t)totals.file_size - 1), 0);
        summary = open_summary();
        assert_non_null(strstr(summary->damage, "cover only the first"));
        assert_true(summary->calls < totals.calls);
        nsp_summary_destroy(summary);
    }
    model_destroy(model);
    NSP_RELEASE(&threads[0]);
    NSP_RELEASE(&threads[1]);
}

static struct nsp_error *record_to(const char *path, struct nsp_recording_totals *totals)
{
    struct event_source source = {2, TIMED, COUNTED, 0, 3};
    NSP_AUTO_VECTOR struct event_list events = random_events(&source, 100000);
    struct nsp_recording *recording =
        start_recording((struct nsp_recording_options){.path = path}, TIMED, COUNTED);
    feed_threads(recording, &events, 1, 2);
    bool failed = nsp_recording_failed(recording);
    struct nsp_error *err = nsp_recording_finish(recording, 0, totals);
    assert_int_equal(failed, err != NULL);
    return err;
}

static void devices_are_written_in_place(void **state)
{
    (void)state;
    /* Through links of our own, so that a regression could rename only those. */
    assert_true(!symlink("/dev/null", "null") && !symlink("/dev/full", "full"));
    struct nsp_recording_totals totals;
    assert_ok(record_to("null", &totals));
    assert_true(totals.calls > 0 && !totals.timeline_stopped);
    assert_int_equal(access("null.old", F_OK), -1);
    assert_error_says(record_to("full", &totals), "the disk is full");
}

static void failed_write_leaves_a_readable_file(void **state)
{
    (void)state;
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){30000, usual.rlim_max}), 0);
    struct nsp_recording_totals totals;
    struct nsp_error *err = record_to(TRACE_PATH, &totals);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_error_says(err, "File too large");
    assert_int_equal(totals.file_size, 30000);
    struct nsp_summary *summary = open_summary();
    assert_true(summary->state == NSP_TRACE_CUT_OFF && summary->calls > 0);
    nsp_summary_destroy(summary);
}

static void short_gaps_take_little_room(void **state)
{
    (void)state;
    const struct {
        uint64_t longest_gap, bytes_per_call;
    } clocks[] = {{5, 2}, {200, 4}};
    for (size_t i = 0; i < NSP_LENGTH(clocks); i++) {
        struct nsp_recording *recording =
            start_recording((struct nsp_recording_options){0}, 2000, 0);
        struct nsp_track *track = nsp_track_begin(recording, 1, 1, "main", 0);
        uint64_t seed = i;
        for (uint32_t call = 0; call < 300000; call++) {
            APPEND(track, ENTER(test_random(&seed) % clocks[i].longest_gap, call % 50 * 40));
            APPEND(track, LEAVE(test_random(&seed) % clocks[i].longest_gap));
        }
        nsp_track_end(track, NULL);
        struct nsp_recording_totals totals = finish_recording(recording);
        assert_in_range(totals.file_size, 1, totals.calls * clocks[i].bytes_per_call);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(facts_reach_the_summary),
        cmocka_unit_test(empty_recording_opens),
        cmocka_unit_test(many_functions_keep_their_rows),
        cmocka_unit_test(anchor_makes_events_readable),
        cmocka_unit_test(recursion_a_million_deep_stays_small),
        cmocka_unit_test(timeline_stops_at_the_size_limit),
        cmocka_unit_test(devices_are_written_in_place),
        cmocka_unit_test(failed_write_leaves_a_readable_file),
        cmocka_unit_test(short_gaps_take_little_room),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
