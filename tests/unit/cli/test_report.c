#include <fnmatch.h>

#include "views.h"

/* std::vector<std::pair<std::string, int>>::operator[], in full. */
static const char long_symbol[] =
    "_ZNSt6vectorISt4pairINSt7__cxx1112basic_stringIcSt11char_traitsIcES"
    "aIcEEEiESaIS7_EEixEm";

static void json_has_the_known_figures(void **state)
{
    (void)state;
    write_sample();
    json_t *report = parse_json(RUN(report, "--json", "--top", "1"));
    assert_int_equal(json_array_size(json_object_get(report, "functions")), 4);
    assert_int_equal(integer_at(report, "lost_events"), 0);

    json_t *work = row_named(report, "functions", "work");
    assert_string_equal(string_at(work, "module"), "app");
    assert_int_equal(integer_at(work, "calls"), 2);
    assert_int_equal(integer_at(work, "total_ns"), 7000000);
    assert_int_equal(integer_at(work, "self_ns"), 6000000);
    assert_in_range(integer_at(work, "error_ns"), 0, 100);
    assert_string_equal(string_at(work, "file"), "/src/work.c");
    assert_int_equal(integer_at(work, "line"), 42);
    assert_true(json_is_true(json_object_get(work, "self_includes_leaves")));

    json_t *parse = row_named(report, "functions", "app::parse");
    assert_string_equal(string_at(parse, "mangled_name"), "_ZN3app5parseEi");
    assert_string_equal(string_at(parse, "typed_name"), "app::parse(int)");
    assert_in_range(integer_at(parse, "p50_ns"), 490000, 510000);
    assert_in_range(integer_at(parse, "p99_ns"), 1960000, 2040000);
    assert_in_range(integer_at(parse, "max_ns"), 1960000, 2040000);
    assert_null_at(parse, "file");

    json_t *skipped = row_named(report, "skipped", "app::once");
    assert_string_equal(string_at(skipped, "module"), "app");
    assert_string_equal(string_at(skipped, "reason"), "too short");
}

static void first_rows_are_the_slowest_of_many(void **state)
{
    (void)state;
    enum {
        COUNT = 211
    };
    /* The durations rise, are shuffled, and fall. */
    static const unsigned strides[] = {1, 37, COUNT - 1};
    for (size_t i = 0; i < NSP_LENGTH(strides); i++) {
        struct script script = script_begin(script_options(0));
        for (unsigned number = 1; number <= COUNT; number++) {
            unsigned place = number * strides[i] % COUNT;
            NSP_AUTO_FREE char *name = nsp_format("place%u_", COUNT - place);
            script_call(&script, script_function(&script, name), (place + 1) * UINT64_C(1000));
        }
        script_end(&script, 0);
        const char *out = RUN(report, "--top", "5").out;
        assert_int_equal(fnmatch("*place1_*place2_*place3_*place4_*place5_*Hid 206 more*", out, 0),
                         0);
    }
}

static void counted_leaf_has_calls_but_no_times(void **state)
{
    (void)state;
    static const char *const times[] = {"total_ns", "error_ns", "self_ns",
                                        "p50_ns",   "p99_ns",   "max_ns"};
    write_sample();
    json_t *tiny = row_named(parse_json(RUN(report, "--json")), "functions", "tiny");
    assert_int_equal(integer_at(tiny, "calls"), 10);
    for (size_t i = 0; i < NSP_LENGTH(times); i++)
        assert_null_at(tiny, times[i]);
    const char *out = RUN(report).out;
    assert_string_equal(line_with(out, "tiny"), "- - 10 tiny");
    assert_says(out, "- counted only");
}

static void row_shows_share_times_marks_and_source(void **state)
{
    (void)state;
    write_sample();
    const char *out = RUN(report).out;
    assert_says(out, "./app 'two words'\n16 calls in 1 thread, 10.0 ms elapsed\n");
    assert_int_equal(fnmatch("60.0% ######## 6.00 ms*7.00 ms* 2 *\\* work work.c:42",
                             line_with(out, "work.c"), 0),
                     0);
    assert_says(out, "* self includes counted leaves");
    assert_lacks(out, "mostly overhead");
    assert_lacks(out, "module");
    assert_lacks(out, " -x ");
}

static void sort_key_orders_the_rows(void **state)
{
    (void)state;
    static const struct {
        char *key;
        const char *first, *last;
    } cases[] = {
        {"self", "work", "tiny"}, {"total", "main", "tiny"},      {"calls", "tiny", "main"},
        {"p99", "main", "tiny"},  {"name", "app::parse", "work"},
    };
    write_sample();
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        json_t *report = parse_json(RUN(report, "--json", "--sort", cases[i].key));
        json_t *rows = json_object_get(report, "functions");
        assert_string_equal(string_at(json_array_get(rows, 0), "name"), cases[i].first);
        assert_string_equal(string_at(json_array_get(rows, 3), "name"), cases[i].last);
    }
    assert_says(RUN(report, "--sort", "max", "--width", "60").out, " max ");
}

static void hidden_rows_are_accounted_for(void **state)
{
    (void)state;
    write_sample();
    const char *out = RUN(report, "-n", "1").out;
    assert_says(out, "Hid 3 more functions, with 40.0% of the self time");
    assert_lacks(out, "app::parse");
    assert_lacks(RUN(report, "-n", "1", "--all").out, "Hid");
}

static void skipped_functions_are_listed_with_reasons(void **state)
{
    (void)state;
    write_sample();
    const char *out = RUN(report, "--skipped").out;
    assert_string_equal(line_with(out, "app::once"), "app::once too short");
    assert_string_equal(line_with(out, "table"), "table holds data");
}

static void module_is_shown_where_there_are_several(void **state)
{
    (void)state;
    struct script script = script_sample(0);
    script.module = nsp_recording_add_module(script.recording, "/lib/libz.so.1", "", 1);
    script_call(&script, script_function(&script, "inflate"), 1000);
    script_end(&script, 0);
    assert_says(line_with(RUN(report).out, "inflate"), "inflate libz.so.1");
}

/* Hooks of 20 ns, around a thousand calls that measure 30 ns. */
static void write_hot_loop(const char *symbol)
{
    struct script script = script_begin(script_options(20));
    script_enter(&script, 0, script_function(&script, "main"));
    uint32_t hot = script_function(&script, symbol);
    for (int i = 0; i < 1000; i++) {
        script_enter(&script, 100, hot);
        script_leave(&script, 30);
    }
    script_leave(&script, 100);
    script_end(&script, 0);
}

static void overhead_is_subtracted_unless_raw(void **state)
{
    (void)state;
    write_hot_loop("hot");
    json_t *hot = row_named(parse_json(RUN(report, "--json")), "functions", "hot");
    assert_int_equal(integer_at(hot, "total_ns"), 10000);
    assert_true(integer_at(hot, "error_ns") >= 2000);
    hot = row_named(parse_json(RUN(report, "--json", "--raw")), "functions", "hot");
    assert_int_equal(integer_at(hot, "total_ns"), 30000);

    const char *out = RUN(report).out;
    assert_says(line_with(out, "hot"), "10.0 us +-");
    assert_says(line_with(out, "hot"), "~ hot");
    assert_says(out, "~ may be mostly overhead");
    assert_says(out, "\n  -x hot\n");
    assert_says(RUN(report, "--raw").out, "Times include");
}

static void suggested_exclusions_are_quoted_and_match(void **state)
{
    (void)state;
    write_hot_loop(long_symbol);
    assert_says(RUN(report).out, "\n  -x 'std::vector<*>::operator\\[]'\n");
    json_t *report = parse_json(RUN(report, "--json", "--sort", "overhead"));
    json_t *dearest = json_array_get(json_object_get(report, "functions"), 0);
    json_t *pattern = json_array_get(json_object_get(report, "suggested_exclusions"), 0);
    assert_int_equal(fnmatch(json_string_value(pattern), string_at(dearest, "name"), 0), 0);
}

static void names_fit_the_width_but_are_whole_in_a_pipe(void **state)
{
    (void)state;
    write_hot_loop(long_symbol);
    assert_says(RUN(report).out, "std::char_traits<char>");
    for (int width = 60; width < 140; width++) {
        NSP_AUTO_FREE char *columns = nsp_format("%d", width);
        const char *out = RUN(report, "--width", columns).out;
        assert_in_range(widest_line(out), 1, width);
        assert_says(out, "operator[]");
    }
}

static void named_function_keeps_its_figures_and_gains_details(void **state)
{
    (void)state;
    write_sample();
    json_t *report = parse_json(RUN(report, "-f", "work", "--json"));
    assert_int_equal(json_array_size(json_object_get(report, "functions")), 1);
    json_t *work = row_named(report, "functions", "work");
    assert_int_equal(integer_at(work, "self_ns"), 6000000);
    assert_int_equal(integer_at(row_named(work, "callees", "tiny"), "calls"), 10);
    json_t *bin = json_array_get(json_object_get(work, "histogram"), 0);
    assert_int_equal(integer_at(bin, "calls"), 2);
    assert_in_range(3500000, integer_at(bin, "from_ns"), integer_at(bin, "to_ns"));

    const char *out = RUN(report, "-f", "app::parse", "--width", "80").out;
    assert_says(line_with(out, "app::parse"), "30.0%");
    assert_says(line_with(out, " main"), "66.7% ##### 2.00 ms");
    assert_says(line_with(out, " work"), "33.3% ### 1.00 ms");
    assert_says(out, "It called no traced function.");
    assert_says(out, " 2  66.7%    33.");
    assert_in_range(widest_line(out), 1, 80);
    assert_says(RUN(report, "-f", "tiny").out, "counted and not timed");
    assert_says(RUN(report, "-f", "wrok").err, "'work'");
}

static void glob_details_the_first_few_and_obeys_other_filters(void **state)
{
    (void)state;
    write_sample();
    assert_says(RUN(report, "-f", "*").out, "Hid the details of 1 more function;");
    assert_lacks(RUN(report, "-f", "*", "--all").out, "Hid");
    json_t *report = parse_json(RUN(report, "-f", "app::parse", "-x", "work", "--json"));
    json_t *parse = row_named(report, "functions", "app::parse");
    assert_int_equal(integer_at(row_named(parse, "callers", "main"), "calls"), 3);
}

static void folded_paths_are_owned_up_to(void **state)
{
    (void)state;
    struct nsp_recording_options options = script_options(0);
    options.keep.max_nodes = 50;
    struct script script = script_begin(options);
    uint32_t app = script.module;
    script.module = nsp_recording_add_module(script.recording, "/lib/libz.so.1", "", 1);
    uint32_t inflate = script_function(&script, "inflate");
    script.module = app;
    for (uint64_t i = 1; i <= 200; i++) {
        NSP_AUTO_FREE char *name = nsp_format("caller%d", (int)i);
        script_enter(&script, 0, script_function(&script, name));
        script_call(&script, inflate, 100 * i);
        script_leave(&script, 0);
    }
    script_end(&script, 0);
    assert_says(RUN(report, "-f", "inflate").out, "Callers and callees are incomplete");
    json_t *libz =
        row_named(parse_json(RUN(report, "--by", "module", "--json")), "modules", "libz.so.1");
    assert_true(json_is_true(json_object_get(libz, "total_is_partial")));
    assert_int_equal(integer_at(libz, "self_ns"), 2010000);
    assert_int_equal(integer_at(libz, "total_ns"), 2010000);
}

static void functions_without_a_file_share_a_row(void **state)
{
    (void)state;
    write_sample();
    json_t *report = parse_json(RUN(report, "--by", "file", "--json"));
    assert_int_equal(integer_at(row_named(report, "files", "work.c"), "total_ns"), 7000000);
    json_t *rest = row_named(report, "files", "(no source file known)");
    assert_null_at(rest, "path");
    assert_int_equal(integer_at(rest, "functions"), 3);
    assert_int_equal(integer_at(rest, "self_ns"), 4000000);
    assert_says(line_with(RUN(report, "--by", "file").out, "/src/work.c"), "60.0%");
    assert_int_equal(RUN(report, "--by", "file", "--sort", "p99").status, 2);
    assert_int_equal(RUN(report, "--by", "colour").status, 2);
}

/* One thread works for 5 ms, and another sleeps for 2 of its 3 ms. */
static void write_sleeper(bool profile)
{
    struct nsp_recording_options options = script_options(0);
    options.keep.profile = profile;
    struct script script = script_begin(options);
    nsp_recording_add_scheduling(script.recording);
    script_call(&script, script_function(&script, "work"), 5000000);
    script_next_thread(&script, 102);
    script_enter(&script, 0, script_function(&script, "nap"));
    script_block(&script, 2000000);
    script_leave(&script, 1000000);
    script_end(&script, 0);
}

static void off_cpu_is_shown_where_it_matters(void **state)
{
    (void)state;
    write_sleeper(false);
    assert_says(RUN(report, "--width", "80").out, "off CPU  calls");
    assert_lacks(RUN(report, "-f", "work").out, "off CPU");
    json_t *rows = json_object_get(parse_json(RUN(report, "-s", "off-cpu", "--json")), "functions");
    assert_string_equal(string_at(json_array_get(rows, 0), "name"), "nap");
    write_sample();
    assert_lacks(RUN(report).out, "off CPU");
    assert_says(RUN(report, "-s", "off-cpu").err, "does not say when threads were off the CPU");
}

static void threads_have_calls_time_and_off_cpu(void **state)
{
    (void)state;
    write_sleeper(false);
    const char *out = RUN(report, "--by", "thread").out;
    assert_string_equal(line_with(out, "101"), "62.5% ######## 5.00 ms 0 ns 1 101 app");
    assert_string_equal(line_with(out, "102"), "37.5% ##### 3.00 ms 2.00 ms 1 102 app");
    write_sleeper(true);
    assert_says(RUN(report, "--by", "thread").out, "known only from a whole timeline");
    json_t *threads =
        json_object_get(parse_json(RUN(report, "--by", "thread", "--json")), "threads");
    assert_int_equal(integer_at(json_array_get(threads, 1), "total_ns"), 3000000);
    assert_null_at(json_array_get(threads, 1), "off_cpu_ns");
}

static void advice_counts_the_overhead_of_hidden_calls(void **state)
{
    (void)state;
    struct script script = script_begin(script_options(20));
    uint32_t shown = script_function(&script, "shown"), hidden = script_function(&script, "hidden");
    script_enter(&script, 0, script_function(&script, "main"));
    for (int i = 0; i < 4000; i++) {
        script_enter(&script, 30, i % 4 ? hidden : shown);
        script_leave(&script, 30);
    }
    script_leave(&script, 30);
    script_end(&script, 0);
    assert_says(RUN(report, "-x", "hidden").out, "remove 25.0% of that overhead");
}

/* One thread has 2 ms of overhead. Another calls `even` and `spin` 100 times for 10 us. The latter
 * takes `spun_ns` more in its first call. */
static void write_spinners(uint64_t spun_ns)
{
    struct script script = script_begin(script_options(20));
    nsp_recording_add_scheduling(script.recording);
    uint32_t even = script_function(&script, "even"), spin = script_function(&script, "spin"),
             tiny = script_function(&script, "tiny");
    for (uint64_t i = 0; i < 100; i++) {
        script_call(&script, even, 10000);
        script_call(&script, spin, 10000 + (i ? 0 : spun_ns));
    }
    script_next_thread(&script, 102);
    script_call(&script, script_function(&script, "idle"), 100000000);
    for (int i = 0; i < 50000; i++) {
        script_enter(&script, 20, tiny);
        script_leave(&script, 20);
    }
    script_end(&script, 0);
}

static void only_uneven_calls_may_have_spun(void **state)
{
    (void)state;
    write_spinners(1500000);
    json_t *report = parse_json(RUN(report, "--json"));
    json_t *even = row_named(report, "functions", "even");
    assert_in_range(integer_at(even, "error_ns"), 1, 100000);
    assert_true(json_is_false(json_object_get(even, "overhead_dominates")));
    assert_true(integer_at(row_named(report, "functions", "spin"), "error_ns") >= 1500000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_has_the_known_figures),
        cmocka_unit_test(first_rows_are_the_slowest_of_many),
        cmocka_unit_test(counted_leaf_has_calls_but_no_times),
        cmocka_unit_test(row_shows_share_times_marks_and_source),
        cmocka_unit_test(sort_key_orders_the_rows),
        cmocka_unit_test(hidden_rows_are_accounted_for),
        cmocka_unit_test(skipped_functions_are_listed_with_reasons),
        cmocka_unit_test(module_is_shown_where_there_are_several),
        cmocka_unit_test(overhead_is_subtracted_unless_raw),
        cmocka_unit_test(suggested_exclusions_are_quoted_and_match),
        cmocka_unit_test(names_fit_the_width_but_are_whole_in_a_pipe),
        cmocka_unit_test(named_function_keeps_its_figures_and_gains_details),
        cmocka_unit_test(glob_details_the_first_few_and_obeys_other_filters),
        cmocka_unit_test(folded_paths_are_owned_up_to),
        cmocka_unit_test(functions_without_a_file_share_a_row),
        cmocka_unit_test(off_cpu_is_shown_where_it_matters),
        cmocka_unit_test(threads_have_calls_time_and_off_cpu),
        cmocka_unit_test(advice_counts_the_overhead_of_hidden_calls),
        cmocka_unit_test(only_uneven_calls_may_have_spun),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
