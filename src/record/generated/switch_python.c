/* Loads adapters/python into CPython. Python's own -X perf would limit the depth of recursion. */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

#include "binary/lookup.h"
#include "jit/python_table.h"
#include "process/calls.h"
#include "process/installation.h"
#include "process/memory.h"
#include "record/generated/python_options.h"
#include "record/generated/switcher.h"

/* The upper half of Py_Version, for those that adapters/python is known to suit. */
#define FIRST_VERSION 0x030c
#define LAST_VERSION 0x030e

/* Under a lower limit, the table might take room that the program needs. */
#define LEAST_ADDRESS_SPACE (16 * (rlim_t)NSP_PYTHON_TABLE_SIZE)

static bool is_on(const char *variable)
{
    return variable && strtol(variable, NULL, 10);
}

/* Whether the user has switched Python's own trampolines on, or ours off. */
static bool python_is_decided(const struct nsp_switcher *switcher, const char *arguments,
                              size_t size)
{
    struct nsp_python_wishes wishes = nsp_python_wishes_read(arguments, size);
    const char *map = nsp_switcher_variable(switcher, "PYTHONPERFSUPPORT=");
    const char *dump = nsp_switcher_variable(switcher, "PYTHON_PERF_JIT_SUPPORT=");
    return wishes.has_trampolines || (map && !strcmp(map, "0")) ||
           (!wishes.ignores_environment && (is_on(map) || is_on(dump)));
}

static struct nsp_error *check_build(const struct nsp_loading *loading)
{
    uint64_t version = 0;
    NSP_EACH (file, &loading->files) {
        uint64_t address = version ? 0 : nsp_elf_find_export((*file)->elf, "Py_Version");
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

static uint64_t address_of(const struct nsp_loading *loading, const char *symbol)
{
    struct nsp_linked_function found = nsp_linked_export(&loading->files, symbol, "");
    return found.file ? found.file->bias + found.address : 0;
}

/* By that the adapter hears of each thread that takes the GIL. */
static struct nsp_error *redirect_cond_signal(const struct nsp_loading *loading)
{
    const struct nsp_linked_file *python =
        nsp_linked_export(&loading->files, "PyEval_RestoreThread", "").file;
    uint64_t ours = address_of(loading, NSP_PYTHON_COND_SIGNAL);
    NSP_AUTO_VECTOR struct nsp_imports imports = {0};
    if (python && ours)
        nsp_imports_read(python->elf, &imports);
    NSP_EACH (import, &imports)
        if (!strcmp(import->name, "pthread_cond_signal") && !import->canonical)
            return nsp_memory_write(loading->memory, python->bias + import->slot, &ours,
                                    sizeof ours);
    return nsp_error_create("its GIL is of a kind that is not known");
}

static struct nsp_error *start_adapter(struct nsp_switcher *switcher, uint64_t table)
{
    NSP_TRY(nsp_switcher_take_file(switcher, table));
    if (ftruncate(switcher->result.file, NSP_PYTHON_TABLE_SIZE) < 0)
        return nsp_error_system(errno, "cannot make room for them");
    struct nsp_foreign_call call = {address_of(&switcher->loading, NSP_PYTHON_START),
                                    .arguments = {table}};
    uint64_t code = 0;
    NSP_TRY(nsp_tracee_call(&switcher->tracee, &call, &code));
    return (int)code ? nsp_error_system((int)code, "its adapter cannot start") : NULL;
}

struct nsp_error *nsp_switch_python(struct nsp_switcher *switcher, const char *arguments,
                                    size_t size)
{
    if (python_is_decided(switcher, arguments, size))
        return NULL;
    struct rlimit limit;
    if (!prlimit(switcher->tracee.pid, RLIMIT_AS, NULL, &limit) &&
        limit.rlim_cur < LEAST_ADDRESS_SPACE)
        return nsp_error_create("its address space is limited to under 256 MB");
    struct nsp_loading *loading = &switcher->loading;
    NSP_TRY(nsp_switcher_run_loader(switcher));
    NSP_TRY(check_build(loading));
    NSP_AUTO_FREE char *path = NULL;
    NSP_TRY(nsp_python_adapter_find(&path));
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct nsp_linked_file *adapter = NULL;
    NSP_TRY(nsp_linked_file_get(loading->known, fd, path, &adapter));
    NSP_TRY(nsp_loading_add(loading, adapter));
    NSP_TRY(redirect_cond_signal(loading));
    uint64_t table = 0;
    NSP_TRY(nsp_switcher_create_file(&switcher->tracee, "nanospan-python", &table));
    struct nsp_error *err = start_adapter(switcher, table);
    nsp_error_destroy(nsp_switcher_close(&switcher->tracee, table));
    return err;
}
