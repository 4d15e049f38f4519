/* A process as the author of side files: who it is, and how it sees paths and time. */
#pragma once

#include "record/generated/setting.h"
#include "record/generated/side_file.h"

/* Between looks for a file or a stream that is not there yet. */
#define NSP_SIDE_SEARCH_INTERVAL_NS 20000000

/* One with the first group is ready. */
struct nsp_author {
    struct nsp_jit_setting *setting;
    const struct nsp_author *parent; /* Of a fork; or NULL. */
    pid_t pid;
    uint64_t born_ns;

    bool is_identified; /* The rest is set. */
    struct nsp_side_trust trust;
    pid_t inner_pid;
    int root; /* Its /, or -1. */
    int64_t started_unix_ns;
    int64_t ahead_ns; /* Of its clock. */
};

void nsp_author_identify(struct nsp_author *author);

/* As nsp_side_file_open, for a `path` as the process knows it. `inode` may be 0. */
struct nsp_error *nsp_author_open(struct nsp_author *author, const char *path, uint64_t inode,
                                  int *fd);

/* For a file that has lost its name, or whose path is not from the process's root. -1 on failure.
 */
int nsp_author_open_by_descriptor(const struct nsp_author *author, const char *name);

/* Whether the file was last written before the process started. */
bool nsp_author_is_newer_than(const struct nsp_author *author, int fd);

/* Its `trust` stays, for its forks. */
void nsp_author_close(struct nsp_author *author);
