/* Text from traces and command lines, which may hold any bytes at all. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

/* The length of the UTF-8 character that `text` starts with, or 0 if it is malformed. */
size_t nsp_utf8_decode(const char *text, uint32_t *code_point);

/* C0, DEL and C1 drive the terminal; the rest reorder or break the line. */
static inline bool nsp_is_control(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

/* A copy that is safe on a terminal: control characters, malformed bytes and, without `unicode`,
 * all bytes beyond ASCII become `\xNN`. The caller frees it. */
char *nsp_text_harmless(const char *text, bool unicode);

/* The columns that harmless text takes on a terminal. */
size_t nsp_text_width(const char *text);

/* Harmless text cut to at most `width` columns, with "..." at the cut. The caller frees it. */
char *nsp_text_keep_start(const char *text, size_t width);
char *nsp_text_keep_end(const char *text, size_t width);

/* One shell word, quoted only if it must be. The caller frees it. */
char *nsp_shell_quote(const char *word);

/* The fnmatch pattern that matches `name` alone. The caller frees it. */
char *nsp_glob_quote(const char *name);

/* Grows *text, which starts as NULL and is the caller's to free. `separator` goes between parts. */
void nsp_text_append(char **text, const char *separator, const char *format, ...) NSP_PRINTF(3, 4);

/* "s" unless `count` is 1. */
static inline const char *nsp_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
