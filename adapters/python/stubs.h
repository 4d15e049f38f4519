/* A few bytes of machine code for each Python function, named in /tmp/perf-PID.map. The GIL guards
 * all of it. */
#pragma once

#include <stdbool.h>

#include "adapters/python/cpython.h"

/* Calls `evaluator` with the other arguments. */
typedef struct py_object *nsp_python_stub(struct py_thread *thread, struct py_frame *frame,
                                          int throws, py_evaluator *evaluator);

bool nsp_python_stubs_init(void);

/* NULL if none can be made. Keeps errno and the raised exception. */
nsp_python_stub *nsp_python_stub_of(struct py_frame *frame);
