/* One piece of code that a runtime generated, and what is known of it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/bisect.h"

#define NSP_JIT_NO_FRAME UINT32_MAX

struct nsp_jit_position {
    const char *file;      /* NULL if it is unknown. */
    uint32_t line, column; /* Each 0 likewise. */
};

/* A function of the source language. All the code that was compiled from it has an equal one. */
struct nsp_jit_function {
    const char *name;
    struct nsp_jit_position declared;
};

/* One inlined copy of a function. */
struct nsp_jit_frame {
    struct nsp_jit_function function;
    uint32_t parent; /* An earlier frame, or NSP_JIT_NO_FRAME if it lies directly in the code. */
    struct nsp_jit_position call;
};

/* It reaches to the next line's offset, or to the end of the code. */
struct nsp_jit_line {
    uint32_t offset;
    uint32_t frame; /* The innermost, or NSP_JIT_NO_FRAME. */
    struct nsp_jit_position at;
};

/* What a runtime's names tell of its code. */
enum nsp_jit_kind {
    NSP_JIT_PLAIN,
    NSP_JIT_JS_INTERPRETED, /* A function's own copy of the interpreter's entry. */
    NSP_JIT_JS_BASELINE,
    NSP_JIT_JS_OPTIMIZED,
    NSP_JIT_PYTHON, /* A function's own trampoline into the interpreter. */
    NSP_JIT_JAVA,
};

struct nsp_jit_code {
    struct nsp_jit_function function;
    enum nsp_jit_kind kind;
    uint64_t address; /* Where it was first loaded. */
    uint32_t size;
    uint32_t number;      /* The map counts its loads, from 0. */
    const uint8_t *bytes; /* `size` of them, or NULL. */

    const struct nsp_jit_line *lines; /* By offset. Of equal ones the last counts. */
    const struct nsp_jit_frame *frames;
    uint32_t line_count, frame_count;

    /* An .eh_frame, or NULL. It is written as if it lay `eh_frame_offset` after the code's start.
     */
    const uint8_t *eh_frame;
    uint32_t eh_frame_size, eh_frame_offset;
};

/* NULL before the first line. For a return address, ask about the byte before it. */
static inline const struct nsp_jit_line *nsp_jit_line_at(const struct nsp_jit_code *code,
                                                         uint64_t offset)
{
    size_t begun = NSP_BISECT(i, code->line_count, code->lines[i].offset <= offset);
    return begun ? &code->lines[begun - 1] : NULL;
}
