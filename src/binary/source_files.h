/* The file names in the header of a DWARF line table. libdw gives them only after running and
 * sorting the whole line program, which costs many times more. Private to src/binary/. */
#pragma once

#include <elfutils/libdw.h>

#include "base/vector.h"

struct nsp_source_file {
    const char *name; /* NULL if it cannot be read. */
    uint64_t folder;
};
struct nsp_source_list NSP_VECTOR(struct nsp_source_file);

/* Borrows its strings from the unit's DWARF. */
struct nsp_source_files {
    struct nsp_source_list folders, files; /* By their numbers in DWARF. */
};

/* Damage leaves the lists short. */
void nsp_source_files_init(struct nsp_source_files *table, Dwarf_Die *unit);
void nsp_source_files_deinit(struct nsp_source_files *table);

/* The path of file `number`, which the caller frees; NULL if there is no such file. */
char *nsp_source_files_path(const struct nsp_source_files *table, uint64_t number);
