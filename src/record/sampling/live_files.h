/* Holds on to the files that running processes map, which may be gone when a sample needs them. */
#pragma once

#include "machine/machine.h"

/* A zeroed one needs nsp_live_files_init. */
struct nsp_live_files {
    struct nsp_binaries *binaries;
    struct nsp_map by_number;  /* Of their binaries. */
    struct nsp_map by_content; /* By a hash of what stat says. */
    struct nsp_map by_name;    /* The latest, by a hash of its path and inode. */
    uint64_t copied_bytes;
    uint64_t spare_descriptors;
};

/* From now on `binaries` are opened through it. */
void nsp_live_files_init(struct nsp_live_files *files, struct nsp_binaries *binaries);

/* Gives a new mapping, whose binary has only the right path, that of its very file. */
void nsp_live_files_identify(struct nsp_live_files *files, struct nsp_change *change);

/* Marks the binaries that may no longer be read. */
void nsp_live_files_check(struct nsp_live_files *files);

void nsp_live_files_deinit(struct nsp_live_files *files);
