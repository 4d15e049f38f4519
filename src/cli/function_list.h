/* The file that `record --functions-from` reads: a glob on each line. */
#pragma once

#include "text/globs.h"

/* Adds each line to `functions` or, if it starts with `!`, to `excluded`. Errors name the line. */
struct nsp_error *nsp_function_list_read(const char *path, struct nsp_globs *functions,
                                         struct nsp_globs *excluded);
