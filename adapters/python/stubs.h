/* A few bytes of machine code for each Python function, named in a table that the recorder reads.
 * The GIL guards all of it. */
#pragma once

#include <stdbool.h>

#include "adapters/python/cpython.h"

/* Calls `evaluator` with the other arguments. */
typedef struct py_object *nsp_python_stub(struct py_thread *thread, struct py_frame *frame,
                                          int throws, py_evaluator *evaluator);

/* Before there is an interpreter. `table` is a descriptor. False on failure, with errno. */
bool nsp_python_stubs_map(int table);

/* Once there is one. */
bool nsp_python_stubs_init(void);

/* Keeps errno and the raised exception. */
nsp_python_stub *nsp_python_stub_of(struct py_frame *frame);
