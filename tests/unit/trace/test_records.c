#include "trace/records.h"

#include <math.h>

#include "testing.h"

static struct nsp_bytes start_records(double step_ns)
{
    struct nsp_bytes bytes = {0};
    nsp_put_setup(&bytes, 77, &(struct nsp_clock){step_ns, true},
                  &(struct nsp_overhead){9, 2, 3, 1, 4, 80});
    return bytes;
}

static struct nsp_error *read_into(struct nsp_catalog *catalog, const struct nsp_bytes *bytes)
{
    return nsp_records_read(nsp_reader_over(bytes->items, bytes->count), catalog);
}

static void records_round_trip(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_bytes bytes = start_records(10);
    nsp_put_argument(&bytes, "./program");
    nsp_put_module(&bytes, "/bin/program", NULL, 5);
    nsp_put_function(&bytes, 0, "main", UINT64_MAX, true);
    nsp_put_location(&bytes, 0, "main.c", 300);
    nsp_put_skipped(&bytes, 0, "tiny", "too short");
    nsp_put_note(&bytes, "A note.");
    nsp_put_lost(&bytes, 3);
    nsp_put_lost(&bytes, 4);
    struct nsp_trace_thread thread = {1, 2, 3, "worker",     4,  50, 6,
                                      7, 8, 9, {10, 11, 12}, 15, 16, .paused_alone = 5};
    nsp_put_thread(&bytes, &thread);
    nsp_put_timeline_stop(&bytes, 40);
    nsp_put_finish(&bytes, -1, 13, 14);

    NSP_CLEANUP(nsp_catalog_deinit) struct nsp_catalog catalog = {0};
    assert_ok(read_into(&catalog, &bytes));
    assert_true(catalog.start_unix_ns == 77 && catalog.clock.invariant);
    assert_true(catalog.overhead.timed_ns == 9 && catalog.overhead.sparse_error_ns == 80);
    assert_string_equal(catalog.command.items[0], "./program");
    assert_string_equal(catalog.modules.items[0].build_id, "");
    assert_int_equal(catalog.modules.items[0].functions_traced, 5);
    const struct nsp_trace_function *function = &catalog.functions.items[0];
    assert_true(function->address == UINT64_MAX && function->counted && function->line == 300);
    assert_string_equal(function->file, "main.c");
    assert_string_equal(catalog.skipped.items[0].reason, "too short");
    assert_string_equal(catalog.notes.items[0], "A note.");
    assert_int_equal(catalog.lost_events, 7);
    assert_string_equal(catalog.threads.items[0].name, "worker");
    thread.name = catalog.threads.items[0].name;
    assert_memory_equal(&catalog.threads.items[0], &thread,
                        offsetof(struct nsp_trace_thread, has_rank));
    assert_true(catalog.timeline_stopped && catalog.stop_step == 40);
    assert_true(catalog.finished && catalog.status == -1 && catalog.folded_calls == 14);
}

static void unknown_records_and_fields_are_skipped(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_bytes bytes = start_records(10);
    nsp_put_bytes(&bytes, "\x63\3new", 5);
    nsp_put_bytes(&bytes, "\x09\3\5xy", 5); /* Five lost events, and two bytes more. */
    NSP_CLEANUP(nsp_catalog_deinit) struct nsp_catalog catalog = {0};
    assert_ok(read_into(&catalog, &bytes));
    assert_int_equal(catalog.lost_events, 5);
}

static void an_unknown_role_keeps_a_timed_function_timed(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_bytes bytes = start_records(10);
    nsp_put_module(&bytes, "/bin/program", NULL, 2);
    for (uint32_t counted = 0; counted < 2; counted++) {
        nsp_put_function(&bytes, 0, "new", 0, counted);
        nsp_put_role(&bytes, counted, NSP_ROLES, NULL);
    }
    NSP_CLEANUP(nsp_catalog_deinit) struct nsp_catalog catalog = {0};
    assert_ok(read_into(&catalog, &bytes));
    assert_int_equal(catalog.functions.items[0].role, NSP_IS_FUNCTION);
    assert_int_equal(catalog.functions.items[1].role, NSP_IS_PROBE);
}

static void assert_invalid(struct nsp_bytes *bytes)
{
    NSP_CLEANUP(nsp_catalog_deinit) struct nsp_catalog catalog = {0};
    assert_error_says(read_into(&catalog, bytes), "catalog record");
    NSP_RELEASE(bytes);
}

static void senseless_records_are_refused(void **state)
{
    (void)state;
    struct nsp_bytes bytes = {0};
    nsp_put_note(&bytes, "Before the setup.");
    assert_invalid(&bytes);
    const double steps[] = {0, -1, NAN, INFINITY};
    for (size_t i = 0; i < NSP_LENGTH(steps); i++) {
        bytes = start_records(steps[i]);
        assert_invalid(&bytes);
    }
    bytes = start_records(10);
    nsp_put_function(&bytes, 0, "in_no_module", 0, false);
    assert_invalid(&bytes);
    bytes = start_records(10);
    nsp_put_location(&bytes, 0, "of_no_function.c", 1);
    assert_invalid(&bytes);
    bytes = start_records(10);
    bytes.count--;
    assert_invalid(&bytes);
}

static void only_distant_anchors_refine_the_step(void **state)
{
    (void)state;
    struct nsp_catalog catalog = {.clock.step_ns = 10};
    nsp_catalog_add_anchor(&catalog, (struct nsp_trace_anchor){100, 5000});
    nsp_catalog_add_anchor(&catalog, (struct nsp_trace_anchor){110, 5200});
    assert_true(nsp_catalog_step_ns(&catalog) == 10);
    nsp_catalog_add_anchor(&catalog, (struct nsp_trace_anchor){1000100, 9505000});
    assert_true(nsp_catalog_step_ns(&catalog) == 9.5);
}

static void a_full_catalog_says_so(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_bytes bytes = start_records(10);
    NSP_CLEANUP(nsp_catalog_deinit) struct nsp_catalog catalog = {.gaps.count = 1 << 24};
    assert_error_says(read_into(&catalog, &bytes), "too many");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_round_trip),
        cmocka_unit_test(unknown_records_and_fields_are_skipped),
        cmocka_unit_test(an_unknown_role_keeps_a_timed_function_timed),
        cmocka_unit_test(senseless_records_are_refused),
        cmocka_unit_test(a_full_catalog_says_so),
        cmocka_unit_test(only_distant_anchors_refine_the_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
