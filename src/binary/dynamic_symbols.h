/* A file's dynamic symbols, with the places where the loader reads them. */
#pragma once

#include "binary/elf.h"

struct nsp_dynamic_symbol {
    const char *name; /* Borrowed from the ELF file. */
    uint64_t value;   /* 0 if the file only refers to it. */
    uint64_t value_at;
    bool is_function; /* And no ifunc. */
    bool is_default;  /* New programs link to this version. */
};
struct nsp_dynamic_symbols NSP_VECTOR(struct nsp_dynamic_symbol);

/* Appends the global ones. */
void nsp_dynamic_symbols_read(const struct nsp_elf *elf, struct nsp_dynamic_symbols *symbols);

/* The address of the value of the first dynamic entry with this tag, or 0. */
uint64_t nsp_dynamic_entry(const struct nsp_elf *elf, uint64_t tag);
