#include <sys/stat.h>

#include "analysis/recording/recording_instructions.h"
#include "views.h"

#define BIAS 0x400000U

/* 10: main: mov $2, %ecx   15: dec %ecx   17: jnz 15   19: call 20   1e: ud2   20: step: ret
 * The two instructions of the loop are inlined from `spin`, itself inlined from `outer`. */
static const uint8_t code[] = {0xb9, 2, 0, 0, 0, 0xff, 0xc9, 0x75, 0xfc,
                               0xe8, 2, 0, 0, 0, 0x0f, 0x0b, 0xc3};

static void add_names(struct script *script, const char *callee)
{
    uint32_t main =
        nsp_recording_add_function(script->recording, script->module, "main", 0x10, false);
    uint32_t step =
        nsp_recording_add_function(script->recording, script->module, callee, 0x20, false);
    struct nsp_source_encoder sources = {0};
    uint32_t outer = nsp_source_put_frame(
        &sources, &(struct nsp_source_frame){"outer", 0x15, NSP_NO_SOURCE, {"/src/main.c", 4, 2}});
    uint32_t spin = nsp_source_put_frame(
        &sources, &(struct nsp_source_frame){"_Z4spini", 0x15, outer, {"/src/main.c", 1, 0}});
    const struct nsp_source_row rows[] = {
        {0x10, 0x15, script->module, main, NSP_NO_SOURCE, {"/src/main.c", 3, 0}},
        {0x15, 0x19, script->module, main, spin, {"/src/spin.h", 9, 5}},
        {0x19, 0x20, script->module, main, NSP_NO_SOURCE, {"/src/main.c", 5, 2}},
        {0x20, 0x21, script->module, step, NSP_NO_SOURCE, {NULL, 0, 0}},
    };
    for (size_t i = 0; i < NSP_LENGTH(rows); i++)
        nsp_source_put_row(&sources, &rows[i]);
    nsp_recording_add_sources(script->recording, &sources);
    nsp_source_encoder_deinit(&sources);
}

/* Ids: 0 CPU, 1 mov, 2 tick, 3 to 6 the loop, 7 tick, 8 call, 9 ret, 10 and 11 gaps, 12 ud2, and
 * 13 a signal. A second thread runs one instruction of generated code. */
static void write_trace_calling(const char *callee)
{
    struct script script = script_begin(script_options(0));
    struct nsp_recording *recording = script.recording;
    nsp_recording_set_clock_origin(recording, 5000);
    nsp_recording_add_code(recording,
                           (struct nsp_code_object){BIAS, BIAS + 0x100, script.module, BIAS});
    nsp_recording_add_code(recording, (struct nsp_code_object){0x900, 0x901, NSP_NO_MODULE, 0});
    nsp_recording_add_bytes(recording, 0, BIAS + 0x10, code, sizeof code);
    nsp_recording_add_bytes(recording, 1, 0x900, (const uint8_t *)"\x90", 1);
    const uint32_t places[] = {nsp_recording_add_place(recording, 0, BIAS + 0x10),
                               nsp_recording_add_place(recording, 0, BIAS + 0x1e),
                               nsp_recording_add_place(recording, 1, 0x900)};
    const struct nsp_note notes[] = {
        {0, 51, NSP_NOTE_CPU, NULL},        {1, 100, NSP_NOTE_TIME, NULL},
        {5, 101, NSP_NOTE_TIME, NULL},      {7, 0, NSP_NOTE_GAP, "overflow"},
        {7, 0, NSP_NOTE_GAP, "no \"map\""}, {8, 4, NSP_NOTE_INTERRUPTED, NULL},
    };
    nsp_track_add_piece(script.track, &(struct nsp_piece){8, &(uint64_t){1}, 2, places, 2, notes,
                                                          NSP_LENGTH(notes)});
    script_next_thread(&script, 202);
    nsp_track_add_piece(script.track, &(struct nsp_piece){1, NULL, 0, places + 2, 1, NULL, 0});
    add_names(&script, callee);
    script_end(&script, 0);
}

static int write_trace(void **state)
{
    write_trace_calling("_ZN3app4stepEv@plt");
    return setenv("XDG_RUNTIME_DIR", *state, 1);
}

/* Borrowed until the next call. */
static const char *ids_of(struct outcome outcome)
{
    static char ids[100];
    assert_int_equal(outcome.status, 0);
    json_t *items = parse_output(outcome);
    char *at = stpcpy(ids, "");
    for (size_t i = 0; i < json_array_size(items); i++)
        at += sprintf(at, "%s%lld", i ? " " : "", integer_at(json_array_get(items, i), "id"));
    return ids;
}

#define IDS(...) ids_of(RUN(dump, "-j", ##__VA_ARGS__))

static void text_has_headers_events_and_gaps(void **state)
{
    (void)state;
    assert_string_equal(
        RUN(dump, "-f", "-k", "-e").out,
        "thread #1: tid = 101\n"
        "    0: (event) CPU core changed [new CPU=51]\n"
        "  app`main at main.c:3\n"
        "    1: 0x0000000000400010    other       movl   $0x2, %ecx\n"
        "    2: (event) HW clock tick [5100]\n"
        "  app`main + 5 [inlined] outer [inlined] spin(int) at spin.h:9:5\n"
        "    3: 0x0000000000400015    other       decl   %ecx\n"
        "    4: 0x0000000000400017    cond jump   jne    0x400015                  ; main + 5\n"
        "    5: 0x0000000000400015    other       decl   %ecx\n"
        "    6: 0x0000000000400017    cond jump   jne    0x400015                  ; main + 5\n"
        "    7: (event) HW clock tick [5101]\n"
        "  app`main + 9 at main.c:5:2\n"
        "    8: 0x0000000000400019    call        callq  0x400020                  ; "
        "app::step()@plt\n"
        "  app`app::step()@plt\n"
        "    9: 0x0000000000400020    return      retq\n"
        "    ...missing instructions\n"
        "    10: (error) overflow\n"
        "    11: (error) no \"map\"\n"
        "  app`main + 14 at main.c:5:2\n"
        "    12: 0x000000000040001e    other       ud2\n"
        "    13: (event) software disabled tracing [signal 4]\n"
        "    no more data\n");
    assert_string_equal(RUN(dump, "-i", "4", "-c", "3", "-r", "-t").out,
                        "thread #1: tid = 101\n"
                        "    4: [1002.500 ns] 0x0000000000400017\n"
                        "    3: [1000.000 ns] 0x0000000000400015\n"
                        "    1: [unavailable] 0x0000000000400010\n");
    assert_says(RUN(dump, "-i", "4").out,
                "main + 7 [inlined] outer + 2 [inlined] spin(int) + 2 at");
}

static void json_has_the_keys_of_lldb(void **state)
{
    (void)state;
    assert_string_equal(
        RUN(dump, "-jkte", "-i", "3", "-c", "2").out,
        "[{\"id\":3,\"timestamp_ns\":\"1000.000\",\"loadAddress\":\"0x400015\",\"module\":\"app\","
        "\"symbol\":\"spin(int)\",\"mnemonic\":\"decl\",\"controlFlowKind\":\"other\","
        "\"source\":\"/src/spin.h\",\"line\":9,\"column\":5},"
        "{\"id\":2,\"timestamp_ns\":\"1000.000\",\"event\":\"HW clock tick\",\"hwClock\":5100},"
        "{\"id\":1,\"timestamp_ns\":null,\"loadAddress\":\"0x400010\",\"module\":\"app\","
        "\"symbol\":\"main\",\"mnemonic\":\"movl\",\"controlFlowKind\":\"other\","
        "\"source\":\"/src/main.c\",\"line\":3,\"column\":0}]\n");
    json_t *compact = json_deep_copy(parse_output(RUN(dump, "-jfakte")));
    assert_true(json_equal(compact, parse_output(RUN(dump, "-Jfakte"))));
    assert_int_equal(integer_at(json_array_get(compact, 0), "cpuId"), 51);
    assert_string_equal(string_at(json_array_get(compact, 11), "error"), "no \"map\"");
    json_decref(compact);
    assert_string_equal(RUN(dump, "-Jr", "--thread", "202").out,
                        "[\n  {\n    \"id\": 0,\n    \"loadAddress\": \"0x900\"\n  }\n]\n");
    json_t *generated = json_array_get(parse_output(RUN(dump, "-j", "--thread", "#2")), 0);
    assert_null_at(generated, "module");
    assert_null_at(generated, "symbol");
}

static void options_choose_the_items(void **state)
{
    (void)state;
    assert_string_equal(IDS(), "12 11 10 9 8 6 5 4 3 1");
    assert_string_equal(IDS("-c", "2"), "12 11 10 9");
    assert_string_equal(IDS("-c", "0"), "");
    assert_string_equal(IDS("-a", "-c", "1"), "12");
    assert_string_equal(IDS("-c", "1", "-a", "-f", "-i", "0x9"), "9 10 11 12");
    assert_string_equal(IDS("-i", "010", "-s", "2", "-c", "1"), "6");
    assert_string_equal(IDS("-f", "-s", "2", "-c", "1", "-e"), "2 3");
    assert_string_equal(IDS("-f", "-E", "-c", "1"), "0 2 7 10 11 13");
    assert_string_equal(IDS("-s", "14"), "");
    assert_string_equal(RUN(dump, "-f", "-s", "0xffffffffffffffff").out,
                        "thread #1: tid = 101\n    no more data\n");
}

static void continuing_goes_on_from_the_last_item(void **state)
{
    assert_string_equal(IDS("-C", "-f", "-c", "2"), "1 3");
    assert_string_equal(IDS("--thread", "202"), "0");
    assert_string_equal(IDS("-C", "-f", "-c", "2", "-i", "99", "-s", "9"), "4 5");
    assert_string_equal(IDS("-C"), "4 3 1");
    assert_string_equal(IDS("-C"), "");
    assert_string_equal(IDS("-C"), "");
    write_trace(state);
    assert_string_equal(IDS("-C", "-c", "1"), "12");
}

static void file_is_overwritten_unless_it_is_the_trace(void **state)
{
    (void)state;
    assert_string_equal(RUN(dump, "-F", "out").out, "");
    assert_string_equal(RUN(dump, "-j", "-c", "0", "-F", "out").out, "");
    struct stat status;
    assert_int_equal(stat("out", &status), 0);
    assert_int_equal(status.st_size, strlen("[]\n"));
    assert_int_equal(RUN(dump, "-F", NSP_DEFAULT_TRACE).status, 1);
}

static void names_cannot_drive_the_terminal(void **state)
{
    (void)state;
    write_trace_calling("a\033[2J\n\xff");
    assert_says(RUN(dump, "-a").out, "app`a\\x1b[2J\\x0a\\xff\n");
    assert_lacks(RUN(dump, "-a").out, "\033");
    assert_string_equal(IDS("-i", "9", "-c", "1"), "9");
}

static void mistakes_are_named(void **state)
{
    (void)state;
    assert_int_equal(RUN(dump, "-c", "-1").status, 2);
    assert_int_equal(RUN(dump, "-s", "-1").status, 2);
    assert_int_equal(RUN(dump, "-i", "12x").status, 2);
    assert_says(RUN(dump, "-i", "14").err, "has 14 items");
    assert_says(RUN(dump, "--thread", "7").err, "no thread '7', only #1 (tid 101");
    assert_says(RUN(dump, "-r").err, "--thread chooses among");
    assert_string_equal(RUN(dump, "--thread", "101").err, "");
    write_sample();
    assert_says(RUN(dump, "-r").err, "record --instructions");
}

static void info_counts_instructions(void **state)
{
    (void)state;
    json_t *thread = json_array_get(json_object_get(parse_json(RUN(info, "--json")), "threads"), 0);
    assert_int_equal(integer_at(thread, "instructions"), 8);
    assert_int_equal(integer_at(thread, "items"), 14);
    assert_says(RUN(info).out, "9 instructions");
}

static int clean_up(void **state)
{
    NSP_AUTO_FREE char *positions = nsp_format("nanospan-dump-%u", geteuid());
    return unlink(positions) || unlink("out") || leave_scratch(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(text_has_headers_events_and_gaps, write_trace),
        cmocka_unit_test_setup(json_has_the_keys_of_lldb, write_trace),
        cmocka_unit_test_setup(options_choose_the_items, write_trace),
        cmocka_unit_test_setup(continuing_goes_on_from_the_last_item, write_trace),
        cmocka_unit_test_setup(file_is_overwritten_unless_it_is_the_trace, write_trace),
        cmocka_unit_test_setup(names_cannot_drive_the_terminal, write_trace),
        cmocka_unit_test_setup(mistakes_are_named, write_trace),
        cmocka_unit_test_setup(info_counts_instructions, write_trace),
    };
    return cmocka_run_group_tests(tests, enter_scratch, clean_up);
}
