#include "record/generated/v8_files.h"

#include <dirent.h>
#include <limits.h>

#include "record/generated/switcher.h"

/* False if the descriptor is none of ours. Inodes are used again, so the key has its name too. */
static bool key_of(pid_t pid, uint64_t number, uint64_t *key)
{
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/fd/%lu", pid, number);
    char target[PATH_MAX] = "";
    struct stat file;
    if (readlink(path, target, sizeof target - 1) < 0)
        return false;
    char *name = basename(target);
    name[strcspn(name, " ")] = '\0'; /* From " (deleted)" on. */
    /* Only then, since a stat may wait for a file server. */
    if ((!strstr(name, NSP_V8_LOG_NAME) && !strstr(name, "jit-")) || stat(path, &file) < 0)
        return false;
    *key = nsp_map_key_of(name) ^ file.st_ino;
    return true;
}

void nsp_v8_files_add(struct nsp_map *files, pid_t pid, uint64_t number)
{
    uint64_t key = 0;
    if (key_of(pid, number, &key))
        nsp_map_put(files, key, true);
}

void nsp_v8_files_close_inherited(const struct nsp_map *files, pid_t pid)
{
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/fd", pid);
    DIR *folder = files->count ? opendir(path) : NULL;
    if (!folder)
        return;
    struct nsp_tracee tracee = {.memory = -1};
    struct nsp_error *err = NULL;
    for (const struct dirent *entry; !err && (entry = readdir(folder));) {
        uint64_t number = strtoull(entry->d_name, NULL, 10), key = 0;
        if (*entry->d_name == '.' || !key_of(pid, number, &key) || !nsp_map_get(files, key))
            continue;
        err = tracee.memory < 0 ? nsp_tracee_init(&tracee, pid) : NULL;
        err = err ? err : nsp_switcher_close(&tracee, number);
    }
    nsp_error_destroy(err);
    nsp_close_slot(&tracee.memory);
    closedir(folder);
}
