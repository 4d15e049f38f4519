/* Gives CPython -X perf. */
#include <wchar.h>

#include "process/calls.h"
#include "record/generated/switcher.h"

/* Python ignores the value. It may hand the option on to its workers, and we then know it for ours.
 */
#define PYTHON_OPTION "perf=nanospan"

/* Whether the user has switched it on or off. It may take a script's argument for Python's. */
static bool python_is_decided(const struct nsp_switcher *switcher, const char *arguments,
                              size_t size)
{
    for (const char *at = arguments, *last = ""; at < arguments + size; at += strlen(at) + 1) {
        if ((*at == '-' && strstr(at, "Xperf")) ||
            (*last == '-' && last[strlen(last) - 1] == 'X' && nsp_starts_with(at, "perf") &&
             strcmp(at, PYTHON_OPTION) != 0))
            return true;
        last = at;
    }
    return nsp_switcher_variable(switcher, "PYTHONPERFSUPPORT=") ||
           nsp_switcher_variable(switcher, "PYTHON_PERF_JIT_SUPPORT=");
}

struct nsp_error *nsp_switch_python(struct nsp_switcher *switcher, const char *arguments,
                                    size_t size)
{
    static const wchar_t option[] = L"" PYTHON_OPTION;
    if (python_is_decided(switcher, arguments, size))
        return NULL;
    NSP_TRY(nsp_loading_run_loader(&switcher->loading));
    const struct nsp_linked_files *files = &switcher->loading.files;
    struct nsp_linked_function add = nsp_linked_export(files, "PySys_AddXOption", "");
    if (!add.file || !nsp_linked_export(files, "PyUnstable_WritePerfMapEntry", "").file)
        return nsp_error_create("Python names them only from version 3.12 on");
    struct nsp_tracee *tracee = &switcher->tracee;
    struct nsp_error *err = nsp_switcher_push(tracee, option, sizeof option);
    struct nsp_foreign_call call = {add.file->bias + add.address, {tracee->registers.rsp}, NULL};
    switcher->is_on = true;
    return nsp_switcher_pop(tracee, err ? err : nsp_tracee_call(tracee, &call, &(uint64_t){0}));
}
