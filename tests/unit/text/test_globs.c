#include "text/globs.h"

#include "testing.h"
#include "text/near_names.h"

static void malformed_globs_are_refused(void **state)
{
    (void)state;
    static const char *const good[] = {"*",           "a[bc]", "a[!b-d]",       "[]]",
                                       "a\\[",        "[a-]*", "A::operator[]", "[[:alpha:]_]*",
                                       "f[abi:cxx11]"};
    static const char *const bad[][2] = {
        {"", "empty"},        {" ", "empty"},         {"a[b", "not closed"},  {"a[!", "not closed"},
        {"a\\", "backslash"}, {"[z-a]", "backwards"}, {"[[:word:]]", "class"}};
    for (size_t i = 0; i < NSP_LENGTH(good); i++)
        assert_ok(nsp_glob_check(good[i]));
    for (size_t i = 0; i < NSP_LENGTH(bad); i++)
        assert_error_says(nsp_glob_check(bad[i][0]), bad[i][1]);
}

static void every_glob_that_matches_is_marked(void **state)
{
    (void)state;
    static const char *const texts[] = {"Map::find", "*::find", "_ZN3Map*", "find",
                                        "Map<int>::find(int)"};
    NSP_CLEANUP(nsp_globs_deinit) struct nsp_globs globs = {0};
    for (size_t i = 0; i < 2 * NSP_LENGTH(texts); i++)
        assert_ok(nsp_globs_add(&globs, texts[i / 2]));
    assert_int_equal(globs.count, NSP_LENGTH(texts));
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
    nsp_add_spellings(&spellings, "_ZN3MapIiE4findEi", globs.typed);
    assert_true(nsp_globs_match(&globs, &spellings));
    for (size_t i = 0; i < globs.count; i++)
        assert_int_equal(globs.items[i].matched, i != 3);
}

static void a_path_matches_from_any_slash(void **state)
{
    (void)state;
    static const char path[] = "/home/me/src/net/tcp.c";
    static const char *const yes[] = {"tcp.c", "*.c", "net/*.c", "./src/net/tcp.c", "/home/*"};
    static const char *const no[] = {"cp.c", "/src/*", "et/tcp.c", "net"};
    for (size_t i = 0; i < NSP_LENGTH(yes); i++)
        assert_true(nsp_glob_matches_path(yes[i], path));
    for (size_t i = 0; i < NSP_LENGTH(no); i++)
        assert_false(nsp_glob_matches_path(no[i], path));
}

static void the_nearest_names_are_suggested(void **state)
{
    (void)state;
    static const char *const names[] = {"parse_line", "parse_file", "Cache::find",
                                        "main",       "do_reparse", "parse_line"};
    static const char *const cases[][2] = {
        {"prase_line", "; did you mean 'parse_line'?"},
        {"PARSE_FILE", "; did you mean 'parse_file'?"},
        {"find", "; did you mean 'Cache::find'?"},
        {"pasre_*", "; did you mean 'parse_line' or 'parse_file'?"},
        {"^main$", "; did you mean 'main'?"},
        {"repars", "; did you mean 'do_reparse'?"},
        {"zebra", ""},
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        struct nsp_near_names near = {.glob = cases[i][0]};
        for (size_t name = 0; name < NSP_LENGTH(names); name++)
            nsp_near_names_offer(&near, names[name]);
        NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near);
        assert_string_equal(suggestion, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_globs_are_refused),
        cmocka_unit_test(every_glob_that_matches_is_marked),
        cmocka_unit_test(a_path_matches_from_any_slash),
        cmocka_unit_test(the_nearest_names_are_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
