/* The binaries that a foreign trace names, and the search for them on this machine. */
#pragma once

#include "base/map.h"
#include "binary/elf.h"

struct nsp_binary {
    char *path;     /* On the machine that recorded it. */
    char *copy;     /* Where the trace says that it is now, or NULL. */
    char *build_id; /* In hex; "" if it is not known. */
    uint32_t number;
    /* Once it has been looked for, one of these is set; both if it may no longer be read. */
    struct nsp_elf *elf;
    char *why_missing;
    uint32_t module; /* In the recording, plus 1; 0 until its code has run. */
};

/* A zeroed one is empty. */
struct nsp_binaries {
    const char *root; /* A folder that stands for the other machine's /, or NULL. */
    bool same_kernel; /* As the other machine's, so that our vDSO is the same too. */
    struct NSP_VECTOR(struct nsp_binary *) all;
    struct nsp_map by_name;
    /* If not NULL, it takes the place of the search. */
    struct nsp_error *(*open)(void *context, const struct nsp_binary *binary, struct nsp_elf **out);
    void *context;
};

/* Each distinct one is added once. Copies the strings. */
struct nsp_binary *nsp_binaries_add(struct nsp_binaries *binaries, const char *path,
                                    const char *copy, const char *build_id);

/* Another file that has the same path. */
struct nsp_binary *nsp_binaries_add_namesake(struct nsp_binaries *binaries, const char *path);

/* Looks for it the first time. NULL if it is missing. A file with another build id is not used. */
const struct nsp_elf *nsp_binaries_open(const struct nsp_binaries *binaries,
                                        struct nsp_binary *binary);

void nsp_binaries_deinit(struct nsp_binaries *binaries);
