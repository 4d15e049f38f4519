/* What the readers of src/binary/ know of an ELF file beyond its public fields. */
#pragma once

#include "binary/elf_image.h"

/* The tables that PT_DYNAMIC names; each is empty if the file has none. */
struct nsp_dynamic {
    struct nsp_reader symbols; /* Runs on to its segment's end: no tag gives its size. */
    struct nsp_reader versions, defined_versions, needed_versions, hash, gnu_hash;
    struct nsp_reader relocations, plt_relocations, packed_relocations;
    struct nsp_string_table strings;
};

struct nsp_elf_files {
    struct nsp_elf_image main;
    struct nsp_dynamic dynamic;
    /* NULL until the first search; then set for good, to a closed image if nothing was found. */
    struct nsp_elf_image *_Atomic debug;
};

/* `dynamic.symbols`, cut to its true size. */
struct nsp_reader nsp_elf_dynamic_symbols(const struct nsp_elf *elf);

/* The file's .symtab and its names, or else those of its separate debug file. False if neither has
 * one. */
bool nsp_elf_full_symbols(const struct nsp_elf *elf, struct nsp_reader *table,
                          struct nsp_string_table *names);

/* The separate debug file, found by build id or .gnu_debuglink at the first call; NULL if there is
 * none. It dies with `elf`. Thread-safe. */
const struct nsp_elf_image *nsp_elf_debug_file(const struct nsp_elf *elf);
