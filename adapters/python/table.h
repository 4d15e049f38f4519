/* Adds functions to the table of jit/python_table.h. Other processes may do so at the same time. */
#pragma once

#include "jit/python_table.h"

/* Maps the zeroed memory that `fd` leads to. NULL on failure, with errno. */
struct nsp_python_table *nsp_python_table_map(int fd);

/* Its unit, which is the same for the same arguments; or 0 if the table is full. */
uint32_t nsp_python_table_add(struct nsp_python_table *table, const char *name, const char *file,
                              uint32_t line);
