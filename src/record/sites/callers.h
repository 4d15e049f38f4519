/* Finds the functions that --callers-of selects. */
#pragma once

#include "binary/flow.h"
#include "text/globs.h"

/* For each function: whether it calls or tail-jumps to one that `callees` names, directly or
 * through the PLT or the GOT. Marks the globs that name something it calls. The caller frees the
 * result. */
bool *nsp_find_callers(const struct nsp_functions *functions, const struct nsp_flow_map *flow,
                       struct nsp_globs *callees);
