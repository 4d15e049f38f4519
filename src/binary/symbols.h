/* The symbols that lie in a file's code. */
#pragma once

#include "binary/elf.h"

struct nsp_symbol {
    uint64_t address, size; /* The size may be 0. */
    const char *name;       /* Mangled. Borrowed from the ELF file. */
    bool is_function;       /* STT_FUNC or STT_GNU_IFUNC (its resolver), as opposed to a label. */
    bool is_object;         /* STT_OBJECT: data in the midst of code. */
    bool is_resolver;       /* STT_GNU_IFUNC */
    bool is_global;         /* Or weak. */
};
struct nsp_symbols NSP_VECTOR(struct nsp_symbol);

/* Appends the named, defined symbols within elf->code from .dynsym (found through PT_DYNAMIC where
 * there are no section headers) and, unless `exported_only`, from .symtab or else that of the
 * separate debug file. Sorted by address, with no name repeated at an address. Among aliases the
 * one users know comes first: a function before a label, then the plainest name (`malloc` before
 * `__libc_malloc` and `__GI___libc_malloc`, `free` before the obsolete `cfree`). */
void nsp_symbols_read(const struct nsp_elf *elf, bool exported_only, struct nsp_symbols *symbols);
