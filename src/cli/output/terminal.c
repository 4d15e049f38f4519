#include "cli/output/terminal.h"

#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>

#include "text/text.h"

enum {
    USUAL_WIDTH = 80,
    HANGING_INDENT = 2,
};

struct nsp_terminal nsp_terminal_detect(FILE *stream)
{
    struct nsp_terminal terminal = {.stream = stream};
    terminal.unicode = setlocale(LC_CTYPE, "") && !strcmp(nl_langinfo(CODESET), "UTF-8");
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0)
        return terminal;
    terminal.width = size.ws_col ? size.ws_col : USUAL_WIDTH;
    const char *no_color = getenv("NO_COLOR"), *type = getenv("TERM");
    terminal.color = !(no_color && *no_color) && !(type && !strcmp(type, "dumb"));
    return terminal;
}

const char *nsp_style_code(enum nsp_style style)
{
    static const char *const codes[] = {[NSP_STYLE_PLAIN] = "\033[0m",
                                        [NSP_STYLE_BOLD] = "\033[1m",
                                        [NSP_STYLE_DIM] = "\033[2m",
                                        [NSP_STYLE_ACCENT] = "\033[36m",
                                        [NSP_STYLE_WARNING] = "\033[33m"};
    return codes[style];
}

void nsp_terminal_write(const struct nsp_terminal *terminal, enum nsp_style style, const char *text)
{
    if (terminal->color && style != NSP_STYLE_PLAIN && *text)
        fprintf(terminal->stream, "%s%s%s", nsp_style_code(style), text,
                nsp_style_code(NSP_STYLE_PLAIN));
    else
        fputs(text, terminal->stream);
}

/* The space at which to break `line`: the last that fits, else the first. NULL if there is none to
 * make. */
static char *find_break(char *line, size_t width)
{
    if (nsp_text_width(line) <= width)
        return NULL;
    char *best = strchr(line, ' ');
    for (char *space = best; space; space = strchr(space + 1, ' ')) {
        *space = '\0';
        bool fits = nsp_text_width(line) <= width;
        *space = ' ';
        if (!fits)
            break;
        best = space;
    }
    return best;
}

NSP_PRINTF(4, 0)
static void print_wrapped(const struct nsp_terminal *terminal, enum nsp_style style, size_t width,
                          const char *format, va_list args)
{
    NSP_AUTO_FREE char *untrusted = nsp_vformat(format, args);
    NSP_AUTO_FREE char *text = nsp_text_harmless(untrusted, terminal->unicode);
    int indent = 0;
    for (char *line = text; line; indent = HANGING_INDENT) {
        char *space = width > HANGING_INDENT ? find_break(line, width - (size_t)indent) : NULL;
        if (space)
            *space = '\0';
        fprintf(terminal->stream, "%*s", indent, "");
        nsp_terminal_write(terminal, style, line);
        fputc('\n', terminal->stream);
        line = space ? space + 1 : NULL;
    }
}

void nsp_terminal_say(const struct nsp_terminal *terminal, enum nsp_style style, const char *format,
                      ...)
{
    va_list args;
    va_start(args, format);
    print_wrapped(terminal, style, terminal->width, format, args);
    va_end(args);
}

void nsp_terminal_line(const struct nsp_terminal *terminal, enum nsp_style style,
                       const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_wrapped(terminal, style, 0, format, args);
    va_end(args);
}

void nsp_terminal_blank_line(const struct nsp_terminal *terminal)
{
    fputc('\n', terminal->stream);
}
