#include "base/own_files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>

enum {
    MOST_LINKS = 40 /* As in the kernel. */
};

/* The caller frees it. */
static char *folder_of(const char *path)
{
    NSP_AUTO_FREE char *copy = nsp_strdup(path);
    return nsp_strdup(dirname(copy));
}

bool nsp_entry_is_planted(const char *path, const struct stat *entry)
{
    if (S_ISREG(entry->st_mode) || entry->st_uid == 0 || entry->st_uid == geteuid())
        return false;
    NSP_AUTO_FREE char *name = folder_of(path);
    struct stat folder;
    return stat(name, &folder) ||
           (folder.st_mode & (S_IWGRP | S_IWOTH) && folder.st_uid != entry->st_uid);
}

static struct nsp_error *check(const char *path, const struct stat *entry)
{
    const char *kind = S_ISLNK(entry->st_mode)   ? "link"
                       : S_ISDIR(entry->st_mode) ? "folder"
                                                 : "pipe or socket";
    return nsp_entry_is_planted(path, entry)
               ? nsp_error_create("cannot write %s: it is a %s of user %u, in a shared folder",
                                  path, kind, entry->st_uid)
               : NULL;
}

/* Its links lead to open files, whatever they read. */
static bool is_in_proc(const char *path)
{
    NSP_AUTO_FREE char *folder = folder_of(path);
    struct statfs system;
    return !statfs(folder, &system) && system.f_type == PROC_SUPER_MAGIC;
}

struct nsp_error *nsp_own_path_follow(const char *path, char **out)
{
    NSP_AUTO_FREE char *at = nsp_strdup(path);
    for (int links = 0; links <= MOST_LINKS; links++) {
        size_t length = strlen(at);
        while (length > 1 && at[length - 1] == '/') /* That would follow a link. */
            length--;
        NSP_AUTO_FREE char *name = nsp_format("%.*s", (int)length, at);
        NSP_AUTO_CLOSE int place = open(name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat entry = {0};
        if (place >= 0 && !fstat(place, &entry))
            NSP_TRY(check(name, &entry));
        if (!S_ISLNK(entry.st_mode) || is_in_proc(name)) {
            *out = nsp_strdup(at);
            return NULL;
        }
        char target[PATH_MAX] = "";
        if (readlinkat(place, "", target, sizeof target - 1) < 0)
            return nsp_error_system(errno, "cannot write %s", path);
        NSP_AUTO_FREE char *folder = folder_of(name);
        free(at);
        at = *target == '/' ? nsp_strdup(target) : nsp_format("%s/%s", folder, target);
    }
    return nsp_error_system(ELOOP, "cannot write %s", path);
}

struct nsp_error *nsp_own_file_open(const char *path, int flags, int *fd)
{
    NSP_AUTO_FREE char *last = NULL;
    NSP_TRY(nsp_own_path_follow(path, &last));
    bool is_open_already = is_in_proc(last);
    int opened = open(last, flags | O_CLOEXEC | O_NOCTTY | (is_open_already ? 0 : O_NOFOLLOW));
    if (opened < 0)
        return nsp_error_system(errno, "cannot write %s", path);
    struct stat entry;
    struct nsp_error *err = is_open_already || fstat(opened, &entry) ? NULL : check(last, &entry);
    if (err)
        close(opened);
    else
        *fd = opened;
    return err;
}

int nsp_own_file_create(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

struct nsp_error *nsp_own_folder_make(const char *path, bool *is_new)
{
    bool is_made = !mkdir(path, S_IRWXU);
    if (is_new)
        *is_new = is_made;
    if (!is_made && errno != EEXIST)
        return nsp_error_system(errno, "cannot create the folder %s", path);
    NSP_AUTO_FREE char *last = NULL;
    NSP_TRY(nsp_own_path_follow(path, &last));
    struct stat entry;
    return !stat(path, &entry) && S_ISDIR(entry.st_mode)
               ? NULL
               : nsp_error_system(ENOTDIR, "cannot create the folder %s", path);
}
