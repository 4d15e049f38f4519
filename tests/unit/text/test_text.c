#include "text/text.h"

#include <fnmatch.h>
#include <locale.h>

#include "testing.h"

/* Consumes `text`. */
static void assert_made(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    free(text);
}

static void controls_and_bad_bytes_are_escaped(void **state)
{
    (void)state;
    assert_made(nsp_text_harmless("a\033[2J\n", true), "a\\x1b[2J\\x0a");
    assert_made(nsp_text_harmless("\xc2\x9b", true), "\\xc2\\x9b");
    assert_made(nsp_text_harmless("\xc0\xaf \xed\xa0\x80 \xe2\x82", true),
                "\\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82");
    assert_made(nsp_text_harmless("größe", true), "größe");
    assert_made(nsp_text_harmless("ö", false), "\\xc3\\xb6");
}

static void width_is_in_columns(void **state)
{
    (void)state;
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        skip();
    assert_int_equal(nsp_text_width("größe"), 5);
    assert_int_equal(nsp_text_width("関数"), 4);
    assert_made(nsp_text_keep_start("関数関数", 6), "関...");
}

static void cuts_are_marked(void **state)
{
    (void)state;
    assert_made(nsp_text_keep_start("abcdefgh", 8), "abcdefgh");
    assert_made(nsp_text_keep_start("abcdefgh", 7), "abcd...");
    assert_made(nsp_text_keep_end("abcdefgh", 7), "...efgh");
    assert_made(nsp_text_keep_end("abcdefgh", 2), "..");
}

static void shell_words_are_quoted_only_when_needed(void **state)
{
    (void)state;
    assert_made(nsp_shell_quote("ns::find.isra.0"), "ns::find.isra.0");
    assert_made(nsp_shell_quote(""), "''");
    assert_made(nsp_shell_quote("a<b>"), "'a<b>'");
    assert_made(nsp_shell_quote("it's"), "'it'\\''s'");
    assert_made(nsp_shell_quote("'''"), "''\\'''\\'''\\'''");
}

static void quoted_glob_matches_only_its_name(void **state)
{
    (void)state;
    const char *name = "Map<char*>::operator[]";
    NSP_AUTO_FREE char *pattern = nsp_glob_quote(name);
    assert_int_equal(fnmatch(pattern, name, 0), 0);
    assert_int_equal(fnmatch(pattern, "Map<char const*>::operator[]", 0), FNM_NOMATCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(controls_and_bad_bytes_are_escaped),
        cmocka_unit_test(width_is_in_columns),
        cmocka_unit_test(cuts_are_marked),
        cmocka_unit_test(shell_words_are_quoted_only_when_needed),
        cmocka_unit_test(quoted_glob_matches_only_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
