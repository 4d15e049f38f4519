/* The names that runtimes give their code, which often hold a tier, a file and a line too. */
#pragma once

#include "jit/map.h"

/* Sets the code's function and kind. The strings are the map's. */
void nsp_jit_name_read(struct nsp_jit_map *map, const char *name, size_t length,
                       struct nsp_jit_code *code);
