/* Samples as a flame chart: a slice lasts while a thread's samples keep its function on the stack.
 */
#pragma once

#include "export/slices.h"

/* As nsp_slices_encode, for a trace whose figures are of samples. */
struct nsp_error *nsp_sample_slices_encode(const struct nsp_export *export,
                                           const struct nsp_slice_encoder *encoder, void *state,
                                           const struct nsp_output *output);
