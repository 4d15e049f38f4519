/* Finds one symbol of any kind by its name, with no index. Each gives its address, or 0. */
#pragma once

#include "binary/elf.h"

/* In .symtab or that of the separate debug file, else among the exported ones. */
uint64_t nsp_elf_find_symbol(const struct nsp_elf *elf, const char *name);

uint64_t nsp_elf_find_export(const struct nsp_elf *elf, const char *name);
