#include "instrument/function_list.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>

#include "base/bytes.h"
#include "text/byte_order_mark.h"
#include "text/text.h"

#define LARGEST_FILE ((size_t)64 << 20)
#define NO_BREAK_SPACE 0xa0

static struct nsp_error *read_text(const char *path, struct nsp_bytes *text)
{
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    for (ssize_t count = 1; count;) {
        NSP_RESERVE(text, 1 << 16);
        count = fd < 0 ? -1 : read(fd, text->items + text->count, 1 << 16);
        if (count < 0)
            return nsp_error_system(errno, "cannot read %s", path);
        if (memchr(text->items + text->count, 0, (size_t)count))
            return nsp_error_create("%s has NUL bytes: save it as UTF-8 text, not UTF-16", path);
        text->count += (size_t)count;
        if (text->count > LARGEST_FILE)
            return nsp_error_create("%s is larger than 64 MB", path);
    }
    nsp_put_string(text, "");
    return NULL;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* Without its comment and the blanks at its ends. A `#` inside a word is part of a lambda's name.
 */
static char *trim(char *line)
{
    line += strspn(line, " \t");
    char *end = line;
    while (*end && (*end != '#' || (end > line && !is_blank(end[-1]))))
        end++;
    while (end > line && is_blank(end[-1]))
        end--;
    *end = '\0';
    return line;
}

struct nsp_error *nsp_line_check(const char *text, const char *noun)
{
    uint32_t c = 0;
    for (size_t at = 0, length = 0; text[at]; at += length) {
        length = nsp_utf8_decode(text + at, &c);
        if (!length)
            return nsp_error_create("'%s' is not UTF-8", text);
        if (nsp_is_control(c) || c == NO_BREAK_SPACE)
            return nsp_error_create("'%s' has a tab, a no-break space or a control character; "
                                    "put one %s on each line",
                                    text, noun);
    }
    if (strchr(",;", text[strlen(text) - 1]) && !strstr(text, "operator,"))
        return nsp_error_create("'%s' ends in a separator; put one %s on each line", text, noun);
    return NULL;
}

/* Skips a number from 1 on, and returns whether there was one. */
static bool skip_number(const char **text)
{
    size_t digits = **text == '0' ? 0 : strspn(*text, "0123456789");
    *text += digits;
    return digits;
}

/* Cuts off the `_s` or `_e` by which Extrae picks a block's start or end: both count the same. */
static bool tidy_part(char *name)
{
    const char *rest = strchrnul(name, '_');
    rest += *rest != 0;
    if (nsp_starts_with(name, "bb_") && skip_number(&rest) &&
        (!*rest || !strcmp(rest, "_s") || !strcmp(rest, "_e"))) {
        name[rest - name] = 0;
        return true;
    }
    for (; nsp_starts_with(name, "loop_") && skip_number(&rest); rest++)
        if (*rest != '.')
            return !*rest;
    return !strcmp(name, "loops") || !strcmp(name, "outerloops");
}

/* The `+` that a list of parts follows, or NULL. A name may have its own: `operator+`, `A + B>`. */
static char *find_parts(char *line)
{
    char *plus = strrchr(line, '+');
    if (!plus || !isalpha((unsigned char)plus[1 + strspn(plus + 1, " ")]))
        return NULL;
    return strpbrk(plus, "<>()[]:*?") ? NULL : plus;
}

static struct nsp_error *take_parts(const char *glob, char *parts,
                                    struct nsp_record_options *options)
{
    for (char *name; (name = strsep(&parts, ","));) {
        name = trim(name);
        if (!tidy_part(name))
            return nsp_error_create("'%s' is not outerloops, loops, or like loop_1.2 or bb_5",
                                    name);
        NSP_PUSH(&options->picks, {.glob = nsp_strdup(glob), .name = nsp_strdup(name)});
    }
    return nsp_globs_add(&options->picked, glob);
}

static struct nsp_error *take_line(char *line, struct nsp_record_options *options)
{
    line = trim(line);
    if (!*line)
        return NULL;
    NSP_TRY(nsp_line_check(line, "glob"));
    if (*line == '"' || *line == '\'')
        return nsp_error_create("%s is in quotes; write the glob without them", line);
    char *plus = find_parts(line);
    if (plus && *line == '!')
        return nsp_error_create("'%s' excludes parts; write each as !FUNCTION:PART", line);
    if (*line == '!')
        return nsp_globs_add(&options->excluded, trim(line + 1));
    if (plus) {
        *plus = 0;
        NSP_TRY(take_parts(trim(line), plus + 1, options));
    }
    return nsp_globs_add(&options->functions, line);
}

struct nsp_error *nsp_function_list_read(const char *path, struct nsp_record_options *options)
{
    NSP_AUTO_VECTOR struct nsp_bytes text = {0};
    NSP_TRY(read_text(path, &text));
    char *line = (char *)text.items;
    line += nsp_byte_order_mark_size(line, strlen(line));
    bool any = false;
    for (size_t number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (*end != '\0') + nsp_starts_with(end, "\r\n");
        *end = '\0';
        struct nsp_error *err = take_line(line, options);
        if (err)
            return nsp_error_wrap(err, "%s:%zu", path, number);
        any |= *trim(line) != '\0';
        line = next;
    }
    /* Tracing everything instead would be the opposite of what was asked. */
    return any ? NULL : nsp_error_create("%s names no function", path);
}
