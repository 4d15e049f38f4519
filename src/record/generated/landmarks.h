/* Completes a deep Python stack from the landmarks of jit/python_table.h. */
#pragma once

#include "jit/map.h"
#include "record/sampling/code_source.h"

/* As a code source's step, for a cursor at `hit`. NSP_STEP_UNKNOWN if that is no landmark's stub.
 */
enum nsp_unwound nsp_landmark_step(struct nsp_jit_hit hit, struct nsp_unwind_cursor *cursor,
                                   struct nsp_stack_frames *frames);
