#include "jit/perf_map.h"
#include "testing.h"

static char *read_text(struct nsp_jit_map *map, const char *text, size_t piece)
{
    struct nsp_perf_map reader = {.map = map};
    for (size_t at = 0, size = strlen(text); at < size; at += piece)
        nsp_perf_map_feed(&reader, (const uint8_t *)text + at, NSP_MIN(piece, size - at), 0);
    return nsp_perf_map_finish(&reader, 0);
}

static const char *name_at(struct nsp_jit_map *map, uint64_t address)
{
    const struct nsp_jit_code *code = nsp_jit_map_find(map, address, 0).code;
    return code ? code->function.name : "none";
}

static void every_spelling_is_read_in_pieces_of_any_size(void **state)
{
    (void)state;
    const char *text = "\xef\xbb\xbf"
                       "1000 10 old\n\n"
                       "0x0000000000002000 0x00000000000000A0 int A.b(int, long)\r\n"
                       " 1008\t8  new \n"
                       "7fffffffff00 1 last";
    for (size_t piece = 1; piece <= strlen(text); piece++) {
        struct nsp_jit_map *map = nsp_jit_map_create();
        assert_null(read_text(map, text, piece));
        assert_string_equal(name_at(map, 0x1007), "old");
        assert_string_equal(name_at(map, 0x1008), "new");
        assert_string_equal(name_at(map, 0x1010), "none");
        assert_string_equal(name_at(map, 0x209f), "int A.b(int, long)");
        assert_string_equal(name_at(map, 0x7fffffffff00), "last");
        nsp_jit_map_destroy(map);
    }
}

static void bad_lines_are_counted_and_left_out(void **state)
{
    (void)state;
    struct nsp_jit_map *map = nsp_jit_map_create();
    NSP_AUTO_FREE char *fault = read_text(map,
                                          "10 8 good\n20 8\n30,8,x\n10000000000000040 8 long\n50 "
                                          "100000000 big\n60 8 fine\n70 8 a\r78 8 b\n",
                                          9);
    assert_non_null(strstr(fault, "line 2 is not"));
    assert_non_null(strstr(fault, "5 of 7 lines"));
    assert_int_equal(nsp_jit_map_count(map), 2);
    assert_string_equal(name_at(map, 0x60), "fine");
    nsp_jit_map_destroy(map);
}

static void an_endless_line_is_not_kept(void **state)
{
    (void)state;
    static const uint8_t hole[1 << 16];
    struct nsp_perf_map reader = {.map = nsp_jit_map_create()};
    nsp_perf_map_feed(&reader, (const uint8_t *)"10 8 good\n", 10, 0);
    for (int i = 0; i < 64; i++)
        nsp_perf_map_feed(&reader, hole, sizeof hole, 0);
    assert_true(reader.has_stopped);
    assert_int_equal(reader.unfinished.count, 0);
    NSP_AUTO_FREE char *fault = nsp_perf_map_finish(&reader, 0);
    assert_non_null(strstr(fault, "line 2 is over"));
    assert_string_equal(name_at(reader.map, 0x10), "good");
    nsp_jit_map_destroy(reader.map);
}

static void names_give_their_function_file_and_tier(void **state)
{
    (void)state;
    static const struct {
        const char *given, *name, *file;
        uint32_t line, column;
        enum nsp_jit_kind kind;
    } cases[] = {
        {"JS:*run /a/b.js:16:15", "run", "/a/b.js", 16, 15, NSP_JIT_JS_OPTIMIZED},
        {"JS:+'get x /my app/b.js:2:3", "get x", "/my app/b.js", 2, 3, NSP_JIT_JS_OPTIMIZED},
        {"JS:o*open /b.js:1:2", "open", "/b.js", 1, 2, NSP_JIT_JS_OPTIMIZED},
        {"Function:^run node:fs:3", "run", "node:fs", 3, 0, NSP_JIT_JS_BASELINE},
        {"Eval:~ file:///a b.mjs:1:1", "", "file:///a b.mjs", 1, 1, NSP_JIT_JS_INTERPRETED},
        {"JS:~made :1:20", "made", NULL, 1, 20, NSP_JIT_JS_INTERPRETED},
        {"py::A.f:/x:y/a.py", "A.f", "/x:y/a.py", 0, 0, NSP_JIT_PYTHON},
        {"JS:wasm-function[3]-3-turbofan", "JS:wasm-function[3]-3-turbofan", NULL, 0, 0,
         NSP_JIT_PLAIN},
        {"RegExp:a b:1", "RegExp:a b:1", NULL, 0, 0, NSP_JIT_PLAIN},
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        struct nsp_jit_map *map = nsp_jit_map_create();
        NSP_AUTO_FREE char *line = nsp_format("10 1 %s\n", cases[i].given);
        assert_null(read_text(map, line, 100));
        const struct nsp_jit_code *code = nsp_jit_map_code(map, 0);
        struct nsp_jit_position at = code->function.declared;
        assert_string_equal(code->function.name, cases[i].name);
        assert_string_equal(at.file ? at.file : "-", cases[i].file ? cases[i].file : "-");
        assert_int_equal(at.line, cases[i].line);
        assert_int_equal(at.column, cases[i].column);
        assert_int_equal(code->kind, cases[i].kind);
        nsp_jit_map_destroy(map);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_is_read_in_pieces_of_any_size),
        cmocka_unit_test(bad_lines_are_counted_and_left_out),
        cmocka_unit_test(an_endless_line_is_not_kept),
        cmocka_unit_test(names_give_their_function_file_and_tier),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
