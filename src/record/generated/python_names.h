/* Reads the table of jit/python_table.h, a function at a time, as samples ask. */
#pragma once

#include "jit/map.h"

struct nsp_python_names;

/* Takes `fd`, of a table whose process has started the adapter. */
struct nsp_python_names *nsp_python_names_create(int fd);
/* Accepts NULL. */
void nsp_python_names_destroy(struct nsp_python_names *names);

/* It holds for the process and all its forks, at any time. */
struct nsp_jit_hit nsp_python_names_find(struct nsp_python_names *names, uint64_t address);
