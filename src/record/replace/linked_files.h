/* The files that make up a process, in the loader's order, and their functions by name. */
#pragma once

#include <sys/stat.h>

#include "binary/exports.h"
#include "binary/functions.h"
#include "process/procfs.h"

/* Opened once for a recording. */
struct nsp_linked_file {
    struct stat file;
    struct nsp_elf *elf;
    struct nsp_exports exports;
    struct nsp_functions functions; /* See nsp_linked_functions. */
    struct nsp_map inlinings;       /* From the hash of a name to a text that lists its hosts. */
    bool is_added;                  /* By --load. */
    bool is_program;
    /* In the process that was last listed: */
    uint64_t bias, inode;
};
struct nsp_linked_files NSP_VECTOR(struct nsp_linked_file *);

/* Finds the file behind `fd` in `known`, or adds it. */
struct nsp_error *nsp_linked_file_get(struct nsp_linked_files *known, int fd, const char *path,
                                      struct nsp_linked_file **out);

/* Releases the files too. */
void nsp_linked_files_destroy(struct nsp_linked_files *known);

/* Replaces `files` with the program and, unless the loader is at work, its libraries. */
struct nsp_error *nsp_linked_files_list(struct nsp_linked_files *known, pid_t pid, int memory,
                                        struct nsp_linked_files *files);

/* Read at the first call. Their flow is not scanned. */
const struct nsp_functions *nsp_linked_functions(struct nsp_linked_file *file);

/* A function of a file. */
struct nsp_linked_function {
    struct nsp_linked_file *file; /* NULL for none. */
    uint64_t address;
    const char *symbol; /* "" if it has none. */
    bool is_resolver;   /* Of an ifunc. */
};

static inline bool nsp_same_function(struct nsp_linked_function a, struct nsp_linked_function b)
{
    return a.file == b.file && a.address == b.address;
}

/* What the loader binds a symbol to. `version` is "" for any. */
struct nsp_linked_function nsp_linked_export(const struct nsp_linked_files *files,
                                             const char *symbol, const char *version);

/* The one function that a user means by `name`: from the first file that offers it, where a program
 * and an added library offer all their functions and the others their exports; else from any file.
 * A name that none has is an error with the code ENOENT. A compiler's copy of a function, such as
 * `parse.isra.0`, answers to the function's name only if `any_copy`. */
struct nsp_error *nsp_linked_function_find(const struct nsp_linked_files *files, const char *name,
                                           bool any_copy, struct nsp_linked_function *found);

/* Appends the symbols of the copies and parts that the compiler made of it. */
void nsp_linked_copies(struct nsp_linked_function function, struct nsp_symbols *copies);
