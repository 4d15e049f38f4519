/* The table of functions that Go's runtime reads, and that stripping therefore leaves. */
#pragma once

#include "binary/elf.h"

/* Borrows the ELF file. A zeroed one is empty. */
struct nsp_go_functions {
    uint64_t text, count;
    struct nsp_reader names, entries; /* Each reaches to the table's end. */
};

/* Empty unless the file has one from Go 1.18 or later. */
struct nsp_go_functions nsp_go_functions_of(const struct nsp_elf *elf);

/* The name of the one that holds `address`, or NULL. */
const char *nsp_go_function_at(const struct nsp_go_functions *functions, uint64_t address,
                               struct nsp_range *range);
