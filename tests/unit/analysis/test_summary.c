/* Opening damaged files. */
#include <math.h>

#include "fixture.h"
#include "rewriting.h"
#include "stored_tree.h"

#define TIMED 3
#define COUNTED 1

/* Records a small trace with every type of chunk, and returns its bytes. */
static struct nsp_bytes record_original(uint64_t *calls)
{
    struct event_source source = {3, TIMED, COUNTED, 0, 1};
    struct event_list threads[] = {random_events(&source, 900), random_events(&source, 60)};
    struct nsp_recording *recording =
        start_recording((struct nsp_recording_options){.path = ORIGINAL_PATH, .keep.max_nodes = 60},
                        TIMED, COUNTED);
    nsp_recording_add_skipped(recording, 0, "tiny", "too short");
    nsp_recording_locate_function(recording, 1, "main.c", 3);
    feed_threads(recording, threads, 2, 3);
    *calls = finish_recording(recording).calls;
    NSP_RELEASE(&threads[0]);
    NSP_RELEASE(&threads[1]);
    return read_whole(ORIGINAL_PATH);
}

static void check_figures(const struct nsp_figures *figures)
{
    assert_true(isfinite(figures->total_ns) && isfinite(figures->total_error_ns));
    assert_true(figures->self_ns >= 0 && figures->self_ns <= figures->total_ns);
    assert_true(figures->min_ns <= figures->p50_ns && figures->p50_ns <= figures->max_ns);
}

/* Asks for all that a view could, checks what a view relies on, and returns the functions' calls.
 */
static uint64_t use_everything(struct nsp_summary *summary)
{
    uint64_t calls = 0;
    NSP_AUTO_VECTOR struct nsp_function_rows rows = nsp_summary_functions(summary, NSP_TIMES_RAW);
    NSP_EACH (row, &rows) {
        assert_true(row->function < summary->catalog->functions.count);
        check_figures(&row->figures);
        calls += row->figures.calls;
    }
    for (size_t thread = 0; thread <= summary->threads.count; thread++) {
        NSP_AUTO_VECTOR struct nsp_tree tree = {0};
        nsp_error_destroy(
            read_stored_tree(summary, thread < summary->threads.count ? thread : NSP_ALL_THREADS,
                             NSP_TIMES_CORRECTED, &tree));
        for (size_t i = 0; i < tree.count; i++) {
            const struct nsp_tree_node *node = &tree.items[i];
            assert_true(node->parent == NSP_NO_PARENT || node->parent < i);
            assert_true(node->function == NSP_FOLDED ||
                        node->function < summary->catalog->functions.count);
            check_figures(&node->figures);
        }
    }
    assert_int_equal(summary->state == NSP_TRACE_COMPLETE, !summary->damage);
    return calls;
}

static void every_truncation_opens_or_says_why(void **state)
{
    (void)state;
    uint64_t all_calls = 0, calls = 0;
    NSP_AUTO_VECTOR struct nsp_bytes bytes = record_original(&all_calls);
    bool opened = false;
    for (size_t size = 1; size < bytes.count; size++) {
        write_whole(TRACE_PATH, bytes.items, size);
        struct nsp_summary *summary = NULL;
        struct nsp_error *err = nsp_summary_open(TRACE_PATH, NULL, &summary);
        if (err) {
            assert_false(opened);
            assert_error_says(err, "cut off");
            continue;
        }
        opened = true;
        assert_int_equal(summary->state, NSP_TRACE_CUT_OFF);
        assert_true(summary->calls >= calls);
        if (summary->calls > calls)
            assert_int_equal(use_everything(summary), summary->calls);
        calls = summary->calls;
        nsp_summary_destroy(summary);
    }
    assert_int_equal(calls, all_calls);
}

static void every_damaged_byte_is_noticed(void **state)
{
    (void)state;
    uint64_t all_calls = 0, seed = 4;
    NSP_AUTO_VECTOR struct nsp_bytes bytes = record_original(&all_calls);
    for (size_t at = 0; at < bytes.count; at++) {
        uint8_t flip = (uint8_t)(1 << test_random(&seed) % 8);
        bytes.items[at] ^= flip;
        write_whole(TRACE_PATH, bytes.items, bytes.count);
        bytes.items[at] ^= flip;
        struct nsp_summary *summary = NULL;
        struct nsp_error *err = nsp_summary_open(TRACE_PATH, NULL, &summary);
        if (err) {
            assert_error_says(err, TRACE_PATH);
            continue;
        }
        assert_int_not_equal(summary->state, NSP_TRACE_COMPLETE);
        uint64_t calls = summary->calls;
        assert_true(calls <= all_calls);
        assert_int_equal(use_everything(summary), calls);
        nsp_summary_destroy(summary);
    }
}

static void damaged_tree_is_rebuilt(void **state)
{
    (void)state;
    uint64_t all_calls = 0;
    NSP_AUTO_VECTOR struct nsp_bytes bytes = record_original(&all_calls);
    struct nsp_trace_file *file = NULL;
    NSP_AUTO_VECTOR struct nsp_chunk_entries directory = {0};
    assert_ok(nsp_trace_file_open(ORIGINAL_PATH, &file));
    assert_ok(nsp_trace_file_list(file, nsp_trace_file_find_directory(file), NSP_CHUNK_DIRECTORY,
                                  &directory));
    nsp_trace_file_close(file);
    NSP_EACH (entry, &directory)
        bytes.items[entry->offset + NSP_CHUNK_HEADER_SIZE] ^= entry->type == NSP_CHUNK_TREE;
    write_whole(TRACE_PATH, bytes.items, bytes.count);

    struct nsp_summary *summary = open_summary();
    NSP_AUTO_VECTOR struct nsp_tree tree = load_tree(summary, NSP_ALL_THREADS, NSP_TIMES_RAW);
    assert_int_equal(summary->state, NSP_TRACE_CORRUPT);
    assert_non_null(strstr(summary->damage, "checksum"));
    NSP_EACH (node, &tree)
        all_calls -= node->figures.calls;
    assert_int_equal(all_calls, 0);
    nsp_summary_destroy(summary);
}

static void unknown_chunks_are_skipped(void **state)
{
    (void)state;
    uint64_t all_calls = 0;
    free(record_original(&all_calls).items);
    uint64_t size = rewrite(0, 0);
    for (uint64_t cut = 0; cut < 2; cut++) {
        assert_int_equal(truncate(TRACE_PATH, (off_t)(size - cut)), 0);
        struct nsp_summary *summary = open_summary();
        assert_int_equal(use_everything(summary), all_calls);
        assert_int_equal(summary->state, cut ? NSP_TRACE_CUT_OFF : NSP_TRACE_COMPLETE);
        nsp_summary_destroy(summary);
    }
}

static void wrong_contents_under_right_checksums_are_survived(void **state)
{
    (void)state;
    uint64_t all_calls = 0, corrupt = 0;
    free(record_original(&all_calls).items);
    for (uint64_t seed = 0; seed < 1500; seed++) {
        uint64_t size = rewrite(seed, 100 + seed);
        assert_int_equal(truncate(TRACE_PATH, (off_t)(size - seed % 2)), 0);
        struct nsp_summary *summary = NULL;
        struct nsp_error *err = nsp_summary_open(TRACE_PATH, NULL, &summary);
        if (err) {
            assert_error_says(err, "corrupt");
            continue;
        }
        use_everything(summary);
        corrupt += summary->state == NSP_TRACE_CORRUPT;
        nsp_summary_destroy(summary);
    }
    assert_true(corrupt > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_truncation_opens_or_says_why),
        cmocka_unit_test(every_damaged_byte_is_noticed),
        cmocka_unit_test(damaged_tree_is_rebuilt),
        cmocka_unit_test(unknown_chunks_are_skipped),
        cmocka_unit_test(wrong_contents_under_right_checksums_are_survived),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
