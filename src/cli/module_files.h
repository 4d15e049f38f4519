/* The executables and libraries that a trace names, where this machine still has them unchanged. */
#pragma once

#include "base/map.h"
#include "base/reader.h"
#include "trace/catalog.h"

/* Set the first, and zero the rest. */
struct nsp_module_files {
    const struct nsp_catalog *catalog;
    struct nsp_map opened, tried; /* By module. */
};

/* From that link-time address on; empty unless the file has the recorded build id. It dies with
 * `files`. */
struct nsp_reader nsp_module_bytes(struct nsp_module_files *files, uint32_t module,
                                   uint64_t address);

void nsp_module_files_deinit(struct nsp_module_files *files);
