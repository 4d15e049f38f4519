#include "cli/output/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "testing.h"

static void only_a_terminal_has_width_and_colour(void **state)
{
    (void)state;
    NSP_AUTO_CLOSE int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master < 0)
        skip();
    assert_int_equal(ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_col = 97}), 0);
    FILE *screen = fdopen(dup(master), "w"), *file = tmpfile();
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    assert_int_equal(nsp_terminal_detect(screen).width, 97);
    assert_true(nsp_terminal_detect(screen).color);
    assert_int_equal(nsp_terminal_detect(file).width, 0);
    assert_false(nsp_terminal_detect(file).color);
    setenv("NO_COLOR", "1", 1);
    assert_false(nsp_terminal_detect(screen).color);
    fclose(screen);
    fclose(file);
}

static void unicode_follows_the_locale(void **state)
{
    (void)state;
    setenv("LC_ALL", "C", 1);
    assert_false(nsp_terminal_detect(stdout).unicode);
    setenv("LC_ALL", "C.UTF-8", 1);
    assert_true(nsp_terminal_detect(stdout).unicode);
}

static void paragraphs_break_at_spaces_and_lines_never(void **state)
{
    (void)state;
    NSP_AUTO_FREE char *out = NULL;
    size_t size;
    struct nsp_terminal terminal = {.stream = open_memstream(&out, &size), .width = 10};
    nsp_terminal_say(&terminal, NSP_STYLE_PLAIN, "one two three extraordinarily long");
    nsp_terminal_line(&terminal, NSP_STYLE_PLAIN, "-x one -x two");
    fclose(terminal.stream);
    assert_string_equal(out, "one two\n  three\n  extraordinarily\n  long\n-x one -x two\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_terminal_has_width_and_colour),
        cmocka_unit_test(unicode_follows_the_locale),
        cmocka_unit_test(paragraphs_break_at_spaces_and_lines_never),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
