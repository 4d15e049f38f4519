/* Inverted trees, edges and groups of a random, heavily recursive trace, against a model that keeps
 * the whole stack of every moment. Functions are named by single letters. */
#include "views.h"

enum {
    EVENTS = 1500,
    DEEPEST = 9,
    FUNCTIONS = 4,
    IN_LIBRARY = 2, /* The functions from here on. */
};

/* The time after an event. */
struct moment {
    char stack[DEEPEST + 1]; /* Innermost first. */
    json_int_t ns;
    bool entered;
};

static struct moment moments[EVENTS + DEEPEST];
static size_t moment_count;

static void write_random_trace(void)
{
    struct script script = script_begin(script_options(0));
    for (int i = 0; i < FUNCTIONS; i++) {
        if (i == IN_LIBRARY)
            script.module = nsp_recording_add_module(script.recording, "/lib/library", "", 2);
        script_function(&script, (char[]){(char)('a' + i), '\0'});
    }
    char stack[DEEPEST + 1] = "", *top = stack + DEEPEST;
    uint64_t random = 1, ns = 0;
    for (moment_count = 0; moment_count < EVENTS || *top; moment_count++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        bool enters = moment_count < EVENTS && top > stack && (!*top || random >> 63);
        uint32_t function = (uint32_t)(random >> 40) % FUNCTIONS;
        if (enters) {
            *--top = (char)('a' + function);
            script_enter(&script, ns, function);
        } else {
            top++;
            script_leave(&script, ns);
        }
        ns = 10 * (random >> 20 & 63);
        moments[moment_count] = (struct moment){.ns = (json_int_t)ns, .entered = enters};
        memcpy(moments[moment_count].stack, top, strlen(top));
    }
    script_end(&script, 0);
}

/* Whether the stack starts with the chain, once the repeats of each cycle are left out. */
static bool starts_with(const char *stack, const char *chain)
{
    for (size_t i = 0; chain[i]; i++) {
        if (*stack++ != chain[i])
            return false;
        const char *before = memrchr(chain, chain[i], i);
        size_t turn = before ? (size_t)(chain + i - before) : 0;
        while (turn && !strncmp(stack, before + 1, turn))
            stack += turn;
    }
    return true;
}

static void check_chain(json_t *row, const char *chain)
{
    json_int_t calls = 0, self_ns = 0, total_ns = 0;
    for (const struct moment *moment = moments; moment < moments + moment_count; moment++) {
        bool innermost = starts_with(moment->stack, chain), open = false;
        for (const char *frame = moment->stack; *frame; frame++)
            open |= starts_with(frame, chain);
        calls += innermost && moment->entered;
        self_ns += innermost ? moment->ns : 0;
        total_ns += open ? moment->ns : 0;
    }
    assert_int_equal(integer_at(row, "calls"), calls);
    assert_int_equal(integer_at(row, "self_ns"), self_ns);
    assert_int_equal(integer_at(row, "total_ns"), total_ns);
}

static void inverted_nodes_match_the_model(void **state)
{
    (void)state;
    write_random_trace();
    json_t *nodes = json_object_get(parse_json(RUN(tree, "--inverted", "--json")), "nodes");
    assert_true(json_array_size(nodes) > 500);
    char chain[DEEPEST + 1];
    json_int_t last_root_ns = INT64_MAX;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        json_int_t depth = integer_at(node, "depth");
        chain[depth] = *string_at(node, "name");
        chain[depth + 1] = '\0';
        check_chain(node, chain);
        if (!depth) {
            assert_true(integer_at(node, "self_ns") <= last_root_ns);
            last_root_ns = integer_at(node, "self_ns");
        }
    }
}

static void edges_match_the_model(void **state)
{
    (void)state;
    write_random_trace();
    json_t *report = parse_json(RUN(report, "-f", "b", "--json"));
    json_t *function = row_named(report, "functions", "b");
    check_chain(function, "b");
    assert_int_equal(integer_at(function, "folded_calls"), 0);
    for (char other[] = "a"; *other < 'a' + FUNCTIONS; ++*other) {
        check_chain(row_named(function, "callers", other), (char[]){'b', *other, '\0'});
        check_chain(row_named(function, "callees", other), (char[]){*other, 'b', '\0'});
    }
    assert_says(RUN(report, "-f", "b").out, "It is recursive");
}

static void modules_match_the_model(void **state)
{
    (void)state;
    write_random_trace();
    json_int_t self_ns = 0, total_ns = 0;
    for (const struct moment *moment = moments; moment < moments + moment_count; moment++) {
        self_ns += moment->stack[0] >= 'a' + IN_LIBRARY ? moment->ns : 0;
        total_ns += strpbrk(moment->stack, "cd") ? moment->ns : 0;
    }
    json_t *report = parse_json(RUN(report, "--by", "module", "--json"));
    json_t *library = row_named(report, "modules", "library");
    assert_int_equal(integer_at(library, "self_ns"), self_ns);
    assert_int_equal(integer_at(library, "total_ns"), total_ns);
    assert_true(json_is_false(json_object_get(library, "total_is_partial")));
}

static void recursion_below_the_exact_depth_keeps_its_sums(void **state)
{
    (void)state;
    enum {
        DEPTH = 2000
    };
    struct script script = script_begin(script_options(0));
    uint32_t pair[] = {script_function(&script, "even"), script_function(&script, "odd")};
    for (int i = 0; i < DEPTH; i++)
        script_enter(&script, 100, pair[i % 2]);
    for (int i = 0; i < DEPTH; i++)
        script_leave(&script, 100);
    script_end(&script, 0);

    json_t *odd = row_named(parse_json(RUN(report, "-f", "odd", "--json")), "functions", "odd");
    json_int_t self_ns = integer_at(odd, "self_ns"), total_ns = integer_at(odd, "total_ns");
    assert_int_equal(integer_at(row_named(odd, "callers", "even"), "calls"), DEPTH / 2);
    assert_int_equal(integer_at(row_named(odd, "callers", "even"), "total_ns"), total_ns);
    json_t *root = row_named(parse_json(RUN(tree, "-i", "-r", "odd", "--json")), "nodes", "odd");
    assert_int_equal(integer_at(root, "self_ns"), self_ns);
    assert_int_equal(integer_at(root, "total_ns"), total_ns);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inverted_nodes_match_the_model),
        cmocka_unit_test(edges_match_the_model),
        cmocka_unit_test(modules_match_the_model),
        cmocka_unit_test(recursion_below_the_exact_depth_keeps_its_sums),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
