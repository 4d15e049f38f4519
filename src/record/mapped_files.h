/* Opens the files that a running process has mapped, so that their code can be named later. */
#pragma once

#include <sys/stat.h>

#include "binary/elf.h"

/* A program that reloads a library may overwrite it. So this opens a private copy, and adds its
 * size to `*copied_bytes`. A file that is too large or the system's is only mapped. */
struct nsp_error *nsp_mapped_file_open(int fd, const char *path, uint64_t *copied_bytes,
                                       struct nsp_elf **out, bool *is_mapped);

/* For one that is only mapped, and was `file` when it was opened. It must then not be read. */
bool nsp_mapped_file_was_overwritten(const struct nsp_elf *elf, const struct stat *file);

/* From here on, a mapped file that shrinks reads as zeros where it would raise SIGBUS, in the
 * calling thread and in any other that does not block that. */
void nsp_mapped_files_guard(void);

/* Whether that has happened since. */
bool nsp_mapped_files_have_shrunk(void);

struct nsp_error *nsp_mapped_vdso_open(pid_t tid, uint64_t start, uint64_t end,
                                       struct nsp_elf **out);

/* The bias at which the file is loaded, if `mapped` is code from `offset` in it. That may be any
 * part of a segment, since the program may have changed the protection of some. */
bool nsp_mapped_file_bias(const struct nsp_elf *elf, struct nsp_range mapped, uint64_t offset,
                          uint64_t *bias);
