#include "views.h"

/* The drawing alone: each row of the table from its function column on. The caller frees it. */
static char *drawing(const char *out)
{
    const char *title = strstr(out, "function"), *row = title;
    assert_non_null(title);
    while (row[-1] != '\n')
        row--;
    ptrdiff_t column = title - row;
    char *text = nsp_alloc(strlen(out), 1), *end = text;
    while ((row = strchr(row, '\n') + 1), strchr(row, '\n') - row > column)
        end = mempcpy(end, row + column, (size_t)(strchr(row, '\n') + 1 - row - column));
    return text;
}

static void json_nodes_are_flat_with_parents(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int parent, calls, total_ns, self_ns; /* -1 for null. */
    } expected[] = {
        {"main", -1, 1, 10000000, 1000000},     {"work", 0, 2, 7000000, 6000000},
        {"app::parse", 1, 2, 1000000, 1000000}, {"tiny", 1, 10, -1, -1},
        {"app::parse", 0, 1, 2000000, 2000000},
    };
    write_sample();
    json_t *tree = parse_json(RUN(tree, "--json", "--min-percent", "50"));
    json_t *nodes = json_object_get(tree, "nodes");
    assert_int_equal(json_array_size(nodes), NSP_LENGTH(expected));
    for (size_t i = 0; i < NSP_LENGTH(expected); i++) {
        json_t *node = json_array_get(nodes, i);
        assert_int_equal(integer_at(node, "id"), i);
        assert_string_equal(string_at(node, "name"), expected[i].name);
        assert_int_equal(integer_at(node, "calls"), expected[i].calls);
        if (expected[i].parent < 0)
            assert_null_at(node, "parent");
        else
            assert_int_equal(integer_at(node, "parent"), expected[i].parent);
        if (expected[i].total_ns < 0) {
            assert_null_at(node, "total_ns");
            assert_null_at(node, "self_ns");
        } else {
            assert_int_equal(integer_at(node, "total_ns"), expected[i].total_ns);
            assert_int_equal(integer_at(node, "self_ns"), expected[i].self_ns);
        }
    }
}

static void small_tree_is_drawn_whole(void **state)
{
    (void)state;
    write_sample();
    const char *out = RUN(tree).out;
    NSP_AUTO_FREE char *text = drawing(out);
    assert_string_equal(text, "main\n"
                              "|-work          work.c:42\n"
                              "| |-app::parse\n"
                              "| `-tiny\n"
                              "`-app::parse\n");
    assert_says(line_with(out, "work.c"), "70.0% ###### 7.00 ms");
    assert_lacks(out, "Hid");
}

static void hidden_paths_leave_no_dangling_branches(void **state)
{
    (void)state;
    write_sample();
    const char *out = RUN(tree, "--min-percent", "25").out;
    NSP_AUTO_FREE char *text = drawing(out);
    assert_string_equal(text, "main\n"
                              "`-work    work.c:42\n"
                              "  `-tiny\n");
    assert_says(out, "Hid 2 paths under 25%");
}

static void depth_limits_the_levels(void **state)
{
    (void)state;
    write_sample();
    const char *out = RUN(tree, "--depth", "2").out;
    assert_lacks(out, "tiny");
    assert_says(out, "`-app::parse");
    assert_says(out, "Filtered by --depth 2");
}

static void large_tree_hides_small_paths_unless_all(void **state)
{
    (void)state;
    struct script script = script_sample(0);
    for (int i = 0; i < 50; i++) {
        NSP_AUTO_FREE char *name = nsp_format("minor%d", i);
        script_call(&script, script_function(&script, name), 1000);
    }
    script_end(&script, 0);
    const char *out = RUN(tree).out;
    assert_lacks(out, "minor");
    assert_says(out, "Hid 50 paths under 1%");
    assert_says(RUN(tree, "--all").out, "minor49");
}

static void deep_tree_stays_narrow(void **state)
{
    (void)state;
    enum {
        DEPTH = 500
    };
    struct script script = script_begin(script_options(0));
    for (int i = 0; i < DEPTH; i++) {
        NSP_AUTO_FREE char *name = nsp_format("level%d", i);
        script_enter(&script, 100, script_function(&script, name));
    }
    for (int i = 0; i < DEPTH; i++)
        script_leave(&script, 100);
    script_end(&script, 0);

    const char *out = RUN(tree, "--all", "--width", "80").out;
    assert_in_range(widest_line(out), 1, 80);
    assert_says(out, "[496]`-level497\n");
    assert_says(out, "[496]    `-level499\n");
    assert_in_range(widest_line(RUN(tree, "--all").out), 1, 160);
}

static void long_recursion_shows_its_ends(void **state)
{
    (void)state;
    enum {
        DEPTH = 100
    };
    struct script script = script_begin(script_options(0));
    uint32_t dive = script_function(&script, "dive");
    for (int i = 0; i < DEPTH; i++)
        script_enter(&script, 10, dive);
    script_call(&script, script_function(&script, "bottom"), 1000000);
    for (int i = 0; i < DEPTH; i++)
        script_leave(&script, 10);
    script_end(&script, 0);

    const char *out = RUN(tree).out;
    NSP_AUTO_FREE char *text = drawing(out);
    assert_string_equal(text, "dive\n"
                              "`-dive\n"
                              "  `-dive\n"
                              "    `-dive\n"
                              "      `-bottom\n");
    assert_says(out, "Hid 96 levels");
    assert_lacks(RUN(tree, "--all").out, "Hid");
}

static void overloads_show_their_parameters(void **state)
{
    (void)state;
    struct script script = script_begin(script_options(0));
    script_call(&script, script_function(&script, "_Z5scalei"), 3000);
    script_call(&script, script_function(&script, "_Z5scaled"), 2000);
    script_call(&script, script_function(&script, "_Z5shifti"), 1000);
    script_end(&script, 0);
    NSP_AUTO_FREE char *text = drawing(RUN(tree).out);
    assert_string_equal(text, "scale(int)\nscale(double)\nshift\n");
}

static void one_thread_shows_its_own_calls(void **state)
{
    (void)state;
    static const struct {
        uint32_t tid;
        const char *outer, *inner;
    } others[] = {{102, "first", "read"}, {103, "other", "idle"}, {102, "second", "write"}};
    struct script script = script_sample(0);
    for (size_t i = 0; i < NSP_LENGTH(others); i++) {
        script_next_thread(&script, others[i].tid);
        script_enter(&script, 0, script_function(&script, others[i].outer));
        script_call(&script, script_function(&script, others[i].inner), 1000);
        script_leave(&script, 1000);
    }
    script_end(&script, 0);

    const char *out = RUN(tree, "--thread", "102").out;
    NSP_AUTO_FREE char *text = drawing(out);
    assert_string_equal(text, "first\n`-read\nsecond\n`-write\n");
    assert_says(out, "4 calls in 2 threads");
    json_t *nodes = json_object_get(parse_json(RUN(tree, "--thread", "103", "--json")), "nodes");
    assert_int_equal(json_array_size(nodes), 2);
    assert_int_equal(integer_at(json_array_get(nodes, 0), "total_ns"), 2000);
    struct outcome absent = RUN(tree, "--thread", "104");
    assert_int_equal(absent.status, 1);
    assert_says(absent.err, "has no thread 104");
}

static void inverted_tree_puts_callers_beneath(void **state)
{
    (void)state;
    write_sample();
    const char *out = RUN(tree, "--inverted").out;
    NSP_AUTO_FREE char *text = drawing(out);
    assert_says(text, "`-main\napp::parse\n|-main\n`-work");
    assert_says(line_with(out, "app::parse"), "30.0% ## 3.00 ms");
    assert_says(line_with(out, "|-main"), "20.0% ## 2.00 ms");

    json_t *nodes = json_object_get(parse_json(RUN(tree, "-i", "--json")), "nodes");
    json_t *leafs_caller = json_array_get(nodes, json_array_size(nodes) - 1);
    assert_string_equal(string_at(leafs_caller, "name"), "main");
    assert_int_equal(integer_at(leafs_caller, "calls"), 10);
    assert_null_at(leafs_caller, "self_ns");
    nodes = json_object_get(parse_json(RUN(tree, "-i", "--depth", "1", "--json")), "nodes");
    assert_int_equal(json_array_size(nodes), 4);
}

static void root_gives_callees_or_callers(void **state)
{
    (void)state;
    write_sample();
    const char *out = RUN(tree, "--root", "work").out;
    assert_says(line_with(out, "work.c"), "100% ######## 7.00 ms");
    assert_lacks(out, "main");
    out = RUN(tree, "--root", "work", "--inverted").out;
    assert_says(line_with(out, "`-main"), "100% ######## 7.00 ms");
    assert_lacks(out, "parse");
    struct outcome typo = RUN(tree, "-i", "--root", "wrok");
    assert_int_equal(typo.status, 1);
    assert_says(typo.err, "--root 'wrok' matches no function");
}

static void inverted_tree_of_a_deep_and_wide_one_is_bounded(void **state)
{
    (void)state;
    enum {
        DEPTH = 100,
        LEAVES = 100,
        THREADS = 200 /* Which share the budget. */
    };
    struct script script = script_begin(script_options(0));
    for (int i = 0; i < DEPTH + LEAVES; i++) {
        NSP_AUTO_FREE char *name = nsp_format("f%d", i);
        script_enter(&script, 0, script_function(&script, name));
        if (i >= DEPTH)
            script_leave(&script, i == DEPTH + LEAVES - 1 ? 100000 : 100);
    }
    for (int i = 0; i < DEPTH; i++)
        script_leave(&script, 0);
    for (uint32_t i = 0; i < THREADS; i++) {
        script_next_thread(&script, 1000 + i);
        script_call(&script, 1, 10);
    }
    script_end(&script, 0);
    const char *out = RUN(tree, "-i", "--per-thread", "--all").out;
    assert_says(out, "lightest paths end before their last caller");
    assert_says(line_with(out, "-f0\n"), "91.0%");
    json_t *tree = parse_json(RUN(tree, "-i", "--per-thread", "--json"));
    assert_true(integer_at(tree, "cut_nodes") > 0);
    assert_in_range(json_array_size(json_object_get(tree, "nodes")), 2000, 2500);
    assert_says(RUN(tree, "-i").out, "callers more than 3 up");
}

static void per_thread_trees_come_busiest_first(void **state)
{
    (void)state;
    enum {
        THREADS = 100
    };
    struct script script = script_begin(script_options(0));
    uint32_t serve = script_function(&script, "serve"), reply = script_function(&script, "reply");
    for (uint32_t i = 1; i <= THREADS; i++) {
        script_next_thread(&script, 1000 + i);
        script_enter(&script, 0, serve);
        script_call(&script, reply, 1000 * (uint64_t)i);
        script_leave(&script, 1000);
    }
    script_end(&script, 0);

    const char *out = RUN(tree, "--per-thread").out;
    assert_string_equal(line_with(out, "thread 1"), "101 us 2 thread 1100 app");
    assert_says(out, "Hid 92 more threads");
    assert_says(RUN(tree, "--per-thread", "--all").out, "thread 1001 ");

    json_t *tree = parse_json(RUN(tree, "--per-thread", "-i", "--root", "reply", "--json"));
    json_t *nodes = json_object_get(tree, "nodes");
    assert_int_equal(json_array_size(json_object_get(tree, "threads")), THREADS);
    assert_int_equal(json_array_size(nodes), 2 * THREADS);
    for (size_t i = 0; i < THREADS; i++) {
        json_t *caller = json_array_get(nodes, 2 * i + 1);
        assert_string_equal(string_at(caller, "name"), "serve");
        assert_int_equal(integer_at(caller, "parent"), 2 * i);
        assert_int_equal(integer_at(caller, "tid"), 1000 + THREADS - i);
        assert_int_equal(integer_at(caller, "total_ns"), 1000 * (THREADS - i));
    }
}

static void thread_lines_are_filtered(void **state)
{
    (void)state;
    struct script script = script_sample(0);
    script_next_thread(&script, 102);
    script_enter(&script, 0, script_function(&script, "worker"));
    script_call(&script, script_function(&script, "parse_more"), 5000000);
    script_leave(&script, 0);
    script_end(&script, 0);
    json_t *threads = json_object_get(
        parse_json(RUN(tree, "--per-thread", "-f", "*parse*", "--json")), "threads");
    assert_int_equal(integer_at(json_array_get(threads, 0), "tid"), 102);
    assert_int_equal(integer_at(json_array_get(threads, 1), "calls"), 3);
    assert_int_equal(integer_at(json_array_get(threads, 1), "total_ns"), 3000000);
    assert_says(
        line_with(RUN(tree, "--per-thread", "-r", "*parse", "--under", "work").out, "thread 101"),
        "1.00 ms 2 thread");
}

static void roots_lie_beneath_those_of_under(void **state)
{
    (void)state;
    write_sample();
    json_t *nodes = json_object_get(
        parse_json(RUN(tree, "-r", "*parse", "--under", "work", "--json")), "nodes");
    assert_int_equal(json_array_size(nodes), 1);
    assert_int_equal(integer_at(json_array_get(nodes, 0), "calls"), 2);
    assert_says(RUN(tree, "-r", "main", "--under", "work").out, "No call of those functions");
    assert_says(RUN(tree, "-r", "nope").err, "--root 'nope' matches no function");
}

static void inverted_depth_marks_what_it_cuts(void **state)
{
    (void)state;
    write_sample();
    assert_int_equal(integer_at(parse_json(RUN(tree, "-i", "-d", "1", "--json")), "cut_nodes"), 3);
    assert_lacks(RUN(tree, "-i", "-d", "1").out, "To bound");
}

static void inverted_mutual_recursion_takes_one_turn(void **state)
{
    (void)state;
    struct script script = script_begin(script_options(0));
    uint32_t pair[] = {script_function(&script, "f"), script_function(&script, "g")};
    script_enter(&script, 0, script_function(&script, "main"));
    for (int i = 0; i < 2000; i++)
        script_enter(&script, 100, pair[i % 2]);
    for (int i = 0; i <= 2000; i++)
        script_leave(&script, 100);
    script_end(&script, 0);
    const char *out = RUN(tree, "-i", "-r", "f").out;
    NSP_AUTO_FREE char *text = drawing(out);
    assert_string_equal(text, "f\n"
                              "|-main\n"
                              "`-g\n"
                              "  `-f\n"
                              "    `-main\n");
    assert_says(line_with(out, "`-f"), "999 @");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_nodes_are_flat_with_parents),
        cmocka_unit_test(small_tree_is_drawn_whole),
        cmocka_unit_test(hidden_paths_leave_no_dangling_branches),
        cmocka_unit_test(depth_limits_the_levels),
        cmocka_unit_test(large_tree_hides_small_paths_unless_all),
        cmocka_unit_test(deep_tree_stays_narrow),
        cmocka_unit_test(long_recursion_shows_its_ends),
        cmocka_unit_test(overloads_show_their_parameters),
        cmocka_unit_test(one_thread_shows_its_own_calls),
        cmocka_unit_test(inverted_tree_puts_callers_beneath),
        cmocka_unit_test(root_gives_callees_or_callers),
        cmocka_unit_test(inverted_tree_of_a_deep_and_wide_one_is_bounded),
        cmocka_unit_test(per_thread_trees_come_busiest_first),
        cmocka_unit_test(thread_lines_are_filtered),
        cmocka_unit_test(roots_lie_beneath_those_of_under),
        cmocka_unit_test(inverted_depth_marks_what_it_cuts),
        cmocka_unit_test(inverted_mutual_recursion_takes_one_turn),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
