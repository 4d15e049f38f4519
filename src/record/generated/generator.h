/* One program's generated code, from its exec or fork to its end, as its jitdumps and its perf map
 * describe it. The files are read when a question needs them. Not thread-safe. */
#pragma once

#include "record/generated/setting.h"

struct nsp_generator;

/* Borrows `setting`. With a `parent`, which must outlive it, it is a fork that was made at `ns`. */
struct nsp_generator *nsp_generator_create(struct nsp_jit_setting *setting, pid_t pid, uint64_t ns,
                                           struct nsp_generator *parent);
void nsp_generator_destroy(struct nsp_generator *generator);

/* Whether a mapping of this path announces a jitdump. */
bool nsp_is_jitdump_path(const char *path);

/* The process mapped that dump at `ns`. `inode` may be 0. Repeats are ignored. */
void nsp_generator_add_dump(struct nsp_generator *generator, const char *path, uint64_t inode,
                            uint64_t ns);

/* Takes `fd`, of a dump that is written for us alone. What has been read of it is freed. If `path`
 * still leads to it at the end, it is removed. */
void nsp_generator_adopt_dump(struct nsp_generator *generator, int fd, const char *path);

/* Takes `fd`, of the table in which adapters/python names its functions, and those of its forks. */
void nsp_generator_adopt_python_table(struct nsp_generator *generator, int fd);

/* Whether any file has been found; this looks for its perf map. */
bool nsp_generator_has_files(struct nsp_generator *generator);

struct nsp_jit_hit nsp_generator_find(struct nsp_generator *generator, uint64_t address,
                                      uint64_t ns);

/* Whether what is yet to be read can change what has been found for a time. */
enum nsp_jit_certainty {
    NSP_JIT_SURE,
    NSP_JIT_SURE_IF_FOUND, /* It has no dump, and a perf map may be written at any time. */
    NSP_JIT_UNSURE,        /* Its dump's writer may hold records back. */
};
enum nsp_jit_certainty nsp_generator_certainty(const struct nsp_generator *generator, uint64_t ns);

/* Reads the rest, warns of faults, and closes the files. Its code stays. */
void nsp_generator_end(struct nsp_generator *generator);

/* As nsp_jitdump_find_inlining, for code that it has found. */
void nsp_generator_find_inlining(struct nsp_generator *generator, const struct nsp_jit_code *code);
