/* The names that runtimes give their code, which often hold a tier, a file and a line too. */
#pragma once

#include "jit/map.h"

/* Sets the code's function and kind. The strings are the map's. */
void nsp_jit_name_read(struct nsp_jit_map *map, const char *name, size_t length,
                       struct nsp_jit_code *code);

/* How a trace has them. The caller frees each; the second is NULL if `file` is. */
char *nsp_jit_shown_name(const struct nsp_jit_function *function);
char *nsp_jit_shown_file(const char *file);

/* The module that such code is in, as "[js]". */
const char *nsp_jit_module_name(enum nsp_jit_kind kind);
