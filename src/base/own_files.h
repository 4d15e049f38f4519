/* Files and folders that nanospan makes, perhaps in a folder where other users can write.
 *
 * A link, pipe or folder there is *planted* unless it is ours, root's or that of the folder's
 * owner. The kernel's fs.protected_symlinks and fs.protected_fifos do part of this, but may be off.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

/* `entry` is what lstat says of `path`. */
bool nsp_entry_is_planted(const char *path, const struct stat *entry);

/* Follows the links in which `path` ends, and fails at anything planted. `*out`, for the caller to
 * free, is then no link, unless it is one of /proc's; it may not exist. */
struct nsp_error *nsp_own_path_follow(const char *path, char **out);

/* Opens what is there, after nsp_own_path_follow, even if that has changed since. */
struct nsp_error *nsp_own_file_open(const char *path, int flags, int *fd);

/* A new file for its owner alone, open for writing. As open(2), with EEXIST for even a link. */
int nsp_own_file_create(const char *path);

/* Makes a folder for its owner alone, unless one is there already. `is_new` may be NULL. */
struct nsp_error *nsp_own_folder_make(const char *path, bool *is_new);
