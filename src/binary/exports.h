/* The functions that a library offers, found by name and version as the loader finds them. */
#pragma once

#include "base/map.h"
#include "binary/symbols.h"

struct nsp_export {
    struct nsp_symbol symbol;
    const char *version; /* "" if it has none. */
    bool is_default;     /* New programs link to this version. */
    size_t namesake;     /* The index plus 1 of another with this name, or 0. */
};

/* Borrows from the ELF file. */
struct nsp_exports {
    struct nsp_export *items;
    size_t count, capacity;
    struct nsp_map by_name; /* From a name's hash to an index plus 1. */
};

void nsp_exports_init(struct nsp_exports *exports, const struct nsp_elf *elf);
void nsp_exports_deinit(struct nsp_exports *exports);

/* `version` is "" for any. NULL if there is none. */
const struct nsp_symbol *nsp_exports_find(const struct nsp_exports *exports, const char *name,
                                          const char *version);
