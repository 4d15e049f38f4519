/* Arguments and results as JSON. */
#pragma once

#include <nanospan/trace.h>

#include "text/output.h"

/* A number, a boolean or a string, whichever keeps the value; null if it is unknown. */
void nsp_output_json_value(struct nsp_output *output, const struct nsp_value *value);
