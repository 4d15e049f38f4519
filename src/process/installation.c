#include "process/installation.h"

#include "process/procfs.h"

/* The loader's name for a library may be relative to a directory that the program has left. */
static char *own_folder(void)
{
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    nsp_error_destroy(nsp_maps_read(getpid(), &maps));
    const struct nsp_mapping *own = nsp_maps_find(&maps, (uintptr_t)own_folder);
    return own && *own->path == '/'
               ? nsp_format("%.*s", (int)(basename(own->path) - own->path), own->path)
               : NULL;
}

static char *find(const char *const *folders, const char *name)
{
    NSP_AUTO_FREE char *own = own_folder();
    char *found = NULL;
    for (; own && !found && *folders; folders++) {
        NSP_AUTO_FREE char *path = nsp_format("%s%s/%s", own, *folders, name);
        found = realpath(path, NULL);
    }
    return found;
}

/* In both, the last folder is the build tree's. */
char *nsp_adapter_path(const char *name)
{
    NSP_AUTO_FREE char *file = nsp_format("nanospan/" NSP_ADAPTER_PREFIX "%s.so", name);
    return find((const char *[]){".", NSP_LIB_FROM_BIN, "../lib", NULL}, file);
}

char *nsp_recorder_path(void)
{
    return find((const char *[]){NSP_BIN_FROM_LIB, "../bin", NULL}, "nanospan");
}
