#include "record/generated/v8_files.h"

#include "process/descriptors.h"
#include "record/generated/switcher.h"

/* False if the descriptor is none of ours. Inodes are used again, so the key has its name too. */
static bool key_of(pid_t pid, int number, uint64_t *key)
{
    NSP_AUTO_FREE char *path = nsp_descriptor_path(pid, number);
    NSP_AUTO_FREE char *name = nsp_descriptor_file_name(pid, number);
    struct stat file;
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
    if (key_of(pid, (int)number, &key))
        nsp_map_put(files, key, true);
}

void nsp_v8_files_close_inherited(const struct nsp_map *files, pid_t pid)
{
    if (!files->count)
        return;
    NSP_AUTO_VECTOR struct nsp_descriptors numbers = nsp_descriptors_list(pid);
    struct nsp_tracee tracee = {.memory = -1};
    struct nsp_error *err = NULL;
    NSP_EACH (number, &numbers) {
        uint64_t key = 0;
        if (err || !key_of(pid, *number, &key) || !nsp_map_get(files, key))
            continue;
        err = tracee.memory < 0 ? nsp_tracee_init(&tracee, pid) : NULL;
        err = err ? err : nsp_switcher_close(&tracee, (uint64_t)*number);
    }
    nsp_error_destroy(err);
    nsp_close_slot(&tracee.memory);
}
