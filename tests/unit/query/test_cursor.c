#include "rewriting.h"
#include "spans.h"

static void check_trace(struct wish filter, const struct threads *threads, struct wish wanted)
{
    NSP_CLEANUP(nsp_trace_close_slot)
    struct nsp_trace *trace = open_narrowed(filter, NSP_NEED_TIMELINE);
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    assert_ok(nsp_cursor_open(trace, NULL, NSP_BY_TIME, &cursor));
    NSP_AUTO_VECTOR struct spans spans = model_spans(threads, wanted);
    check_cursor(trace, cursor, &spans);
}

static void filters_leave_the_spans_of_the_model(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 12; seed++) {
        NSP_CLEANUP(release_threads) struct threads threads = random_threads(seed, 3000, 1 + seed);
        record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0});
        for (uint64_t i = 0, choices = seed; i < 40; i++) {
            struct wish wish = random_wish(&choices, &threads);
            check_trace(wish, &threads, wish);
        }
    }
}

static void recording_keeps_what_a_filter_would(void **state)
{
    (void)state;
    for (uint64_t seed = 0, choices = 1; seed < 150; seed++) {
        NSP_CLEANUP(release_threads) struct threads threads = random_threads(seed, 3000, seed % 9);
        struct wish wish = random_wish(&choices, &threads);
        wish.hidden = 0;
        record_threads(&threads, wish, (struct nsp_keeping){0});
        check_trace((struct wish){.from = wish.from, .to = wish.to}, &threads, wish);
    }
}

static void seeking_goes_back_and_forth(void **state)
{
    (void)state;
    /* So deep that a chunk lists only some of its open calls. */
    NSP_CLEANUP(release_threads) struct threads threads = random_threads(7, 12000, 3000);
    record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0});
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    assert_ok(nsp_trace_open(TRACE_PATH, &trace));
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    assert_ok(nsp_cursor_open(trace, NULL, NSP_BY_TIME, &cursor));
    for (uint64_t i = 0, seed = 1; i < 12; i++) {
        uint64_t step = test_random(&seed) % (nsp_trace_end_ns(trace) / 9);
        nsp_cursor_seek(cursor, step * 10);
        nsp_cursor_next(cursor);
        nsp_cursor_seek(cursor, step * 10 - 9);
        NSP_AUTO_VECTOR struct spans spans = model_spans(&threads, (struct wish){.from = step});
        check_cursor(trace, cursor, &spans);
    }
}

static void a_window_is_the_end_of_the_run(void **state)
{
    (void)state;
    for (uint64_t seed = 0, choices = 2; seed < 60; seed++) {
        NSP_CLEANUP(release_threads) struct threads threads = random_threads(seed, 3000, seed % 9);
        struct wish wish = random_wish(&choices, &threads);
        uint64_t end = 0, length = 1 + wish.to;
        for (size_t i = 0; i < THREADS; i++) {
            uint64_t steps = 1;
            NSP_EACH (event, &threads.lists[i]) {
                steps += nsp_event_steps(*event);
                end = nsp_event_is(*event, NSP_TIMED_HOOKS | NSP_UNTIMED_HOOKS)
                          ? NSP_MAX(end, steps)
                          : end;
            }
        }
        wish = (struct wish){0, wish.roots, wish.depth, wish.least, end - NSP_MIN(length, end), 0};
        record_threads(&threads, wish, (struct nsp_keeping){.window_ns = length * 10});
        check_trace((struct wish){0}, &threads, wish);
    }
}

static void a_cut_off_trace_ends_its_open_calls(void **state)
{
    (void)state;
    NSP_CLEANUP(release_threads) struct threads threads = random_threads(3, 5000, 6);
    uint64_t size = record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0}).file_size;
    for (uint64_t cut = size - 1; cut > 1000; cut = cut * 3 / 4) {
        assert_int_equal(truncate(TRACE_PATH, (off_t)cut), 0);
        NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
        NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
        assert_ok(nsp_trace_open(TRACE_PATH, &trace));
        assert_string_equal(nsp_trace_notice(trace, 0)->kind, "cut_off");
        assert_ok(nsp_cursor_open(trace, NULL, NSP_BY_THREAD, &cursor));
        uint64_t calls = 0, open = 0;
        for (const struct nsp_trace_event *event; (event = nsp_cursor_next(cursor));) {
            open += (event->kind == NSP_ENTER) - (event->kind == NSP_LEAVE);
            calls += event->span && event->kind != NSP_LEAVE &&
                     !(event->span->flags & NSP_SPAN_BEGAN_EARLIER);
        }
        assert_int_equal(open, 0);
        assert_int_equal(calls, trace->summary.calls);
    }
}

static void wrong_contents_still_give_events_that_nest(void **state)
{
    (void)state;
    NSP_CLEANUP(release_threads) struct threads threads = random_threads(4, 700, 3);
    record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0});
    assert_int_equal(rename(TRACE_PATH, ORIGINAL_PATH), 0);
    size_t stopped = 0;
    for (uint64_t seed = 0, choices = 0; seed < 1000; seed++) {
        uint64_t size = rewrite(seed, 200 + seed);
        assert_int_equal(truncate(TRACE_PATH, (off_t)(size - (seed % 4 == 0))), 0);
        struct nsp_filter *filter = filter_of(random_wish(&choices, &threads));
        NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
        NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
        unsigned needs = NSP_NEED_TIMELINE | (seed % 3 ? NSP_NEED_FUNCTIONS : NSP_NEED_TREE);
        nsp_error_destroy(nsp_trace_open_narrowed(TRACE_PATH, filter, needs, NULL, &trace));
        nsp_filter_destroy(filter);
        if (trace)
            nsp_error_destroy(nsp_cursor_open(trace, NULL, NSP_BY_TIME, &cursor));
        uint64_t open = 0;
        for (const struct nsp_trace_event *event; cursor && (event = nsp_cursor_next(cursor));) {
            open += (event->kind == NSP_ENTER) - (event->kind == NSP_LEAVE);
            assert_true(!event->span || nsp_trace_function(trace, event->span->function));
        }
        assert_int_equal(open, 0);
        stopped += cursor && nsp_cursor_error(cursor);
    }
    assert_true(stopped > 0);
}

static void a_profile_has_no_cursor(void **state)
{
    (void)state;
    NSP_CLEANUP(release_threads) struct threads threads = random_threads(3, 100, 3);
    record_threads(&threads, (struct wish){0}, (struct nsp_keeping){.profile = true});
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    assert_ok(nsp_trace_open(TRACE_PATH, &trace));
    assert_error_says(nsp_cursor_open(trace, NULL, NSP_BY_TIME, &(struct nsp_cursor *){NULL}),
                      "--profile");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filters_leave_the_spans_of_the_model),
        cmocka_unit_test(recording_keeps_what_a_filter_would),
        cmocka_unit_test(seeking_goes_back_and_forth),
        cmocka_unit_test(a_window_is_the_end_of_the_run),
        cmocka_unit_test(a_cut_off_trace_ends_its_open_calls),
        cmocka_unit_test(wrong_contents_still_give_events_that_nest),
        cmocka_unit_test(a_profile_has_no_cursor),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
