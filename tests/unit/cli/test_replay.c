#include "views.h"

static void add(struct script *script, uint32_t kind, uint64_t value)
{
    nsp_track_append(script->track, &(struct nsp_event){.value = value, .kind = kind}, 1);
}

/* From the column titles on. */
static const char *lines_of(struct outcome outcome)
{
    assert_int_equal(outcome.status, 0);
    const char *titles = strstr(outcome.out, "  call\n");
    assert_non_null(titles);
    return titles + strlen("  call\n");
}

static void calls_are_indented_with_their_durations(void **state)
{
    (void)state;
    write_sample();
    assert_string_equal(lines_of(RUN(replay, "--to", "4ms")),
                        "0.000000000            main() {\n"
                        "0.000000000              work() {\n"
                        "0.000000000         -      tiny() x5\n"
                        "0.000000000    500 us      app::parse()\n"
                        "0.003500000   3.50 ms    } work\n"
                        "0.003500000              work() {\n"
                        "0.003500000         -      tiny() x5\n"
                        "0.003500000    500 us      app::parse() ...\n"
                        "0.004000000    500 us    } work ...\n"
                        "0.004000000   4.00 ms  } main ...\n");
    assert_string_equal(lines_of(RUN(replay, "--from", "-4ms", "-t", "3ms")),
                        "0.006000000            ... main() {\n"
                        "0.006000000   1.00 ms    ... work()  [3.50 ms since it began]\n"
                        "0.010000000   4.00 ms  } main  [10.0 ms since it began]\n");
}

static void write_two_threads(void)
{
    struct script script = script_begin(script_options(0));
    nsp_recording_add_scheduling(script.recording);
    uint32_t wait = script_function(&script, "wait"), odd = script_function(&script, "a\033[2Jb");
    script_enter(&script, 100, wait);
    add(&script, NSP_EVENT_BLOCKED, 50);
    add(&script, NSP_EVENT_MIGRATE, 3);
    add(&script, NSP_EVENT_PREEMPTED, 20);
    script_leave(&script, 100);
    nsp_track_end(script.track, "app");
    script.track = nsp_track_begin(script.recording, 100, 7, "app", 0);
    script_enter(&script, 300, odd);
    script_count(&script, nsp_recording_add_function(script.recording, 0, "poke", 0, true));
    nsp_track_killed(script.track, 30);
    add(&script, NSP_EVENT_CLOSE_UNSEEN, 0);
    script_end(&script, 139);
}

static void threads_merge_by_time_with_their_gaps_and_deaths(void **state)
{
    (void)state;
    write_two_threads();
    assert_says(RUN(replay).out, "exit status 139 (SIGSEGV)");
    assert_string_equal(
        lines_of(RUN(replay)),
        "0.000000100  101            wait() {\n"
        "0.000000100  101    500 ns    -- off CPU: blocked\n"
        "0.000000300    7            a\\x1b[2Jb() {\n"
        "0.000000300    7         -    poke()\n"
        "0.000000300    7      0 ns  } a\\x1b[2Jb  [end not seen]\n"
        "0.000000600  101              -- moved to CPU 3\n"
        "0.000000600  101    200 ns    -- off CPU: preempted\n"
        "0.000000900  101    800 ns  } wait  [off CPU 700 ns, 1 preemption, 1 migration]\n"
        "\n"
        "Thread 7 (app) of process 100 had its last event at 0.000000 s, and died in:\n"
        "  #0   poke  (app)  [an untimed leaf: it may have returned]\n"
        "  #1   a\\x1b[2Jb  (app)\n");
    assert_says(lines_of(RUN(replay, "--per-thread")), "1 migration]\n0.000000300    7");
    assert_says(RUN(replay, "--crash", "--thread", "101").out, "No thread crashed");
}

static void json_has_each_span_at_its_end(void **state)
{
    (void)state;
    write_two_threads();
    json_t *root = parse_json(RUN(replay, "--json"));
    json_t *events = json_object_get(root, "events");
    assert_int_equal(json_array_size(events), 8);
    json_t *end = json_array_get(events, 7);
    assert_string_equal(string_at(end, "kind"), "leave");
    assert_int_equal(integer_at(end, "start_ns"), 100);
    assert_int_equal(integer_at(end, "duration_ns"), 800);
    assert_int_equal(integer_at(end, "off_cpu_ns"), 700);
    assert_int_equal(integer_at(end, "migrations"), 1);
    assert_int_equal(integer_at(json_array_get(json_object_get(root, "deaths"), 0), "tid"), 7);

    write_sample();
    events = json_object_get(parse_json(RUN(replay, "--json", "-f", "main")), "events");
    assert_int_equal(integer_at(json_array_get(events, 1), "self_ns"), 10000000);
    assert_null_at(json_array_get(events, 1), "off_cpu_ns");
}

static void a_bad_filter_is_a_usage_error(void **state)
{
    (void)state;
    struct outcome outcome = RUN(replay, "--from", "12");
    assert_int_equal(outcome.status, 2);
    assert_says(outcome.err, "--from: '12' is not a duration");
    assert_says(RUN(replay, "-f", "a[").err, "--function: 'a[' is not a glob");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_are_indented_with_their_durations),
        cmocka_unit_test(threads_merge_by_time_with_their_gaps_and_deaths),
        cmocka_unit_test(json_has_each_span_at_its_end),
        cmocka_unit_test(a_bad_filter_is_a_usage_error),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
