#include "cli/output/progress_bar.h"

#include <pty.h>
#include <sys/wait.h>

#include "views.h"

/* Reads until `words` have come, or the other side has gone. */
static void read_screen(int screen, char *text, size_t size, const char *words)
{
    for (size_t used = strlen(text); !strstr(text, words) && used + 1 < size;) {
        ssize_t count = read(screen, text + used, size - used - 1);
        if (count <= 0)
            return;
        used += (size_t)count;
    }
}

/* Works until a line is typed. */
static _Noreturn void work(void)
{
    struct nsp_progress_bar bar = {0};
    setenv("TERM", "xterm", 1);
    nsp_progress_bar_start(&bar);
    nsp_progress_begin(&bar.progress, 8);
    nsp_progress_add(&bar.progress, 2);
    char typed = 0;
    ssize_t count = read(STDIN_FILENO, &typed, 1);
    nsp_progress_bar_stop(&bar);
    _exit(count != 1);
}

static void long_work_shows_a_bar_and_erases_it(void **state)
{
    (void)state;
    int screen = -1, status = -1;
    pid_t child = forkpty(&screen, NULL, NULL, NULL);
    if (!child)
        work();
    char text[1 << 16] = "";
    read_screen(screen, text, sizeof text, "%");
    assert_says(text, "[######------------------]  25%");
    assert_int_equal(write(screen, "\n", 1), 1);
    read_screen(screen, text, sizeof text, "\r\033[K");
    assert_says(text, "\r\033[K");
    assert_true(waitpid(child, &status, 0) == child && status == 0);
    close(screen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(long_work_shows_a_bar_and_erases_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
