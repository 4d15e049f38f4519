#include <sys/stat.h>

#include "views.h"

#define OLD "nanospan.data.old"
#define DIFF(...) RUN(diff, OLD, NSP_DEFAULT_TRACE, ##__VA_ARGS__)
#define CHECK(...) DIFF("--fail-above", "5%", ##__VA_ARGS__).status
#define US UINT64_C(1000)
#define MS (1000 * US)

enum {
    REGRESSED = 3
};

/* A function that main calls. */
struct part {
    const char *symbol;
    uint64_t calls, ns;
    uint64_t blocked_ns;          /* In each call. */
    uint64_t stall_ns, absent_ns; /* In the first call: on the CPU, and preempted. */
    uint64_t every;               /* If set, all three are in one call of so many. */
    const char *file;
    bool counted;
};

struct build {
    const char *path, *build_id;
    bool no_scheduling;
    int status;
};

static struct script begin_build(struct build build)
{
    struct script script = script_begin(script_options(0));
    if (!build.no_scheduling)
        nsp_recording_add_scheduling(script.recording);
    if (build.path)
        script.module = nsp_recording_add_module(script.recording, build.path, build.build_id, 9);
    script_enter(&script, 0, script_function(&script, "main"));
    return script;
}

static void run_part(struct script *script, const struct part *part)
{
    uint32_t function = nsp_recording_add_function(script->recording, script->module, part->symbol,
                                                   0x1000, part->counted);
    if (part->file)
        nsp_recording_locate_function(script->recording, function, part->file, 1);
    for (uint64_t i = 0; i < part->calls; i++) {
        if (part->counted) {
            script_count(script, function);
            continue;
        }
        script_enter(script, 0, function);
        bool struck = part->every ? i % part->every == 0 : !i;
        script_block(script, !part->every || struck ? part->blocked_ns : 0);
        script_preempt(script, struck ? part->absent_ns : 0);
        script_leave(script, part->ns + (struck ? part->stall_ns : 0));
    }
}

/* The trace before it becomes the old one. */
static void write_build(struct build build, const struct part *parts)
{
    struct script script = begin_build(build);
    for (; parts->symbol; parts++)
        run_part(&script, parts);
    script_leave(&script, 10 * US);
    script_end(&script, build.status);
}

#define PART(name, count, time, ...)                                                               \
    {                                                                                              \
        .symbol = (name), .calls = (count), .ns = (time), __VA_ARGS__                              \
    }
#define WRITE_BUILD(build, ...) write_build(build, (struct part[]){__VA_ARGS__, {0}})
#define WRITE(...) WRITE_BUILD((struct build){0}, __VA_ARGS__)
#define OTHERS PART("a", 100, 100 * US), PART("b", 100, 50 * US), PART("c", 100, 20 * US)

static const char *change_of(const char *name)
{
    return string_at(row_named(parse_json(DIFF("--json")), "functions", name), "change");
}

static void equal_runs_show_no_change(void **state)
{
    (void)state;
    WRITE(OTHERS);
    WRITE(OTHERS);
    struct outcome outcome = DIFF("--fail-above", "0");
    assert_int_equal(outcome.status, 0);
    assert_says(outcome.out, "No real change. Functions: 4 the same within noise.");
    assert_says(outcome.out, "Passed --fail-above 0%.");
}

static void dominant_function_cannot_pass_for_drift(void **state)
{
    (void)state;
    WRITE(OTHERS, PART("hot", 100, 2000 * US));
    WRITE(OTHERS, PART("hot", 100, 2200 * US));
    struct outcome outcome = DIFF("--fail-above", "5%", "--width", "80");
    assert_int_equal(outcome.status, REGRESSED);
    assert_says(line_with(outcome.out, "hot"), "slower +20.0 ms +10% +-");
    assert_says(outcome.out, "hot +10%.");
    assert_in_range(widest_line(outcome.out), 1, 80);
    assert_int_equal(DIFF("--fail-above", "15").status, 0);
    assert_int_equal(DIFF().status, 0);

    json_t *diff = parse_output(DIFF("--fail-above", "5", "--json"));
    assert_true(json_is_true(json_object_get(json_object_get(diff, "check"), "failed")));
    json_t *hot = json_array_get(json_object_get(diff, "functions"), 0);
    assert_int_equal(integer_at(json_object_get(hot, "self"), "delta_ns"), 20 * MS);
    assert_int_equal(integer_at(json_object_get(hot, "old"), "total_ns"), 200 * MS);
}

static void shared_drift_is_the_machines_only_so_far(void **state)
{
    (void)state;
    WRITE(OTHERS);
    WRITE(PART("a", 100, 110 * US), PART("b", 100, 55 * US), PART("c", 100, 22 * US));
    assert_int_equal(CHECK(), 0);
    assert_says(DIFF().out, "took 10% longer");
    WRITE(PART("a", 100, 220 * US), PART("b", 100, 110 * US), PART("c", 100, 44 * US));
    assert_int_equal(CHECK(), REGRESSED);
}

static void changes_do_not_hide_one_another(void **state)
{
    (void)state;
    WRITE(OTHERS);
    WRITE(PART("a", 100, 50 * US), PART("b", 100, 100 * US), PART("c", 100, 20 * US));
    assert_string_equal(change_of("a"), "faster");
    assert_string_equal(change_of("b"), "slower");
    assert_string_equal(change_of("c"), "same");
}

static void preemptions_and_stalls_are_noise(void **state)
{
    (void)state;
    WRITE(OTHERS, PART("often", 100, 10 * US), PART("once", 1, 5 * MS), PART("brief", 1, 10 * US));
    WRITE(OTHERS, PART("often", 100, 10 * US, .absent_ns = 40 * MS, .stall_ns = 5 * MS),
          PART("once", 1, 5 * MS, .absent_ns = 12 * MS),
          PART("brief", 1, 10 * US, .absent_ns = 8 * MS));
    assert_says(DIFF().out, "No real change");
    WRITE(OTHERS, PART("often", 10000, 100));
    WRITE(OTHERS, PART("often", 10000, 100, .stall_ns = 133 * MS));
    assert_says(DIFF().out, "No real change");
    WRITE(OTHERS, PART("often", 100000, 10));
    WRITE(OTHERS, PART("often", 100000, 30));
    assert_says(DIFF().out, "No real change");
    struct build blind = {.no_scheduling = true};
    WRITE_BUILD(blind, OTHERS, PART("often", 100, 10 * US));
    WRITE_BUILD(blind, OTHERS, PART("often", 100, 10 * US, .stall_ns = 40 * MS));
    assert_says(DIFF().out, "No real change");
}

static void longer_waits_are_real(void **state)
{
    (void)state;
    WRITE(OTHERS, PART("nap", 20, 10 * US, .blocked_ns = 2 * MS));
    WRITE(OTHERS, PART("nap", 20, 10 * US, .blocked_ns = 3 * MS));
    assert_string_equal(change_of("nap"), "slower");
    assert_int_equal(CHECK(), REGRESSED);
}

static void added_waits_are_real(void **state)
{
    (void)state;
    WRITE(OTHERS, PART("eval", 100, 300 * US));
    WRITE(OTHERS, PART("eval", 100, 300 * US, .blocked_ns = 200 * US, .absent_ns = 90 * MS));
    assert_says(line_with(DIFF().out, "eval"), "slower +20.0 ms +67%");
    assert_says(line_with(DIFF("--by", "path").out, "eval"), "slower +20.0 ms +67%");
    assert_says(line_with(DIFF("-d", "9").out, "eval"), "slower +20.0 ms +67%");
    assert_int_equal(CHECK(), REGRESSED);

    WRITE(OTHERS, PART("request", 500, 60 * US));
    WRITE(OTHERS, PART("request", 500, 60 * US, .blocked_ns = 5 * MS, .every = 20));
    assert_int_equal(CHECK(), REGRESSED);
    assert_int_equal(CHECK("-f", "main"), REGRESSED);

    WRITE(OTHERS);
    WRITE(OTHERS, PART("nap", 500, US, .blocked_ns = 150 * US, .absent_ns = 50 * MS));
    assert_says(DIFF("--fail-above", "5%").out, "nap added");
    assert_int_equal(CHECK(), REGRESSED);
}

static void slow_calls_among_many_are_real(void **state)
{
    (void)state;
    WRITE(OTHERS, PART("parse", 500, 20 * US));
    WRITE(OTHERS,
          PART("parse", 500, 20 * US, .stall_ns = 800 * US, .absent_ns = 4 * MS, .every = 20));
    assert_int_equal(CHECK(), REGRESSED);
}

static void rise_within_noise_is_not_called_a_pass(void **state)
{
    (void)state;
    WRITE(OTHERS, PART("setup", 1, 4 * MS));
    WRITE(OTHERS, PART("setup", 1, 4 * MS, .blocked_ns = 12 * MS));
    struct outcome outcome = DIFF("--fail-above", "5%");
    assert_int_equal(outcome.status, 0);
    assert_says(outcome.out, "Undecided at --fail-above 5%: setup +300% cannot be told");
    assert_lacks(outcome.out, "Passed");
    json_t *check = json_object_get(parse_json(DIFF("--fail-above", "5%", "--json")), "check");
    assert_int_equal(json_array_size(json_object_get(check, "undecided")), 1);
}

static void counts_that_timing_chose_are_not_exact(void **state)
{
    (void)state;
    WRITE(PART("step", 1000, 100 * US, .absent_ns = 30 * MS), OTHERS);
    WRITE(PART("step", 1000, 100 * US), OTHERS);
    assert_int_equal(CHECK("--to", "60ms"), 0);
    assert_says(DIFF("--to", "60ms").out, "No real change");
    assert_says(DIFF("--to", "120ms").out, "No real change");
    WRITE(PART("step", 1000, 200 * US), OTHERS);
    assert_int_equal(CHECK("--from", "1us"), REGRESSED);
    WRITE(OTHERS, PART("edge", 100, 9900));
    WRITE(OTHERS, PART("edge", 100, 10100));
    assert_says(DIFF("-t", "10us").out, "No real change");
}

static void filter_must_leave_something(void **state)
{
    (void)state;
    WRITE(OTHERS);
    WRITE(OTHERS);
    assert_says(DIFF("--thread", "typo").err, "has no thread typo");
    assert_int_equal(DIFF("--from", "10s").status, 1);
    assert_int_equal(DIFF("-t", "10s").status, 1);
}

static void verdict_agrees_with_the_table(void **state)
{
    (void)state;
    WRITE(OTHERS, PART("exec", 100, 100 * US));
    WRITE(OTHERS, PART("exec", 150, 100 * US, .stall_ns = 200 * MS));
    assert_says(DIFF("--fail-above", "5%", "--width", "0").out,
                "exec 22x (its extra calls are worth +50%)");
}

static void remarks_of_the_traces_are_kept(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        struct script script = script_sample(20);
        script_end(&script, 0);
    }
    json_t *diff = parse_json(DIFF("--json"));
    assert_says(notice_of(diff, "skipped"), "In both traces: Could not trace 3 functions");
    assert_says(notice_of(diff, "overhead"), "Times exclude");
    assert_int_equal(CHECK(), 0);
}

static void inlining_is_judged_by_the_noise_of_what_moved(void **state)
{
    (void)state;
    for (int inlined = 0; inlined < 2; inlined++) {
        struct script script = begin_build((struct build){0});
        uint32_t outer = script_function(&script, "outer"),
                 inner = script_function(&script, "inner");
        for (int i = 0; i < 100; i++) {
            script_enter(&script, 0, outer);
            if (!inlined)
                script_call(&script, inner, 1000 * US);
            script_leave(&script, inlined ? 1030 * US : US);
        }
        script_leave(&script, 0);
        script_end(&script, 0);
    }
    assert_string_equal(change_of("outer"), "same");
    assert_says(DIFF("--fail-above", "5%").out, "Passed");
}

/* While one thread forks and waits, tracing delays another by 8 ms. */
static void write_spawn(uint64_t spawn_ns)
{
    struct script script = script_begin(script_options(40));
    nsp_recording_add_scheduling(script.recording);
    script_enter(&script, 0, script_function(&script, "spawn"));
    script_block(&script, 3 * MS);
    script_leave(&script, spawn_ns);
    script_next_thread(&script, 102);
    uint32_t tiny = script_function(&script, "tiny");
    for (int i = 0; i < 100000; i++) {
        script_enter(&script, 50, tiny);
        script_leave(&script, 50);
    }
    script_end(&script, 0);
}

static void delay_of_other_threads_is_noise(void **state)
{
    (void)state;
    write_spawn(500 * US);
    write_spawn(5 * MS);
    assert_string_equal(change_of("spawn"), "same");
    assert_int_equal(CHECK(), 0);
}

static void calls_are_exact(void **state)
{
    (void)state;
    WRITE(OTHERS, PART("d", 100, 10 * US), PART("leaf", 100, 0, .counted = true));
    WRITE(OTHERS, PART("d", 101, 10 * US), PART("leaf", 200, 0, .counted = true));
    assert_says(line_with(DIFF().out, " d\n"), "100 +1 d");
    assert_string_equal(change_of("leaf"), "more calls");
    assert_int_equal(CHECK(), 0);
    assert_int_equal(CHECK("-f", "d"), 0);
    assert_int_equal(CHECK("-f", "leaf"), REGRESSED);
}

static void only_named_functions_fail_without_mattering(void **state)
{
    (void)state;
    WRITE(OTHERS, PART("hot", 100, 2 * MS), PART("minor", 100, 5 * US));
    WRITE(OTHERS, PART("hot", 100, 2 * MS), PART("minor", 100, 10 * US));
    assert_string_equal(change_of("minor"), "slower");
    assert_int_equal(CHECK(), 0);
    assert_int_equal(CHECK("-f", "minor"), REGRESSED);
    assert_int_equal(CHECK("-f", "hot"), 0);
    assert_int_equal(CHECK("-f", "hot", "-f", "minro"), 1);
}

static void functions_are_followed_across_builds(void **state)
{
    (void)state;
    WRITE_BUILD(((struct build){.path = "/one/app", .build_id = "11"}), PART("scan.isra.0", 1, MS),
                PART("scan.constprop.3", 2, MS), PART("_Z4sortPi.llvm.123", 4, MS),
                PART("_Z4sortPd", 5, MS), PART("_ZN3app3run17h0123456789abcdefE", 6, MS),
                PART("init", 7, MS, .file = "/one/net/util.c"),
                PART("init", 8, MS, .file = "/one/disk/util.c"));
    WRITE_BUILD(((struct build){.path = "/two/app-2", .build_id = "22"}),
                PART("init.lto_priv.0", 8, MS, .file = "/two/disk/util.c"),
                PART("init.lto_priv.1", 7, MS, .file = "/two/net/util.c"),
                PART("_ZN3app3run17hfedcba9876543210E", 6, MS), PART("_Z4sortPd", 5, MS),
                PART("_Z4sortPi", 4, MS), PART("scan", 3, MS));
    assert_says(DIFF().out, "No real change. Functions: 7 the same");
    assert_says(DIFF("--by", "path").out, "No real change. Paths: 7 the same");
    assert_says(DIFF("--all").out, "sort(double*)");
    assert_says(DIFF("--all").out, "init [net/util.c]");
    WRITE(PART("init", 7, MS, .file = "/one/net/util.c"),
          PART("init", 8, MS, .file = "/one/disk/util.c"));
    assert_says(line_with(RUN(report).out, "init [net/util.c]"), " net/util.c:1");
    assert_says(RUN(tree).out, "init [disk/util.c]");
}

/* Main calls outer, which takes 200 us and spends half of that in `inner`, unless it is NULL. */
static void write_nested(const char *inner, bool counted)
{
    struct script script = begin_build((struct build){0});
    uint32_t outer = script_function(&script, "outer");
    uint32_t callee =
        inner ? nsp_recording_add_function(script.recording, script.module, inner, 0, counted) : 0;
    for (int i = 0; i < 100; i++) {
        script_enter(&script, 0, outer);
        if (counted)
            script_count(&script, callee);
        else if (inner)
            script_call(&script, callee, 100 * US);
        script_leave(&script, inner && !counted ? 100 * US : 200 * US);
    }
    script_leave(&script, 10 * US);
    script_end(&script, 0);
}

static void time_that_only_moves_is_no_regression(void **state)
{
    (void)state;
    write_nested("inner", false);
    write_nested(NULL, false);
    assert_string_equal(change_of("inner"), "removed");
    assert_string_equal(change_of("outer"), "same");
    write_nested("inner", false);
    assert_string_equal(change_of("inner"), "added");
    assert_int_equal(CHECK(), 0);
    write_nested("inner", true);
    assert_int_equal(CHECK(), 0);
    assert_says(DIFF().out, "1 function is timed in one trace and only counted in the other");
    write_nested(NULL, false);
    write_nested("outer.part.0", false);
    assert_says(DIFF().out, "No real change. Functions: 2 the same");
    assert_says(DIFF("--by", "path").out, "No real change. Paths: 2 the same");
}

static void new_work_is_a_regression(void **state)
{
    (void)state;
    WRITE(OTHERS);
    WRITE(OTHERS, PART("audit", 10, MS));
    assert_says(DIFF("--fail-above", "5").out, "audit added");
    assert_int_equal(RUN(diff, NSP_DEFAULT_TRACE, OLD, "--fail-above", "5").status, 0);
}

static void write_two_callers(uint64_t second_ns)
{
    struct script script = begin_build((struct build){0});
    uint32_t shared = script_function(&script, "shared");
    for (int caller = 0; caller < 2; caller++) {
        script_enter(&script, 0, script_function(&script, caller ? "second" : "first"));
        for (int i = 0; i < 100; i++)
            script_call(&script, shared, caller ? second_ns : 100 * US);
        script_leave(&script, 0);
    }
    script_leave(&script, 0);
    script_end(&script, 0);
}

static void paths_say_where_it_changed(void **state)
{
    (void)state;
    write_two_callers(100 * US);
    write_two_callers(200 * US);
    const char *out = DIFF("--by", "path").out;
    assert_says(line_with(out, "main > second > shared"), "slower +10.0 ms +100%");
    assert_lacks(out, "first");
    json_t *diff = parse_json(DIFF("--by", "path", "-f", "second", "--json"));
    assert_int_equal(json_array_size(json_object_get(diff, "paths")), 2);
    assert_int_equal(integer_at(row_named(diff, "paths", "second"), "parent"),
                     integer_at(row_named(diff, "paths", "main"), "id"));
    assert_string_equal(string_at(row_named(diff, "paths", "second"), "change"), "slower");
}

static void stripped_functions_match_only_in_one_build(void **state)
{
    (void)state;
    struct build first = {.path = "/app", .build_id = "11"},
                 second = {.path = "/app", .build_id = "22"};
    WRITE_BUILD(first, PART("sub_1000", 100, MS));
    WRITE_BUILD(first, PART("sub_1000", 100, 2 * MS));
    assert_string_equal(change_of("sub_1000"), "slower");
    WRITE_BUILD(second, PART("sub_1000", 100, 2 * MS));
    assert_string_equal(change_of("sub_1000"), "unmatched");
    assert_says(DIFF().out, "cannot be matched");
    assert_int_equal(CHECK(), 1);
}

static void doubtful_traces_do_not_pass(void **state)
{
    (void)state;
    WRITE(OTHERS);
    WRITE(PART("unrelated", 100, 170 * US));
    assert_int_equal(CHECK(), 1);
    WRITE(OTHERS);
    WRITE_BUILD((struct build){.status = 139}, OTHERS);
    assert_says(DIFF("--fail-above", "5").err, "exit status was 0 and is now 139");

    WRITE(OTHERS);
    WRITE(OTHERS);
    assert_int_equal(CHECK("--under", "nothing"), 1);
    struct stat file;
    assert_int_equal(stat(OLD, &file), 0);
    assert_int_equal(truncate(OLD, file.st_size - 10), 0);
    assert_says(DIFF().out, "Warning: In the old trace: The trace is cut off");
    assert_int_equal(CHECK(), 1);
    assert_true(json_is_false(json_object_get(parse_json(DIFF("--json")), "comparable")));
}

static void bad_arguments_are_usage_errors(void **state)
{
    (void)state;
    assert_int_equal(RUN(diff, "one").status, 2);
    assert_int_equal(DIFF("--fail-above", "-5").status, 2);
    assert_int_equal(DIFF("--fail-above", "5ms").status, 2);
    assert_int_equal(DIFF("--by", "file").status, 2);
    assert_in_range(widest_line(RUN(diff, "--help").out), 1, 80);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_runs_show_no_change),
        cmocka_unit_test(dominant_function_cannot_pass_for_drift),
        cmocka_unit_test(shared_drift_is_the_machines_only_so_far),
        cmocka_unit_test(changes_do_not_hide_one_another),
        cmocka_unit_test(preemptions_and_stalls_are_noise),
        cmocka_unit_test(longer_waits_are_real),
        cmocka_unit_test(added_waits_are_real),
        cmocka_unit_test(slow_calls_among_many_are_real),
        cmocka_unit_test(rise_within_noise_is_not_called_a_pass),
        cmocka_unit_test(counts_that_timing_chose_are_not_exact),
        cmocka_unit_test(filter_must_leave_something),
        cmocka_unit_test(verdict_agrees_with_the_table),
        cmocka_unit_test(remarks_of_the_traces_are_kept),
        cmocka_unit_test(inlining_is_judged_by_the_noise_of_what_moved),
        cmocka_unit_test(delay_of_other_threads_is_noise),
        cmocka_unit_test(calls_are_exact),
        cmocka_unit_test(only_named_functions_fail_without_mattering),
        cmocka_unit_test(functions_are_followed_across_builds),
        cmocka_unit_test(time_that_only_moves_is_no_regression),
        cmocka_unit_test(new_work_is_a_regression),
        cmocka_unit_test(paths_say_where_it_changed),
        cmocka_unit_test(stripped_functions_match_only_in_one_build),
        cmocka_unit_test(doubtful_traces_do_not_pass),
        cmocka_unit_test(bad_arguments_are_usage_errors),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
