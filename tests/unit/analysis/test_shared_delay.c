#include "analysis/summary.h"
#include "recordings.h"
#include "trace/records.h"

static void pause_until(struct nsp_track *track, uint64_t step, uint64_t steps)
{
    APPEND(track, {steps, 0, NSP_EVENT_PAUSE});
    nsp_track_review_pause(track, step, steps);
}

/* The second thread runs for 1,000 steps. */
static struct nsp_summary *finish_both(struct nsp_recording *recording, struct nsp_track *first,
                                       struct nsp_track *second)
{
    APPEND(second, {1000, 0, NSP_EVENT_ELAPSE});
    nsp_track_end(first, NULL);
    nsp_track_end(second, NULL);
    finish_recording(recording);
    struct nsp_summary *summary = NULL;
    assert_ok(nsp_summary_open(TRACE_PATH, NULL, &summary));
    return summary;
}

/* The first thread waits from step 0 to 1,000, and from 2,000 to 2,500. */
static double delay_if_second_starts_at(uint64_t step)
{
    struct nsp_recording *recording = start_recording((struct nsp_recording_options){0}, 1, 0);
    struct nsp_track *first = nsp_track_begin(recording, 1, 1, "", 0);
    struct nsp_track *second = nsp_track_begin(recording, 1, 2, "", step);
    pause_until(first, 1000, 1000);
    APPEND(first, {1000, 0, NSP_EVENT_ELAPSE});
    pause_until(first, 2500, 500);
    APPEND(first, {1000, 0, NSP_EVENT_ELAPSE});
    struct nsp_summary *summary = finish_both(recording, first, second);
    double steps = summary->shared_delay_ns / STEP_NS;
    nsp_summary_destroy(summary);
    return steps;
}

static void a_pause_delays_only_threads_that_have_begun(void **state)
{
    (void)state;
    assert_int_equal(delay_if_second_starts_at(999), 1500);
    assert_int_equal(delay_if_second_starts_at(1500), 500);
    assert_int_equal(delay_if_second_starts_at(3000), 0);
}

static void pauses_in_mpis_setup_delay_only_the_calls_that_hold_it(void **state)
{
    (void)state;
    enum {
        MAIN,
        INIT,
        WAIT,
        FINALIZE,
        FUNCTIONS
    };
    struct nsp_recording *recording =
        start_recording((struct nsp_recording_options){0}, FUNCTIONS, 0);
    NSP_AUTO_VECTOR struct nsp_bytes rank = {0};
    nsp_put_rank(&rank, (struct nsp_trace_rank){1, 0, 1});
    nsp_recording_add_record(recording, &rank);
    struct nsp_track *first = nsp_track_begin(recording, 1, 1, "", 0);
    struct nsp_track *second = nsp_track_begin(recording, 1, 2, "", 0);
    APPEND(first, {0, MAIN, NSP_EVENT_ENTER}, {0, INIT, NSP_EVENT_ENTER},
           {1000, 0, NSP_EVENT_PAUSE});
    nsp_track_note_setup(first, false);
    APPEND(first, {0, 0, NSP_EVENT_LEAVE}, {0, WAIT, NSP_EVENT_ENTER}, {30, 0, NSP_EVENT_PAUSE},
           {0, 0, NSP_EVENT_LEAVE}, {0, FINALIZE, NSP_EVENT_ENTER});
    nsp_track_note_setup(first, true);
    APPEND(first, {200, 0, NSP_EVENT_PAUSE}, {0, 0, NSP_EVENT_LEAVE}, {0, 0, NSP_EVENT_LEAVE});
    struct nsp_summary *summary = finish_both(recording, first, second);
    const uint64_t totals[] = {1230, 1230, 30, 1230}, selves[] = {30, 1230, 30, 1230};
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        assert_int_equal(nsp_summary_delay_in(summary, i, false) / STEP_NS, totals[i]);
        assert_int_equal(nsp_summary_delay_in(summary, i, true) / STEP_NS, selves[i]);
    }
    nsp_summary_destroy(summary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_delays_only_threads_that_have_begun),
        cmocka_unit_test(pauses_in_mpis_setup_delay_only_the_calls_that_hold_it),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
