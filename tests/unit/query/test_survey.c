/* A survey of all functions, against nsp_explain of each. */
#include <math.h>

#include "query/explain/survey.h"
#include "query/outline.h"
#include "spans.h"

enum {
    NEEDS = NSP_NEED_FUNCTIONS | NSP_NEED_TIMELINE,
    MARKS = 2000,
};

/* The functions of the planted run. */
enum {
    MAIN,
    HANDLE,
    PARSE,
    FLUSH,
    WRITE,
};

struct surveyed {
    struct wish wish;
    struct nsp_filter *filter;
    struct nsp_trace *trace;
    struct nsp_function_rows rows;
    struct nsp_function_rows wanted; /* Borrowed; empty for all. */
    struct nsp_tails tails;
    struct nsp_survey survey;
    struct nsp_outline outline;
};

static void release_surveyed(struct surveyed *it)
{
    nsp_outline_deinit(&it->outline);
    nsp_survey_deinit(&it->survey);
    NSP_RELEASE(&it->tails);
    NSP_RELEASE(&it->rows);
    nsp_trace_close(it->trace);
    nsp_filter_destroy(it->filter);
}

static void survey(struct surveyed *it, enum nsp_times times, double events, bool as_guest)
{
    it->filter = filter_of(it->wish);
    it->trace = open_narrowed(it->wish, NEEDS);
    it->rows = nsp_trace_functions(it->trace, times);
    it->tails = nsp_find_tails(&it->rows, STEP_NS);
    struct nsp_scan_guest guest = nsp_survey_begin(
        &it->survey, it->trace,
        (struct nsp_survey_request){&it->rows, it->wanted.count ? &it->wanted : &it->rows,
                                    &it->tails, it->filter, times, events});
    it->outline = nsp_outline_trace(it->trace, &it->rows, times, MARKS,
                                    as_guest ? guest : (struct nsp_scan_guest){0});
    assert_ok(nsp_survey_finish(&it->survey));
}

/* In a trace of its own, which *trace is then. */
static void explain(const struct surveyed *it, uint32_t function, struct nsp_trace **trace,
                    struct nsp_explanation *out)
{
    static struct nsp_txn_query no_query;
    *trace = open_narrowed(it->wish, NSP_NEED_TIMELINE);
    struct nsp_question question = it->survey.question;
    question.name = nsp_trace_name(*trace, function);
    question.query = &no_query;
    assert_ok(nsp_explain(*trace, &question, out));
}

static void assert_close(double ours, double theirs, double margin)
{
    if (!(fabs(ours - theirs) <= margin))
        fail_msg("%f is not within %f of %f", ours, margin, theirs);
}

static void assert_same_counts(const struct nsp_explanation *ours,
                               const struct nsp_explanation *theirs)
{
    assert_int_equal(ours->instances, theirs->instances);
    assert_int_equal(ours->incomplete, theirs->incomplete);
    if (theirs->verdict == NSP_TOO_FEW)
        return;
    assert_int_equal(ours->slow, theirs->slow);
    assert_int_equal(ours->typical, theirs->typical);
    assert_close(ours->threshold_ns, theirs->threshold_ns, 0);
    assert_close(ours->slow_ns, theirs->slow_ns, 2);
    assert_close((double)ours->slowest.duration_ns, (double)theirs->slowest.duration_ns, 2);
}

static void with_room_for_all_it_is_explain(void **state)
{
    (void)state;
    size_t causes = 0;
    for (uint64_t seed = 1; seed <= 24; seed++) {
        NSP_CLEANUP(release_threads) struct threads threads = random_threads(seed, 4000, 2);
        record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0});
        NSP_CLEANUP(release_surveyed) struct surveyed it = {0};
        if (seed % 2)
            it.wish = random_wish(&(uint64_t){seed}, &threads);
        survey(&it, seed % 3 ? NSP_TIMES_CORRECTED : NSP_TIMES_RAW, 1e9, seed % 4 < 2);
        for (uint32_t function = 0; function < TIMED; function++) {
            const struct nsp_explanation *ours = nsp_survey_of(&it.survey, function);
            if (!ours)
                continue;
            NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
            NSP_CLEANUP(nsp_explanation_deinit) struct nsp_explanation theirs = {0};
            explain(&it, function, &trace, &theirs);
            assert_false(ours->is_sampled);
            assert_int_equal(ours->verdict, theirs.verdict);
            assert_same_counts(ours, &theirs);
            assert_int_equal(ours->causes.count, theirs.causes.count);
            for (size_t i = 0; i < theirs.causes.count; i++, causes++) {
                const struct nsp_cause *a = &ours->causes.items[i], *b = &theirs.causes.items[i];
                assert_string_equal(a->name, b->name);
                assert_int_equal(a->kind, b->kind);
                assert_int_equal(a->instances, b->instances);
                assert_int_equal(a->worst.stretch.start_ns, b->worst.stretch.start_ns);
                assert_close(a->extra_ns, b->extra_ns, 1e-6 * b->extra_ns);
            }
        }
    }
    assert_true(causes > 50);
}

static void assert_same_marks(const struct nsp_outline_marks *ours,
                              const struct nsp_outline_marks *theirs)
{
    assert_int_equal(ours->count, theirs->count);
    for (size_t i = 0; i < theirs->count; i++) {
        const struct nsp_outline_mark *a = &ours->items[i], *b = &theirs->items[i];
        assert_int_equal(a->kind, b->kind);
        assert_int_equal(a->function, b->function);
        assert_int_equal(a->duration_ns, b->duration_ns);
        assert_int_equal(a->end_ns, b->end_ns);
    }
}

/* It is long enough to be read in several pieces. */
static void hosting_it_changes_neither_it_nor_the_outline(void **state)
{
    (void)state;
    NSP_CLEANUP(release_threads) struct threads threads = random_threads(5, 1100000, 3);
    record_threads(&threads, (struct wish){0}, (struct nsp_keeping){0});
    NSP_CLEANUP(release_surveyed) struct surveyed guest = {0};
    NSP_CLEANUP(release_surveyed) struct surveyed alone = {0};
    survey(&guest, NSP_TIMES_RAW, 1e5, true);
    survey(&alone, NSP_TIMES_RAW, 1e5, false);
    assert_true(alone.outline.least_ns > 0);
    assert_same_marks(&guest.outline.marks, &alone.outline.marks);
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    NSP_CLEANUP(nsp_explanation_deinit) struct nsp_explanation theirs = {0};
    explain(&guest, 0, &trace, &theirs);
    assert_true(nsp_survey_of(&guest.survey, 0)->is_sampled);
    assert_same_counts(nsp_survey_of(&guest.survey, 0), &theirs);
    assert_close(nsp_survey_of(&guest.survey, 0)->unexplained_ns,
                 nsp_survey_of(&alone.survey, 0)->unexplained_ns, 0);
}

/* Of the requests, one in 200 parses for long, one in 300 is blocked, and one flushes so much that
 * it crosses several pieces. */
static void record_requests(size_t requests, size_t writes)
{
    struct nsp_recording *recording = start_recording((struct nsp_recording_options){0}, TIMED, 0);
    nsp_recording_add_scheduling(recording);
    struct nsp_track *track = nsp_track_begin(recording, 1, 1, "server", 0);
    uint64_t seed = 1;
    APPEND(track, ENTER(5, MAIN));
    for (size_t i = 0; i < requests; i++) {
        APPEND(track, ENTER(5, HANDLE), ENTER(5, PARSE),
               LEAVE(i % 200 ? 40 + test_random(&seed) % 8 : 2000 + test_random(&seed) % 4000));
        if (i % 300 == 7)
            APPEND(track, {1000 + test_random(&seed) % 4000, 0, NSP_EVENT_BLOCKED});
        if (i == requests / 2 + 1) {
            APPEND(track, ENTER(5, FLUSH));
            for (size_t write = 0; write < writes; write++)
                APPEND(track, ENTER(2, WRITE), LEAVE(write < writes / 2 ? 10 : 30));
            APPEND(track, LEAVE(5));
        }
        APPEND(track, LEAVE(5));
    }
    APPEND(track, LEAVE(5));
    nsp_track_end(track, "server");
    finish_recording(recording);
}

static void check_sample(size_t requests, size_t writes)
{
    record_requests(requests, writes);
    NSP_CLEANUP(release_surveyed) struct surveyed it = {0};
    survey(&it, NSP_TIMES_CORRECTED, 4e5, true);
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
    NSP_CLEANUP(nsp_explanation_deinit) struct nsp_explanation theirs = {0};
    explain(&it, HANDLE, &trace, &theirs);
    const struct nsp_explanation *ours = nsp_survey_of(&it.survey, HANDLE);
    assert_true(ours->is_sampled && ours->partly_read == 1 && 2 * ours->slow_read < ours->slow);
    assert_same_counts(ours, &theirs);
    assert_close(ours->typical_ns, theirs.typical_ns, 0.016 * theirs.typical_ns);
    assert_int_equal(ours->causes.count, 3);
    assert_int_equal(theirs.causes.count, 3);
    double extra_ns = theirs.slow_ns - theirs.typical_ns;
    for (size_t i = 0; i < 3; i++) {
        assert_string_equal(ours->causes.items[i].name, theirs.causes.items[i].name);
        assert_int_equal(ours->causes.items[i].kind, theirs.causes.items[i].kind);
        assert_close(ours->causes.items[i].extra_ns, theirs.causes.items[i].extra_ns,
                     0.03 * extra_ns);
    }
    assert_int_equal(nsp_survey_of(&it.survey, FLUSH)->verdict, NSP_TOO_FEW);
}

static void a_sample_finds_the_same_causes(void **state)
{
    (void)state;
    check_sample(400000, 800000);
}

static void so_it_does_where_only_slow_calls_are_counted(void **state)
{
    (void)state;
    check_sample(3000000, 2500000);
}

/* Each level of a recursion parses, which writes from inside another such call. */
static void record_descent(size_t levels)
{
    struct nsp_recording *recording = start_recording((struct nsp_recording_options){0}, TIMED, 0);
    struct nsp_track *track = nsp_track_begin(recording, 1, 1, "deep", 0);
    for (size_t i = 0; i < levels; i++)
        APPEND(track, ENTER(5, HANDLE), ENTER(5, PARSE), ENTER(5, PARSE), ENTER(5, WRITE),
               LEAVE(i % 200 ? 40 : 3000), LEAVE(5), LEAVE(5));
    for (size_t i = 0; i < levels; i++)
        APPEND(track, LEAVE(5));
    nsp_track_end(track, "deep");
    finish_recording(recording);
}

static void calls_are_found_however_deep(void **state)
{
    (void)state;
    record_descent(40000);
    NSP_CLEANUP(release_surveyed) struct surveyed guest = {0};
    NSP_CLEANUP(release_surveyed) struct surveyed alone = {0};
    survey(&guest, NSP_TIMES_RAW, 1e9, true);
    survey(&alone, NSP_TIMES_RAW, 1e9, false);
    assert_int_equal(alone.outline.marks.count, MARKS);
    assert_same_marks(&guest.outline.marks, &alone.outline.marks);
    for (uint32_t function = HANDLE; function <= PARSE; function++) {
        NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = NULL;
        NSP_CLEANUP(nsp_explanation_deinit) struct nsp_explanation theirs = {0};
        explain(&guest, function, &trace, &theirs);
        assert_int_equal(theirs.instances, function == PARSE ? 40000 : 1);
        assert_same_counts(nsp_survey_of(&guest.survey, function), &theirs);
        assert_same_counts(nsp_survey_of(&alone.survey, function), &theirs);
    }
}

static void only_wanted_functions_are_explained(void **state)
{
    (void)state;
    record_descent(1000);
    NSP_CLEANUP(release_surveyed)
    struct surveyed it = {.wanted = {&(struct nsp_function_row){.function = WRITE}, 1, 1}};
    survey(&it, NSP_TIMES_RAW, 1e9, true);
    assert_int_equal(it.survey.explanations.count, 1);
    assert_int_equal(nsp_survey_of(&it.survey, WRITE)->instances, 1000);
    assert_null(nsp_survey_of(&it.survey, PARSE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_room_for_all_it_is_explain),
        cmocka_unit_test(hosting_it_changes_neither_it_nor_the_outline),
        cmocka_unit_test(calls_are_found_however_deep),
        cmocka_unit_test(only_wanted_functions_are_explained),
        cmocka_unit_test(a_sample_finds_the_same_causes),
        cmocka_unit_test(so_it_does_where_only_slow_calls_are_counted),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
