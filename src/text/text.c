#include "text/text.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

size_t nsp_utf8_decode(const char *text, uint32_t *code_point)
{
    static const uint32_t shortest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t value = bytes[0] & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    *code_point = value;
    bool surrogate = value >= 0xd800 && value < 0xe000;
    return value < shortest[length] || value > 0x10ffff || surrogate ? 0 : length;
}

char *nsp_text_harmless(const char *text, bool unicode)
{
    char *copy = nsp_resize(NULL, strlen(text) + 1, strlen("\\xNN")), *end = copy;
    while (*text) {
        uint32_t c;
        size_t length = nsp_utf8_decode(text, &c);
        if (!length || nsp_is_control(c) || (length > 1 && !unicode)) {
            end += sprintf(end, "\\x%02x", (uint8_t)*text++);
            continue;
        }
        while (length--)
            *end++ = *text++;
    }
    *end = '\0';
    return copy;
}

/* Steps over one character and returns its width. */
static size_t advance(const char **text)
{
    uint32_t c;
    size_t length = nsp_utf8_decode(*text, &c);
    *text += length ? length : 1;
    int width = length > 1 ? wcwidth((wchar_t)c) : 1;
    return width < 0 ? 1 : (size_t)width;
}

size_t nsp_text_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += advance(&text);
    return width;
}

char *nsp_text_keep_start(const char *text, size_t width)
{
    if (nsp_text_width(text) <= width)
        return nsp_strdup(text);
    size_t dots = NSP_MIN(width, 3), used = dots;
    const char *end = text, *next = text;
    while ((used += advance(&next)) <= width && *next)
        end = next;
    return nsp_format("%.*s%.*s", (int)(end - text), text, (int)dots, "...");
}

char *nsp_text_keep_end(const char *text, size_t width)
{
    size_t left = nsp_text_width(text);
    if (left <= width)
        return nsp_strdup(text);
    size_t dots = NSP_MIN(width, 3);
    while (left > width - dots)
        left -= advance(&text);
    return nsp_format("%.*s%s", (int)dots, "...", text);
}

char *nsp_glob_quote(const char *name)
{
    char *pattern = nsp_alloc(strlen(name) + 1, 2), *end = pattern;
    for (; *name; name++) {
        if (strchr("*?[\\", *name))
            *end++ = '\\';
        *end++ = *name;
    }
    return pattern;
}

void nsp_text_append(char **text, const char *separator, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *part = nsp_vformat(format, args);
    va_end(args);
    size_t length = *text ? strlen(*text) : 0;
    separator = *text ? separator : "";
    *text = nsp_resize(*text, length + strlen(separator) + strlen(part) + 1, 1);
    stpcpy(stpcpy(*text + length, separator), part);
}

char *nsp_shell_quote(const char *word)
{
    static const char bare[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                               "0123456789_-+=.,:/@%";
    size_t length = strlen(word);
    if (length && strspn(word, bare) == length)
        return nsp_strdup(word);
    char *quoted = nsp_alloc(length + 1, strlen("'\\''")), *end = quoted;
    *end++ = '\'';
    for (; *word; word++) {
        if (*word == '\'')
            end = stpcpy(end, "'\\'");
        *end++ = *word;
    }
    *end = '\'';
    return quoted;
}
