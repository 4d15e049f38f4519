/* Where a view's text goes, and what can be shown there. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/memory.h"

struct nsp_terminal {
    FILE *stream;
    size_t width; /* In columns; 0 for no limit, as in a pipe. */
    bool color, unicode;
};

enum nsp_style {
    NSP_STYLE_PLAIN,
    NSP_STYLE_BOLD,
    NSP_STYLE_DIM,
    NSP_STYLE_ACCENT,
    NSP_STYLE_WARNING,
};

/* Adopts the environment's character set for the process. Only a terminal has a width, and colour
 * unless NO_COLOR is set. */
struct nsp_terminal nsp_terminal_detect(FILE *stream);

static inline const char *nsp_terminal_glyph(const struct nsp_terminal *terminal,
                                             const char *unicode, const char *ascii)
{
    return terminal->unicode ? unicode : ascii;
}

static inline const char *nsp_terminal_plus_minus(const struct nsp_terminal *terminal)
{
    return nsp_terminal_glyph(terminal, "±", "+-");
}

/* One level of the lines that lead to a node of a tree: its own, or an ancestor's. */
static inline const char *nsp_terminal_branch(const struct nsp_terminal *terminal, bool is_own,
                                              bool is_last_child)
{
    if (!is_own)
        return is_last_child ? "  " : nsp_terminal_glyph(terminal, "│ ", "| ");
    return is_last_child ? nsp_terminal_glyph(terminal, "└─", "`-")
                         : nsp_terminal_glyph(terminal, "├─", "|-");
}

/* The escape sequence that switches to it. */
const char *nsp_style_code(enum nsp_style style);

/* Writes text that is already harmless. */
void nsp_terminal_write(const struct nsp_terminal *terminal, enum nsp_style style,
                        const char *text);

/* Prints a paragraph, made harmless and broken at spaces to fit. Later lines are indented. */
void nsp_terminal_say(const struct nsp_terminal *terminal, enum nsp_style style, const char *format,
                      ...) NSP_PRINTF(3, 4);

/* Prints one line, made harmless and never broken, so that it can be pasted into a shell. */
void nsp_terminal_line(const struct nsp_terminal *terminal, enum nsp_style style,
                       const char *format, ...) NSP_PRINTF(3, 4);

void nsp_terminal_blank_line(const struct nsp_terminal *terminal);
