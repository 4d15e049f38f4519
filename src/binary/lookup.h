/* Finds one symbol of any kind, or one string, with no index. Each gives its address, or 0. */
#pragma once

#include "binary/elf.h"

/* In .symtab or that of the separate debug file, else among the exported ones. */
uint64_t nsp_elf_find_symbol(const struct nsp_elf *elf, const char *name);

uint64_t nsp_elf_find_export(const struct nsp_elf *elf, const char *name);

/* The last part of a string in that section. */
uint64_t nsp_elf_find_string(const struct nsp_elf *elf, const char *section, const char *ending);
