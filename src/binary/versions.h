/* The versions of dynamic symbols. Private to src/binary/. */
#pragma once

#include "base/map.h"
#include "binary/elf_files.h"

enum {
    NSP_VERSION_HIDDEN = 0x8000 /* In a .gnu.version entry: new programs cannot link to it. */
};

/* Maps the number of each version that the file defines or needs to its borrowed name. */
void nsp_versions_read(const struct nsp_elf *elf, struct nsp_map *versions);

/* Of the dynamic symbol at `index`; "" if it has none. `is_default` may be NULL. */
const char *nsp_version_of(const struct nsp_elf *elf, const struct nsp_map *versions,
                           uint64_t index, bool *is_default);
