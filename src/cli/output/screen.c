#include "cli/output/screen.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* NULL if the user wants none. */
static const char *pager_command(void)
{
    const char *command = getenv("NANOSPAN_PAGER");
    command = command ? command : getenv("PAGER");
    if (!command)
        return "less 2>/dev/null";
    return *command && strcmp(command, "cat") != 0 ? command : NULL;
}

static void start_pager(struct nsp_screen *screen)
{
    nsp_progress_bar_stop(&screen->bar);
    setenv("LESS", "FRX", 0); /* Keeps colours, and leaves the text on the screen. */
    /* These are the shell's statuses for a command that it cannot run. */
    NSP_AUTO_FREE char *command =
        nsp_format("%s\ncase $? in 126 | 127) exec cat ;; esac", pager_command());
    screen->pager = popen(command, "we"); /* NOLINT(cert-env33-c): the user's own command. */
    screen->rows = 0;
    if (!screen->pager)
        return;
    /* If we ended first, the shell and the pager would share the terminal. */
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
}

static void pass_on(struct nsp_screen *screen, const void *data, size_t size)
{
    FILE *stream = screen->pager ? screen->pager : stdout;
    nsp_progress_bar_stop(&screen->bar);
    if (size)
        fwrite(data, 1, size, stream);
    if (fflush(stream) == 0 && !ferror(stream))
        return;
    if (screen->pager) /* The user has seen enough. */
        _exit(pclose(screen->pager) > 0);
}

/* Escape sequences count as text, so a line of colours may be taken for two. */
static bool fits(struct nsp_screen *screen, const char *text, size_t size)
{
    for (size_t i = 0; i < size && screen->row < screen->rows; i++) {
        screen->column += (text[i] & 0xc0) != 0x80;
        if (text[i] == '\n' || screen->column > screen->columns) {
            screen->row++;
            screen->column = 0;
        }
    }
    return screen->row < screen->rows;
}

static void release_held(struct nsp_screen *screen)
{
    pass_on(screen, screen->held.items, screen->held.count);
    NSP_RELEASE(&screen->held);
}

static ssize_t take_text(void *cookie, const char *text, size_t size)
{
    struct nsp_screen *screen = cookie;
    if (!screen->rows) {
        pass_on(screen, text, size);
        return ferror(stdout) ? 0 : (ssize_t)size;
    }
    nsp_put_bytes(&screen->held, text, size);
    if (!fits(screen, text, size)) {
        start_pager(screen);
        release_held(screen);
    }
    return (ssize_t)size;
}

void nsp_screen_open(struct nsp_screen *screen, bool may_page)
{
    struct winsize size;
    const char *type = getenv("TERM");
    if (may_page && pager_command() && !(type && !strcmp(type, "dumb")) &&
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col &&
        tcgetpgrp(STDOUT_FILENO) == getpgrp()) {
        screen->rows = size.ws_row;
        screen->columns = size.ws_col;
    }
    nsp_progress_bar_start(&screen->bar);
    /* Whatever reads a pipe may write to the terminal too, so only a file leaves the bar alone. */
    struct stat status;
    bool is_file = fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    if (screen->rows || (screen->bar.running && !is_file))
        screen->stream = fopencookie(screen, "w", (cookie_io_functions_t){.write = take_text});
    if (!screen->stream)
        screen->stream = stdout;
}

void nsp_screen_close(struct nsp_screen *screen)
{
    if (screen->stream && screen->stream != stdout) {
        fclose(screen->stream);
        release_held(screen);
    }
    nsp_progress_bar_stop(&screen->bar);
    if (screen->pager)
        pclose(screen->pager);
    screen->stream = screen->pager = NULL;
}
