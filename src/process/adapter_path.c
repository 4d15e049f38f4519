#include "process/adapter_path.h"

#include "base/memory.h"

char *nsp_adapter_path(const char *name)
{
    static const char *const folders[] = {NSP_LIB_FROM_BIN, "../lib"};
    NSP_AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    char *found = NULL;
    for (size_t i = 0; self && !found && i < NSP_LENGTH(folders); i++) {
        NSP_AUTO_FREE char *path = nsp_format("%.*s%s/nanospan/" NSP_ADAPTER_PREFIX "%s.so",
                                              (int)(basename(self) - self), self, folders[i], name);
        found = realpath(path, NULL);
    }
    return found;
}
