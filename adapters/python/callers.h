/* Follows the Python calls that each thread is in. A sample holds only the inner end of a deep
 * stack, so a list of them is put on the stack at intervals: a landmark. */
#pragma once

#include "adapters/python/stubs.h"

bool nsp_python_callers_init(void);

/* Evaluates the frame through `stub`. `here` is its place in the stack that ends at `stack_end`. */
struct py_object *nsp_python_call(struct py_thread *thread, struct py_frame *frame, int throws,
                                  nsp_python_stub *stub, uintptr_t here, uintptr_t stack_end);
