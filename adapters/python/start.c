/* The recorder loads this library before there is an interpreter. An audit hook waits for one. */
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/python/cpython.h"
#include "adapters/python/frames.h"
#include "adapters/python/stubs.h"

/* The start of an entry in CPython's list of hooks. */
struct hook {
    struct hook *next;
    py_audit_hook *function;
};

/* The list's head, in _PyRuntime. No call removes a hook, but ours must go: it would slow every
 * id(), and -X dev would free it with another allocator than it came from. */
static struct hook **hooks;

static int await_interpreter(const char *event, struct py_object *arguments, void *context)
{
    (void)arguments;
    (void)context;
    static bool has_started;
    if (has_started || strcmp(event, "import") != 0)
        return 0;
    has_started = true;
    if (hooks && *hooks && (*hooks)->function == await_interpreter)
        *hooks = (*hooks)->next;
    nsp_python_frames_start();
    return 0;
}

/* The head is the one word that adding the first hook sets. */
static bool add_hook(void)
{
    Dl_info place;
    const Elf64_Sym *symbol = NULL;
    struct hook **words = (struct hook **)dlsym(RTLD_DEFAULT, "_PyRuntime");
    if (!words || !dladdr1((void *)words, &place, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return false;
    void **before = malloc(symbol->st_size);
    if (!before)
        return false;
    memcpy((void *)before, (void *)words, symbol->st_size);
    bool is_added = PySys_AddAuditHook(await_interpreter, NULL) == 0;
    for (size_t i = 0; !hooks && i < symbol->st_size / sizeof *before; i++)
        if (words[i] && !before[i])
            hooks = &words[i];
    free((void *)before);
    return is_added;
}

/* The recorder calls it, with the descriptor of the table. Returns 0 or an errno. */
__attribute__((visibility("default"))) int nanospan_python_start(int table);

int nanospan_python_start(int table)
{
    int saved_errno = errno;
    int code = !nsp_python_stubs_map(table) ? errno : add_hook() ? 0 : ENOTSUP;
    errno = saved_errno;
    return code;
}
