/* A few bytes of machine code for each Python function, named in a table that the recorder reads.
 * The GIL guards all of it. */
#pragma once

#include <stdbool.h>

#include "adapters/python/cpython.h"

/* Calls `evaluator` with the other arguments. */
typedef struct py_object *nsp_python_stub(struct py_thread *thread, struct py_frame *frame,
                                          int throws, py_evaluator *evaluator);

/* It comes before all others. */
extern nsp_python_stub *nsp_python_landmark_stub __attribute__((visibility("hidden")));

/* Before there is an interpreter. `table` is a descriptor. False on failure, with errno. */
bool nsp_python_stubs_map(int table);

/* Once there is one. */
bool nsp_python_stubs_init(void);

/* For a frame that is about to run. Keeps errno and the raised exception. */
nsp_python_stub *nsp_python_stub_of(const struct py_thread *thread, const struct py_frame *frame);

/* NULL if it has none yet, or is one of the interpreter's own frames. */
nsp_python_stub *nsp_python_known_stub_of(const struct py_frame *frame);
