/* What differs between CPython 3.12, 3.13 and 3.14. A series keeps its layouts. */
#pragma once

#include <stddef.h>

#include "adapters/python/cpython.h"

extern int nsp_python_minor __attribute__((visibility("hidden")));

void nsp_python_version_init(void);

/* The innermost that has started, or NULL. */
static inline struct py_frame *nsp_python_current_frame(const struct py_thread *thread)
{
    return nsp_python_minor == 12 ? *thread->cframe_3_12 : thread->current_frame;
}

/* The interpreter's own frames may have another object. 3.14 keeps a tag in the low bits. */
static inline struct py_code *nsp_python_code_of(const struct py_frame *frame)
{
    return (struct py_code *)(frame->executable & ~(uintptr_t)3);
}

/* For a call of `__init__`: has the next one from that place come to the evaluator too. */
void nsp_python_keep_init_call(const struct py_frame *caller);
