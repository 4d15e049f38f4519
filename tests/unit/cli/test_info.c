#include <sys/stat.h>

#include "views.h"

static void json_has_the_contract_keys(void **state)
{
    (void)state;
    write_sample();
    json_t *info = parse_json(RUN(info, "--json"));
    assert_true(json_is_true(json_object_get(info, "complete")));
    assert_int_equal(integer_at(info, "messages"), 0);
    assert_int_equal(integer_at(info, "lost_events"), 0);
    assert_int_equal(integer_at(info, "status"), 0);
    struct stat file;
    assert_int_equal(stat(NSP_DEFAULT_TRACE, &file), 0);
    assert_int_equal(integer_at(info, "file_size"), file.st_size);

    json_t *thread = row_named(info, "threads", "app");
    assert_int_equal(integer_at(thread, "pid"), 100);
    assert_int_equal(integer_at(thread, "tid"), 101);
    assert_int_equal(integer_at(thread, "events"), 22);
    assert_null_at(thread, "instructions");

    json_t *module = row_named(info, "modules", "app");
    assert_string_equal(string_at(module, "build_id"), "abcd");
    assert_int_equal(integer_at(module, "functions_skipped"), 3);
    assert_int_equal(integer_at(module, "calls"), 16);
}

static void text_describes_the_recording(void **state)
{
    (void)state;
    struct script script = script_sample(20);
    script_end(&script, 139);
    const char *out = RUN(info).out;
    assert_string_equal(line_with(out, "command"), "command ./app 'two words'");
    assert_string_equal(line_with(out, "duration"), "duration 10.0 ms");
    assert_string_equal(line_with(out, "status"), "status 139 (SIGSEGV)");
    assert_string_equal(line_with(out, "clock"), "clock steps of 10 ns, invariant");
    assert_says(line_with(out, "hooks"), "20.0 +-2.0 ns");
    assert_says(line_with(out, "size"), "bytes a call");
    assert_string_equal(line_with(out, "/opt/app"), "4 3 4 16 /opt/app");
}

static void unknown_status_is_null(void **state)
{
    (void)state;
    struct script script = script_sample(0);
    script_end(&script, -1);
    assert_null_at(parse_json(RUN(info, "--json")), "status");
    assert_says(line_with(RUN(info).out, "status"), "unknown");
}

static void text_shows_the_busiest_threads_and_json_all(void **state)
{
    (void)state;
    struct script script = script_sample(0);
    for (uint32_t i = 1; i <= 14; i++) {
        NSP_AUTO_FREE char *name = nsp_format("worker%02u", i);
        struct script worker = script;
        worker.track = nsp_track_begin(script.recording, 100, 200 + i, name, 0);
        for (uint32_t call = 0; call < i; call++)
            script_call(&worker, 0, 100);
        nsp_track_end(worker.track, name);
    }
    script_end(&script, 0);

    const char *out = RUN(info).out;
    assert_says(out, "worker06");
    assert_lacks(out, "worker05");
    assert_says(out, "Hid 5 more threads");
    assert_says(RUN(info, "--all").out, "worker01");
    assert_int_equal(json_array_size(json_object_get(parse_json(RUN(info, "--json")), "threads")),
                     15);
}

static void size_of_a_call_ignores_the_filter(void **state)
{
    (void)state;
    write_sample();
    NSP_AUTO_FREE char *size = nsp_strdup(line_with(RUN(info).out, "bytes a call"));
    assert_string_equal(line_with(RUN(info, "-f", "work").out, "bytes a call"), size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_has_the_contract_keys),
        cmocka_unit_test(text_describes_the_recording),
        cmocka_unit_test(unknown_status_is_null),
        cmocka_unit_test(text_shows_the_busiest_threads_and_json_all),
        cmocka_unit_test(size_of_a_call_ignores_the_filter),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
