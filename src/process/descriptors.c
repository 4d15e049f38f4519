#include "process/descriptors.h"

#include <dirent.h>
#include <limits.h>

struct nsp_descriptors nsp_descriptors_list(pid_t pid)
{
    struct nsp_descriptors numbers = {0};
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return numbers;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (*entry->d_name != '.')
            NSP_PUSH(&numbers, (int)strtol(entry->d_name, NULL, 10));
    closedir(folder);
    return numbers;
}

char *nsp_descriptor_path(pid_t pid, int number)
{
    return nsp_format("/proc/%d/fd/%d", pid, number);
}

char *nsp_descriptor_file_name(pid_t pid, int number)
{
    NSP_AUTO_FREE char *path = nsp_descriptor_path(pid, number);
    char target[PATH_MAX] = "";
    return nsp_strdup(readlink(path, target, sizeof target - 1) < 0 ? "" : basename(target));
}
