/* The files that an import reads. */
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "base/vector.h"

/* Anything but a regular file is an error, and is not opened: traces name files at will. */
struct nsp_error *nsp_input_open(const char *path, int *fd);

/* Mapped files. A zeroed one is empty. */
struct nsp_inputs NSP_VECTOR(struct nsp_reader);

/* The contents live as long as `inputs`. */
struct nsp_error *nsp_inputs_map(struct nsp_inputs *inputs, const char *path,
                                 struct nsp_reader *contents);
void nsp_inputs_deinit(struct nsp_inputs *inputs);
