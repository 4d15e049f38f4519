/* The arguments of a call, as the exports name them. */
#pragma once

#include <nanospan/trace.h>

#include "text/output.h"

/* The parameter's name as harmless text, or `argN` if it has none. The caller frees it. */
char *nsp_argument_name(const struct nsp_value *arguments, size_t index);

/* A JSON object, with a member for each. */
void nsp_output_json_arguments(struct nsp_output *output, const struct nsp_value *arguments,
                               size_t count);
