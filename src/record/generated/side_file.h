/* A file in which a runtime describes its code. It lies where anyone may write, so it is opened
 * with care, and it may still grow. */
#pragma once

#include <sys/stat.h>

#include "base/bytes.h"
#include "base/error.h"

/* Whose word is taken. */
struct nsp_side_trust {
    uid_t users[2];
    uint64_t inode; /* If not 0: the file that the process itself mapped, whoever owns it. */
};

/* Refuses anything but a regular file with one name, or none, that `trust` allows. The error's code
 * is ENOENT if there is no such file. A link as the last part of `path` is followed only if it is
 * one of /proc's, which `is_proc_link` says. */
struct nsp_error *nsp_side_file_open(int folder, const char *path, bool is_proc_link,
                                     const struct nsp_side_trust *trust, int *fd);

/* Replaces `bytes` with the next megabyte or less from `offset` on. False if there is nothing. */
bool nsp_side_file_read(int fd, uint64_t offset, struct nsp_bytes *bytes);

/* Removes `name` if it still leads to `fd`'s file. */
void nsp_side_file_remove(int folder, const char *name, int fd);
