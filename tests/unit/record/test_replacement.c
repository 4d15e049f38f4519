#include "testing.h"

#include "record/replace/replacement.h"

static void assert_name(const char *name, const char *expected)
{
    assert_string_equal(name ? name : "(none)", expected ? expected : "(none)");
}

static void every_spelling_reads_back(void **state)
{
    (void)state;
    static const char *const names[] = {NULL,
                                        "parse",
                                        "parse.isra.0",
                                        "A::operator=",
                                        "A::operator==",
                                        "A::operator<=>",
                                        "A::operator>>=",
                                        "A::operator!=(A const&) const",
                                        "(anonymous namespace)::f",
                                        "Map<int, char>::find"};
    for (size_t old = 1; old < NSP_LENGTH(names); old++)
        for (size_t caller = 0; caller < NSP_LENGTH(names); caller++)
            for (size_t new = 0; new < NSP_LENGTH(names); new ++) {
                NSP_CLEANUP(nsp_replacements_release) struct nsp_replacements read = {0};
                NSP_AUTO_FREE char *text =
                    nsp_replacement_spell(names[old], names[caller], names[new]);
                assert_ok(nsp_replacements_parse(&read, text, !new));
                assert_name(read.items[0].old_name, names[old]);
                assert_name(read.items[0].caller, names[caller]);
                assert_name(read.items[0].new_name, names[new]);
            }
}

static void spaces_and_repeats_are_dropped(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_replacements_release) struct nsp_replacements read = {0};
    assert_ok(nsp_replacements_parse(&read, " a @ b = c ", false));
    assert_ok(nsp_replacements_parse(&read, "a@b=c", false));
    assert_int_equal(read.count, 1);
    assert_string_equal(read.items[0].option, "--replace 'a@b=c'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_reads_back),
        cmocka_unit_test(spaces_and_repeats_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
