/* Loads adapters/python into CPython. Python's own -X perf would limit the depth of recursion. */
#include <fcntl.h>

#include "process/installation.h"
#include "process/memory.h"
#include "record/generated/switcher.h"

/* The upper half of Py_Version, for those that adapters/python is known to suit. */
#define FIRST_VERSION 0x030c
#define LAST_VERSION 0x030e

/* Whether the user has switched it on or off. It may take a script's argument for Python's. */
static bool python_is_decided(const struct nsp_switcher *switcher, const char *arguments,
                              size_t size)
{
    for (const char *at = arguments, *last = ""; at < arguments + size; at += strlen(at) + 1) {
        if ((*at == '-' && strstr(at, "Xperf")) ||
            (*last == '-' && last[strlen(last) - 1] == 'X' && nsp_starts_with(at, "perf")))
            return true;
        last = at;
    }
    return nsp_switcher_variable(switcher, "PYTHONPERFSUPPORT=") ||
           nsp_switcher_variable(switcher, "PYTHON_PERF_JIT_SUPPORT=");
}

static struct nsp_error *check_build(const struct nsp_loading *loading)
{
    uint64_t version = 0;
    NSP_EACH (file, &loading->files) {
        uint64_t address = version ? 0 : nsp_exported_address((*file)->elf, "Py_Version");
        if (address)
            NSP_TRY(nsp_memory_read(loading->memory, (*file)->bias + address, &version,
                                    sizeof version));
    }
    if (version >> 16 < FIRST_VERSION)
        return nsp_error_create("Python names them only from version 3.12 on");
    if (version >> 16 > LAST_VERSION)
        return nsp_error_create("a version after 3.14 needs -X perf");
    if (nsp_linked_export(&loading->files, "_Py_DecRefShared", "").file)
        return nsp_error_create("a free-threaded build needs -X perf");
    return NULL;
}

struct nsp_error *nsp_python_adapter_find(char **path)
{
    *path = nsp_adapter_path("python");
    return *path ? NULL : nsp_error_create(NSP_ADAPTER_PREFIX "python.so is missing");
}

struct nsp_error *nsp_switch_python(struct nsp_switcher *switcher, const char *arguments,
                                    size_t size)
{
    if (python_is_decided(switcher, arguments, size))
        return NULL;
    struct nsp_loading *loading = &switcher->loading;
    NSP_TRY(nsp_loading_run_loader(loading));
    NSP_TRY(check_build(loading));
    NSP_AUTO_FREE char *path = NULL;
    NSP_TRY(nsp_python_adapter_find(&path));
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct nsp_linked_file *adapter = NULL;
    NSP_TRY(nsp_linked_file_get(loading->known, fd, path, &adapter));
    NSP_TRY(nsp_loading_add(loading, adapter));
    switcher->is_on = true;
    return NULL;
}
