#include "analysis/summary.h"
#include "record/drain/nesting.h"
#include "recordings.h"

enum {
    STREAMS = 3,
    SPANS = 2000
};

/* Each stream runs `width` spans at a time, as function `stream`. They are told in any order. */
static void check_streams(uint64_t seed, uint32_t width)
{
    struct nsp_session session = {.tsc.clock.step_ns = STEP_NS};
    session.recording = start_recording((struct nsp_recording_options){0}, STREAMS, 0);
    NSP_AUTO_FREE struct nsp_nesting *nesting = nsp_alloc(1, sizeof *nesting);
    nesting->session = &session;
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_device_span) spans = {0};
    uint64_t busy[STREAMS] = {0}, ends[STREAMS] = {0};
    for (uint32_t i = 0; i < SPANS; i++) {
        uint32_t stream = i % STREAMS;
        uint64_t start = ends[stream] + test_random(&seed) % 3 * 50;
        ends[stream] = start + 1 + test_random(&seed) % 1000;
        busy[stream] += width * (ends[stream] - start);
        for (uint32_t copy = 0; copy < width; copy++)
            NSP_PUSH(&spans, {start, ends[stream], .stream = stream, .function = stream});
    }
    struct nsp_devices devices = {.pid = 1};
    while (spans.count) {
        size_t next = test_random(&seed) % spans.count;
        nsp_devices_add(&devices, nesting, &spans.items[next]);
        spans.items[next] = spans.items[--spans.count];
    }
    nsp_devices_finish(&devices, nesting);
    finish_recording(session.recording);

    struct nsp_summary *summary = NULL;
    assert_ok(nsp_summary_open(TRACE_PATH, NULL, &summary));
    assert_int_equal(summary->threads.count, STREAMS * width);
    assert_int_equal(summary->calls, SPANS * width);
    NSP_AUTO_VECTOR struct nsp_function_rows rows =
        nsp_summary_functions(summary, NSP_TIMES_CORRECTED);
    assert_int_equal(rows.count, STREAMS);
    NSP_EACH (row, &rows)
        assert_int_equal(row->figures.total_ns, (double)busy[row->function] * STEP_NS);
    nsp_summary_destroy(summary);
}

static void spans_keep_their_lengths_on_as_few_tracks_as_they_need(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 6; seed++)
        check_streams(seed, 1 + seed % 3);
}

static void spans_that_find_no_track_are_lost(void **state)
{
    (void)state;
    enum {
        LANES = 64,
        TRACKS = 65536
    };
    struct nsp_session session = {.tsc.clock.step_ns = STEP_NS};
    session.recording = start_recording((struct nsp_recording_options){.keep.profile = true}, 1, 0);
    NSP_AUTO_FREE struct nsp_nesting *nesting = nsp_alloc(1, sizeof *nesting);
    nesting->session = &session;
    struct nsp_devices devices = {.pid = 1};
    for (uint32_t i = 0; i < LANES + 3; i++)
        nsp_devices_add(&devices, nesting, &(struct nsp_device_span){.end = 1000});
    for (uint32_t i = 1; i <= TRACKS - LANES + 5; i++)
        nsp_devices_add(&devices, nesting, &(struct nsp_device_span){i, 1000 + i, .stream = i});
    nsp_devices_finish(&devices, nesting);
    struct nsp_recording_totals totals = finish_recording(session.recording);
    assert_int_equal(totals.calls, TRACKS);
    assert_int_equal(totals.lost_events, 3 + 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_keep_their_lengths_on_as_few_tracks_as_they_need),
        cmocka_unit_test(spans_that_find_no_track_are_lost),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
