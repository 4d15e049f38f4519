/* Whether two names or descriptors lead to one file, whatever it now holds. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

static inline bool nsp_is_one_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static inline bool nsp_path_leads_to(const char *path, const struct stat *file)
{
    struct stat found;
    return !stat(path, &found) && nsp_is_one_file(&found, file);
}

static inline bool nsp_paths_meet(const char *a, const char *b)
{
    struct stat first;
    return !stat(a, &first) && nsp_path_leads_to(b, &first);
}
