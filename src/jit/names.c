#include "jit/names.h"

#include <ctype.h>

#include "base/memory.h"

struct text {
    const char *start, *end;
};

static size_t length_of(struct text text)
{
    return (size_t)(text.end - text.start);
}

static bool take_prefix(struct text *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (length_of(*text) < length || memcmp(text->start, prefix, length) != 0)
        return false;
    text->start += length;
    return true;
}

/* Takes ":NUMBER" off the end. */
static bool take_number(struct text *text, uint32_t *number)
{
    const char *at = text->end;
    while (at > text->start && isdigit((unsigned char)at[-1]))
        at--;
    if (at == text->end || text->end - at > 9 || at == text->start || at[-1] != ':')
        return false;
    *number = 0;
    for (const char *digit = at; digit < text->end; digit++)
        *number = *number * 10 + (uint32_t)(*digit - '0');
    text->end = at - 1;
    return true;
}

static const char *keep(struct nsp_jit_map *map, const char *start, const char *end)
{
    return nsp_jit_map_intern(map, start, (size_t)(end - start));
}

/* The space between a function and its script. Both may have others: "get size /my app/a.js". */
static const char *find_gap(struct text text)
{
    const char *last = NULL;
    for (const char *at = text.start; at < text.end; at++) {
        if (*at != ' ')
            continue;
        struct text rest = {at + 1, text.end};
        if (take_prefix(&rest, "/") || take_prefix(&rest, "file://"))
            return at;
        last = at;
    }
    return last;
}

static enum nsp_jit_kind take_tier(struct text *text)
{
    if (take_prefix(text, "^"))
        return NSP_JIT_JS_BASELINE;
    /* Code that is entered amid a loop has an "o" too. */
    if (take_prefix(text, "*") || take_prefix(text, "+") || take_prefix(text, "o*") ||
        take_prefix(text, "o+")) {
        take_prefix(text, "'"); /* Specialised to one closure. */
        return NSP_JIT_JS_OPTIMIZED;
    }
    take_prefix(text, "~");
    return NSP_JIT_JS_INTERPRETED;
}

/* "JS:*name script:line:column". Node 18 has no column, and other tags. */
static bool read_javascript(struct nsp_jit_map *map, struct text text, struct nsp_jit_code *code)
{
    static const char *const tags[] = {
        "JS:", "Eval:", "Script:", "Function:", "LazyCompile:", "InterpretedFunction:"};
    bool tagged = false;
    for (size_t i = 0; i < NSP_LENGTH(tags) && !tagged; i++)
        tagged = take_prefix(&text, tags[i]);
    struct nsp_jit_position declared = {0};
    if (!tagged || !take_number(&text, &declared.line))
        return false;
    uint32_t before = 0;
    if (take_number(&text, &before))
        declared = (struct nsp_jit_position){.line = before, .column = declared.line};
    enum nsp_jit_kind kind = take_tier(&text);
    const char *gap = find_gap(text);
    if (!gap)
        return false;
    if (gap + 1 < text.end) {
        struct text script = {gap + 1, text.end};
        declared.file = keep(map, script.start, script.end);
    }
    code->kind = kind;
    code->function = (struct nsp_jit_function){keep(map, text.start, gap), declared};
    return true;
}

/* "py::name:file". A function's name has no colon. */
static bool read_python(struct nsp_jit_map *map, struct text text, struct nsp_jit_code *code)
{
    const char *colon =
        take_prefix(&text, "py::") ? memchr(text.start, ':', length_of(text)) : NULL;
    if (!colon)
        return false;
    code->kind = NSP_JIT_PYTHON;
    code->function = (struct nsp_jit_function){keep(map, text.start, colon),
                                               {.file = keep(map, colon + 1, text.end)}};
    return true;
}

void nsp_jit_name_read(struct nsp_jit_map *map, const char *name, size_t length,
                       struct nsp_jit_code *code)
{
    struct text text = {name, name + length};
    if (read_javascript(map, text, code) || read_python(map, text, code))
        return;
    code->kind = NSP_JIT_PLAIN;
    code->function = (struct nsp_jit_function){.name = keep(map, text.start, text.end)};
}

char *nsp_jit_shown_name(const struct nsp_jit_function *function)
{
    const struct nsp_jit_position *at = &function->declared;
    if (*function->name)
        return nsp_strdup(function->name);
    NSP_AUTO_FREE char *file = nsp_jit_shown_file(at->file);
    return file ? nsp_format("(anonymous %s:%u)", basename(file), at->line)
                : nsp_strdup("(anonymous)");
}

/* A JavaScript module is known by its URL. */
char *nsp_jit_shown_file(const char *file)
{
    if (!file || !nsp_starts_with(file, "file:///"))
        return file ? nsp_strdup(file) : NULL;
    char *path = nsp_strdup(file + strlen("file://")), *to = path;
    for (const char *from = path; *from && *from != '?' && *from != '#'; from++) {
        if (*from == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2])) {
            *to++ = (char)strtol((char[]){from[1], from[2], 0}, NULL, 16);
            from += 2;
        } else {
            *to++ = *from;
        }
    }
    *to = 0;
    return path;
}

const char *nsp_jit_module_name(enum nsp_jit_kind kind)
{
    switch (kind) {
    case NSP_JIT_PLAIN:
        return "[jit]";
    case NSP_JIT_PYTHON:
        return "[python]";
    case NSP_JIT_JAVA:
        return "[java]";
    default:
        return "[js]";
    }
}
