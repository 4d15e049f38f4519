/* Filtered figures, whichever way they are worked out, against the spans and one another. */
#include <math.h>

#include "spans.h"

/* A scan cuts a thread in pieces, and each cut may move the charge for a few untimed hooks. */
#define CUT_NS 100

struct sums {
    struct nsp_figures of[TIMED + COUNTED];
};

static struct sums sums_of(struct wish wish, unsigned needs, enum nsp_times times,
                           enum nsp_basis *basis)
{
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = open_narrowed(wish, needs);
    NSP_AUTO_VECTOR struct nsp_function_rows rows = nsp_trace_functions(trace, times);
    struct sums sums = {0};
    uint64_t calls = 0;
    NSP_EACH (row, &rows) {
        sums.of[row->function] = row->figures;
        calls += row->figures.calls;
    }
    assert_int_equal(calls, trace->summary.calls);
    *basis = trace->basis;
    return sums;
}

static void check_same(const struct sums *got, const struct sums *wanted, bool with_bounds)
{
    for (size_t i = 0; i < TIMED + COUNTED; i++) {
        const struct nsp_figures *a = &got->of[i], *b = &wanted->of[i];
        assert_int_equal(a->calls, b->calls);
        assert_true(fabs(a->total_ns - b->total_ns) <= CUT_NS);
        assert_true(fabs(a->self_ns - b->self_ns) <= CUT_NS);
        assert_true(fabs(a->max_ns - b->max_ns) <= CUT_NS && a->p50_ns == b->p50_ns);
        if (!with_bounds)
            continue;
        assert_true(a->off_cpu_ns == b->off_cpu_ns && a->self_off_cpu_ns == b->self_off_cpu_ns);
        assert_true(fabs(a->total_error_ns - b->total_error_ns) <=
                    CUT_NS + b->total_error_ns / 100);
        assert_true(fabs(a->self_error_ns - b->self_error_ns) <= CUT_NS + b->self_error_ns / 100);
        assert_int_equal(a->self_includes_leaves, b->self_includes_leaves);
    }
}

static void check_against_spans(const struct sums *got, struct wish wish)
{
    NSP_CLEANUP(nsp_trace_close_slot)
    struct nsp_trace *trace = open_narrowed(wish, NSP_NEED_TIMELINE);
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    assert_ok(nsp_cursor_open(trace, NULL, NSP_BY_THREAD, &cursor));
    struct sums wanted = {0};
    size_t open[TIMED + COUNTED] = {0};
    for (const struct nsp_trace_event *event; (event = nsp_cursor_next(cursor));) {
        const struct nsp_span *span = event->span;
        if (!span)
            continue;
        struct nsp_figures *sum = &wanted.of[span->function];
        open[span->function] += (event->kind == NSP_ENTER) - (event->kind == NSP_LEAVE);
        if (event->kind == NSP_ENTER)
            continue;
        sum->calls += !(span->flags & NSP_SPAN_BEGAN_EARLIER);
        sum->self_ns += (double)span->raw_self_ns;
        sum->total_ns += open[span->function] ? 0 : (double)span->raw_ns;
        sum->off_cpu_ns += open[span->function] ? 0 : (double)span->off_cpu_ns;
    }
    for (size_t i = 0; i < TIMED + COUNTED; i++) {
        assert_int_equal(got->of[i].calls, wanted.of[i].calls);
        assert_true(got->of[i].total_ns == wanted.of[i].total_ns);
        assert_true(got->of[i].self_ns == wanted.of[i].self_ns);
        assert_true(got->of[i].off_cpu_ns == wanted.of[i].off_cpu_ns);
    }
}

static void scans_add_up_the_spans(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        /* The last has calls deeper than paths are exact. */
        NSP_CLEANUP(release_threads)
        struct threads threads =
            random_threads(seed, seed % 2 ? 3000 : 30000, seed < 7 ? seed : 700);
        record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0});
        for (uint64_t i = 0, choices = seed; i < 10; i++) {
            struct wish wish = i ? random_wish(&choices, &threads) : (struct wish){0};
            enum nsp_basis basis;
            struct sums by_function = sums_of(wish, NSP_NEED_FUNCTIONS, NSP_TIMES_RAW, &basis);
            struct sums by_path =
                sums_of(wish, NSP_NEED_FUNCTIONS | NSP_NEED_TREE, NSP_TIMES_RAW, &basis);
            check_against_spans(&by_function, wish);
            check_same(&by_path, &by_function, true);
        }
    }
}

static void a_scan_of_everything_gives_the_stored_figures(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        NSP_CLEANUP(release_threads) struct threads threads = random_threads(seed, 30000, seed);
        record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0});
        enum nsp_times times = seed % 2 ? NSP_TIMES_RAW : NSP_TIMES_CORRECTED;
        enum nsp_basis basis;
        struct sums stored = sums_of((struct wish){0}, NSP_NEED_FUNCTIONS, times, &basis);
        assert_int_equal(basis, NSP_BASIS_STORED);
        struct sums scanned =
            sums_of((struct wish){.depth = 1000}, NSP_NEED_FUNCTIONS, times, &basis);
        assert_int_equal(basis, NSP_BASIS_TIMELINE);
        check_same(&scanned, &stored, true);
    }
}

static void a_profile_and_a_scoped_recording_give_what_a_scan_does(void **state)
{
    (void)state;
    for (uint64_t seed = 0, choices = 5; seed < 40; seed++) {
        NSP_CLEANUP(release_threads) struct threads threads = random_threads(seed, 2000, seed % 6);
        struct wish wish = random_wish(&choices, &threads);
        wish = (struct wish){
            .hidden = seed % 2 ? wish.hidden : 0, .roots = wish.roots, .depth = 1 + seed % 7};
        enum nsp_basis basis;
        record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0});
        struct sums scanned = sums_of(wish, NSP_NEED_FUNCTIONS, NSP_TIMES_CORRECTED, &basis);
        record_threads(&threads, (struct wish){0}, (struct nsp_keeping){.profile = true});
        struct sums from_trees = sums_of(wish, NSP_NEED_FUNCTIONS, NSP_TIMES_CORRECTED, &basis);
        assert_int_equal(basis, NSP_BASIS_TREES);
        check_same(&from_trees, &scanned, false);
        if (wish.hidden)
            continue;
        wish.least = 1000; /* It thins the timeline alone. */
        record_threads(&threads, wish, (struct nsp_keeping){0});
        struct sums stored =
            sums_of((struct wish){0}, NSP_NEED_FUNCTIONS, NSP_TIMES_CORRECTED, &basis);
        check_same(&stored, &scanned, false);
    }
}

static void thread_trees_add_up_whatever_the_file_has(void **state)
{
    (void)state;
    NSP_CLEANUP(release_threads) struct threads threads = random_threads(9, 3000, 4);
    for (uint64_t i = 0, choices = 3; i < 30; i++) {
        struct nsp_keeping keep = {.max_nodes = i % 3 == 1 ? 100 : 0};
        uint64_t size = record_threads(&threads, (struct wish){0}, keep).file_size;
        assert_int_equal(truncate(TRACE_PATH, (off_t)(size - (i % 3 == 2))), 0);
        struct wish wish = random_wish(&choices, &threads);
        NSP_CLEANUP(nsp_trace_close_slot)
        struct nsp_trace *trace = open_narrowed(wish, NSP_NEED_TREE);
        NSP_AUTO_VECTOR struct spans spans = model_spans(&threads, wish);
        uint64_t calls[THREADS] = {0};
        NSP_EACH (span, &spans)
            calls[span->thread] += !(span->flags & NSP_SPAN_BEGAN_EARLIER);
        for (size_t thread = 0; thread < trace->summary.threads.count; thread++) {
            NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie trie = {0};
            assert_ok(nsp_trace_thread_trie(trace, thread, &trie));
            calls[trace->summary.threads.items[thread].tid] -= nsp_trie_calls(&trie);
        }
        assert_memory_equal(calls, (uint64_t[THREADS]){0}, sizeof calls);
    }
}

static void what_matches_nothing_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"function", "F1", "-f 'F1' matches no function that ran in trace; did you mean 'f1'?"},
        {"under", "nothing", "--under 'nothing' matches no function"},
        {"thread", "wroker", "has no thread wroker; did you mean 'worker'?"},
        {"pid", "2", "has no process 2"},
        {"from", "1h", "the time range lies outside"},
        {"to", "0", "the time range is empty"},
    };
    NSP_CLEANUP(release_threads) struct threads threads = random_threads(1, 100, 2);
    record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0});
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        NSP_CLEANUP(nsp_filter_deinit) struct nsp_filter filter = {0};
        assert_ok(nsp_filter_add(&filter, cases[i][0], cases[i][1]));
        assert_error_says(nsp_trace_open_narrowed(TRACE_PATH, &filter, NSP_NEED_FUNCTIONS, NULL,
                                                  &(struct nsp_trace *){NULL}),
                          cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_add_up_the_spans),
        cmocka_unit_test(a_scan_of_everything_gives_the_stored_figures),
        cmocka_unit_test(a_profile_and_a_scoped_recording_give_what_a_scan_does),
        cmocka_unit_test(thread_trees_add_up_whatever_the_file_has),
        cmocka_unit_test(what_matches_nothing_is_refused),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
