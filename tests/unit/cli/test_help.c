#include "cli/commands.h"
#include "cli/help/layout.h"
#include "instrument/link.h"
#include "testing.h"

static void assert_part(const struct nsp_help_part *part, enum nsp_help_kind kind, const char *term,
                        const char *text)
{
    assert_int_equal(part->kind, kind);
    assert_string_equal(part->term ? part->term : "", term);
    assert_string_equal(part->text ? part->text : "", text);
}

static void help_is_taken_apart(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_help_deinit)
    struct nsp_help help = nsp_help_parse("Usage: a b\n       a c\n\nDoes this\nand that:\n\n"
                                          "Options:\n  -n, --top N  The first\n           rows\n"
                                          "      --to[=TIME]  Until\n  A remark.\n\n"
                                          "Examples:\n  a b   Why\n  a c\n");
    assert_int_equal(help.count, 10);
    assert_part(&help.items[1], NSP_HELP_USAGE, "a c", "");
    assert_part(&help.items[2], NSP_HELP_PARAGRAPH, "", "Does this and that:");
    assert_part(&help.items[3], NSP_HELP_HEADING, "", "Options");
    assert_part(&help.items[4], NSP_HELP_ENTRY, "-n, --top N", "The first rows");
    assert_part(&help.items[6], NSP_HELP_PARAGRAPH, "", "A remark.");
    assert_part(&help.items[8], NSP_HELP_EXAMPLE, "a b", "Why");
    assert_part(&help.items[9], NSP_HELP_EXAMPLE, "a c", "");
    NSP_AUTO_FREE char *value = NULL;
    assert_ptr_equal(nsp_help_find_option(&help, "to", &value), &help.items[5]);
    assert_string_equal(value, "TIME");
}

static void count_undocumented(const struct nsp_syntax *syntax, void *settings, void *count)
{
    (void)settings;
    NSP_CLEANUP(nsp_help_deinit) struct nsp_help help = nsp_help_parse(syntax->help);
    for (const struct option *option = syntax->options; option->name; option++) {
        NSP_AUTO_FREE char *value = NULL;
        if (nsp_help_find_option(&help, option->name, &value) ||
            !strcmp(option->name, NSP_LINK_OPTION))
            continue;
        print_error("--%s is not in: %s\n", option->name, help.items[0].term);
        ++*(size_t *)count;
    }
}

static void every_option_is_in_its_help(void **state)
{
    (void)state;
    size_t count = 0;
    for (const struct nsp_command *command = nsp_commands; command->name; command++)
        nsp_visit_syntax(command->run, count_undocumented, &count);
    assert_int_equal(count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_is_taken_apart),
        cmocka_unit_test(every_option_is_in_its_help),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
