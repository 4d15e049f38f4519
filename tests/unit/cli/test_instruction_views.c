/* Random flows make no sense as calls, but every view must still account for each instruction. */
#include "cli/views.h"
#include "flows.h"

#define THREADS 3
#define LENGTH 200
#define FUNCTION_LINES                                                                             \
    10 /* Of the flow's; every 2 are a source line, and the last 4 are inlined. */

struct truth {
    struct flow_items threads[THREADS];
    uint64_t instructions, gaps, at[LENGTH];
};

static void name_code(struct nsp_recording *recording)
{
    NSP_CLEANUP(nsp_source_encoder_deinit) struct nsp_source_encoder sources = {0};
    for (uint32_t line = 0, function = 0; line < LENGTH; line += 2) {
        uint64_t address = (uint64_t)line * FLOW_SLOT;
        NSP_AUTO_FREE char *name = nsp_format("f%u", line / FUNCTION_LINES);
        if (line % FUNCTION_LINES == 0)
            function = nsp_recording_add_function(recording, 0, name, address, false);
        uint32_t frame =
            line % FUNCTION_LINES < 6
                ? NSP_NO_SOURCE
                : nsp_source_put_frame(&sources,
                                       &(struct nsp_source_frame){
                                           "helper", address, NSP_NO_SOURCE, {"a.c", line, 1}});
        nsp_source_put_row(&sources, &(struct nsp_source_row){address,
                                                              address + (uint64_t)2 * FLOW_SLOT,
                                                              0,
                                                              function,
                                                              frame,
                                                              {"a.c", 1 + line / 2, 0}});
    }
    nsp_recording_add_sources(recording, &sources);
}

static struct truth write_flows(const char *path, uint64_t seed)
{
    struct truth truth = {0};
    struct flow_program program =
        flow_begin((struct nsp_recording_options){.path = path}, LENGTH, seed);
    flow_run_threads(&program, truth.threads, THREADS, 30, 2000);
    name_code(program.recording);
    flow_end(&program);
    for (size_t i = 0; i < THREADS; i++)
        NSP_EACH (item, &truth.threads[i]) {
            truth.gaps += item->kind == NSP_NOTE_GAP;
            if (item->kind != FLOW_INSTRUCTION)
                continue;
            truth.instructions++;
            truth.at[(item->value - FLOW_BASE) / FLOW_SLOT]++;
        }
    return truth;
}

static void release_truth(struct truth *truth)
{
    for (size_t i = 0; i < THREADS; i++)
        NSP_RELEASE(&truth->threads[i]);
}

static uint64_t sum_of(json_t *root, const char *array, const char *key)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < json_array_size(json_object_get(root, array)); i++)
        sum += json_integer_value(
            json_object_get(json_array_get(json_object_get(root, array), i), key));
    return sum;
}

#define OWN(array, ...) sum_of(parse_json(RUN(__VA_ARGS__, "--json")), array, "self_instructions")

static void every_view_accounts_for_every_instruction(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) {
        NSP_CLEANUP(release_truth) struct truth truth = write_flows(NSP_DEFAULT_TRACE, seed);
        assert_int_equal(OWN("functions", report), truth.instructions);
        assert_int_equal(OWN("modules", report, "--by", "module"), truth.instructions);
        assert_int_equal(OWN("lines", report, "--by", "line"), truth.instructions);
        assert_int_equal(OWN("nodes", tree), truth.instructions);
        assert_int_equal(OWN("nodes", tree, "--per-thread"), truth.instructions);
        assert_int_equal(OWN("events", replay), truth.instructions);
        assert_int_equal(OWN("functions", report, "--depth", "1"), truth.instructions);
        uint64_t folded = 0;
        for (const char *at = RUN(export, "--format", "folded").out; (at = strchr(at, '\n'));
             at++) {
            const char *weight = at;
            while (weight[-1] != ' ')
                weight--;
            folded += strtoull(weight, NULL, 10);
        }
        assert_int_equal(folded, truth.instructions);
    }
}

static void annotate_counts_each_address(void **state)
{
    (void)state;
    NSP_CLEANUP(release_truth) struct truth truth = write_flows(NSP_DEFAULT_TRACE, 5);
    json_t *functions = json_object_get(parse_json(RUN(annotate, "*", "--json")), "functions");
    for (size_t i = 0; i < json_array_size(functions); i++) {
        json_t *function = json_array_get(functions, i), *code = json_object_get(function, "code");
        assert_int_equal(sum_of(function, "code", "self_instructions"),
                         integer_at(function, "self_instructions"));
        assert_int_equal(sum_of(function, "lines", "self_instructions"),
                         integer_at(function, "self_instructions"));
        for (size_t j = 0; j < json_array_size(code); j++) {
            json_t *instruction = json_array_get(code, j);
            json_int_t line = integer_at(instruction, "address") / FLOW_SLOT;
            truth.at[line] -= integer_at(instruction, "self_instructions");
            if (*string_at(function, "name") == 'f')
                assert_int_equal(integer_at(instruction, "line"), 1 + line / 2);
        }
    }
    for (size_t i = 0; i < LENGTH; i++)
        assert_int_equal(truth.at[i], 0);
    assert_says(RUN(annotate, "f3").out, "a.c:19  [inlined helper]");
    assert_says(RUN(annotate, "f3", "--by", "line").out, "Could not read a.c");
}

static void filters_divide_the_counts(void **state)
{
    (void)state;
    NSP_CLEANUP(release_truth) struct truth truth = write_flows(NSP_DEFAULT_TRACE, 6);
    uint64_t early = OWN("functions", report, "--to", "40us");
    assert_in_range(early, 1, truth.instructions - 1);
    assert_int_equal(OWN("functions", report, "--from", "40us"), truth.instructions - early);
    assert_int_equal(OWN("lines", report, "--by", "line", "--to", "40us"), early);
    uint64_t total =
        integer_at(row_named(parse_json(RUN(report, "--json")), "functions", "f3"), "instructions");
    assert_int_equal(OWN("functions", report, "--under", "f3"), total);
    assert_int_equal(OWN("lines", report, "--by", "line", "--under", "f3"), total);
    assert_says(RUN(report, "--by", "line", "-t", "1us").err, "--min-time chooses calls");
}

/* Segments follow one another, and leave out nothing but events. */
// NOLINTNEXTLINE(misc-no-recursion): the calls nest.
static void assert_covers(json_t *call, const struct flow_items *items, uint64_t *next)
{
    json_t *prefix = json_object_get(call, "untracedPrefixSegment");
    if (prefix)
        assert_covers(json_object_get(prefix, "nestedCall"), items, next);
    json_t *segments = json_object_get(call, "tracedSegments");
    assert_true(json_array_size(segments) || prefix);
    for (size_t i = 0; i < json_array_size(segments); i++) {
        json_t *segment = json_array_get(segments, i);
        uint64_t first = strtoull(string_at(segment, "firstInstructionId"), NULL, 10);
        for (; *next < first; ++*next)
            assert_true(items->items[*next].kind != FLOW_INSTRUCTION &&
                        items->items[*next].kind != NSP_NOTE_GAP);
        assert_int_equal(*next, first);
        *next = 1 + strtoull(string_at(segment, "lastInstructionId"), NULL, 10);
        assert_in_range(*next, first + 1, items->count);
        if (json_object_get(segment, "nestedCall"))
            assert_covers(json_object_get(segment, "nestedCall"), items, next);
    }
}

static void call_trees_hold_each_instruction_once(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        NSP_CLEANUP(release_truth) struct truth truth = write_flows(NSP_DEFAULT_TRACE, seed);
        const struct flow_items *items = &truth.threads[1];
        json_t *trees = parse_json(RUN(dump, "--calls", "--thread", "#2", seed % 2 ? "-j" : "-J"));
        uint64_t next = 0;
        for (size_t i = 0; i < json_array_size(trees); i++)
            assert_covers(json_array_get(trees, i), items, &next);
        for (; next < items->count; next++)
            assert_int_not_equal(items->items[next].kind, FLOW_INSTRUCTION);
    }
    assert_says(RUN(dump, "--calls").out, "<tracing errors>  [");
    assert_says(RUN(dump, "--calls", "-c", "3").err, "-c is for instructions");
}

static void views_tell_of_gaps_and_of_interpolation(void **state)
{
    (void)state;
    NSP_CLEANUP(release_truth) struct truth truth = write_flows(NSP_DEFAULT_TRACE, 7);
    NSP_AUTO_FREE char *gaps =
        nsp_format("missing at %lu gaps (the first: " FLOW_GAP_TEXT, truth.gaps);
    assert_says(RUN(report).out, gaps);
    assert_says(RUN(replay).out, gaps);
    assert_says(RUN(tree, "--measure", "time").out, "Times are interpolated");
    assert_says(RUN(export, "--format", "csv").err, gaps);
    assert_null_at(row_named(parse_json(RUN(report, "--json")), "functions", "f3"), "error_ns");
}

static void diff_compares_counts(void **state)
{
    (void)state;
    NSP_CLEANUP(release_truth) struct truth old = write_flows("old", 1);
    NSP_CLEANUP(release_truth) struct truth new = write_flows("new", 2);
    json_t *root = parse_json(RUN(diff, "old", "new", "--json"));
    assert_int_equal(integer_at(json_object_get(root, "old"), "compared_instructions"),
                     old.instructions);
    assert_int_equal(integer_at(json_object_get(root, "new"), "compared_instructions"),
                     new.instructions);
    assert_says(RUN(diff, "old", "old", "--by", "path").out, "No real change");
    assert_int_equal(unlink("old") | unlink("new"), 0);
}

static void damage_is_told_and_does_no_harm(void **state)
{
    (void)state;
    NSP_CLEANUP(release_truth) struct truth truth = write_flows(NSP_DEFAULT_TRACE, 3);
    NSP_AUTO_VECTOR struct nsp_bytes whole = read_whole(NSP_DEFAULT_TRACE);
    for (uint64_t random = 0, round = 0; round < 40; round++) {
        size_t at = whole.count / 10 + test_random(&random) % (whole.count * 8 / 10);
        whole.items[at] ^= 0x10;
        write_whole(NSP_DEFAULT_TRACE, whole.items, round % 2 ? whole.count : at);
        whole.items[at] ^= 0x10;
        json_t *root = parse_json(RUN(report, "--by", "line", "--json"));
        assert_true(json_is_false(json_object_get(root, "complete")));
        assert_true(sum_of(root, "lines", "self_instructions") <= truth.instructions);
        assert_int_equal(RUN(replay).status, 0);
        assert_in_range(RUN(dump, "--calls").status, 0, 1);
    }
}

static void function_traces_are_refused(void **state)
{
    (void)state;
    struct truth truth = write_flows("flows", 1);
    release_truth(&truth);
    write_sample();
    assert_says(RUN(report, "--by", "line").err, "holds no instructions");
    assert_says(RUN(tree, "--measure", "instructions").err, "holds no instructions");
    assert_says(RUN(annotate, "main").err, "holds no instructions");
    assert_says(RUN(diff, NSP_DEFAULT_TRACE, "flows").err, "flows is an instruction trace");
    assert_int_equal(unlink("flows"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_view_accounts_for_every_instruction),
        cmocka_unit_test(annotate_counts_each_address),
        cmocka_unit_test(filters_divide_the_counts),
        cmocka_unit_test(call_trees_hold_each_instruction_once),
        cmocka_unit_test(views_tell_of_gaps_and_of_interpolation),
        cmocka_unit_test(diff_compares_counts),
        cmocka_unit_test(damage_is_told_and_does_no_harm),
        cmocka_unit_test(function_traces_are_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
