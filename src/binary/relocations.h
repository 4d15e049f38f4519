/* What a file's data says about its code. */
#pragma once

#include "binary/elf.h"

/* A word of loaded data that holds the address of code in the same file. */
struct nsp_code_pointer {
    uint64_t slot, target;
};
struct nsp_code_pointers NSP_VECTOR(struct nsp_code_pointer);

/* Appends every such word, in no order, perhaps more than once. In a position-independent file they
 * come from the dynamic relocations (RELATIVE, IRELATIVE, RELR, and 64 against a defined symbol).
 * In any other, every aligned 8-byte word outside elf->code whose value lies in it is taken. */
void nsp_code_pointers_read(const struct nsp_elf *elf, struct nsp_code_pointers *pointers);

/* A GOT slot that the loader fills with a symbol's address (JUMP_SLOT or GLOB_DAT). */
struct nsp_import {
    uint64_t slot;
    const char *name;          /* Borrowed from the ELF file. */
    const char *version;       /* Likewise; "" if it has none. */
    uint64_t definition;       /* The symbol's address if this file defines it too, else 0. */
    bool is_function, is_data; /* It may be neither, if the linker did not see its definition. */
    bool is_weak;
    bool canonical; /* Its PLT entry serves every module as the function's address. */
};
struct nsp_imports NSP_VECTOR(struct nsp_import);

/* Sorted by slot. */
void nsp_imports_read(const struct nsp_elf *elf, struct nsp_imports *imports);

/* Appends the words of other data that the loader fills likewise. */
void nsp_imported_pointers_read(const struct nsp_elf *elf, struct nsp_imports *pointers);

/* NULL if `slot` is not one of them. */
const struct nsp_import *nsp_imports_find(const struct nsp_imports *imports, uint64_t slot);

enum {
    NSP_PLT_ALIGNMENT = 8 /* Entries take 8 or 16 bytes. */
};

/* The GOT slot that the PLT entry at `address` jumps through; 0 if no entry starts there. */
uint64_t nsp_plt_slot(const struct nsp_elf *elf, uint64_t address);
