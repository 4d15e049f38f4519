#include "analysis/summary.h"
#include "recordings.h"

static void pause_until(struct nsp_track *track, uint64_t step, uint64_t steps)
{
    APPEND(track, {steps, 0, NSP_EVENT_PAUSE});
    nsp_track_review_pause(track, step, steps);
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
    APPEND(second, {1000, 0, NSP_EVENT_ELAPSE});
    nsp_track_end(first, NULL);
    nsp_track_end(second, NULL);
    finish_recording(recording);
    struct nsp_summary *summary = NULL;
    assert_ok(nsp_summary_open(TRACE_PATH, NULL, &summary));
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_delays_only_threads_that_have_begun),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
