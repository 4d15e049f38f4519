#include "record/replace/loading.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>

#include "process/calls.h"
#include "process/memory.h"
#include "record/replace/safe_point.h"
#include "record/sites/modules.h"
#include "text/names.h"

struct nsp_error *nsp_loading_list_files(struct nsp_loading *loading)
{
    return nsp_linked_files_list(loading->known, nsp_proc_live_thread(loading->pid),
                                 loading->memory, &loading->files);
}

/* Where the loader tells debuggers of its progress, if constructors run before the program's entry,
 * as glibc's do; else 0. */
static struct nsp_error *find_notice(struct nsp_loading *loading, uint64_t *notice)
{
    pid_t pid = loading->pid;
    const char *interpreter = loading->files.items[0]->elf->interpreter;
    NSP_AUTO_FREE char *path =
        nsp_format("/proc/%d/%s/%s", pid, *interpreter == '/' ? "root" : "cwd", interpreter);
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    NSP_AUTO_FREE char *real = realpath(interpreter, NULL);
    struct nsp_linked_file *loader = NULL;
    NSP_TRY(nsp_linked_file_get(loading->known, fd, real ? real : interpreter, &loader));
    const struct nsp_symbol *symbol = nsp_exports_find(&loader->exports, "_dl_debug_state", "");
    bool is_libc = nsp_exports_find(&loader->exports, "dlopen", ""); /* As musl's is. */
    *notice = symbol && !is_libc ? nsp_proc_auxiliary(pid, AT_BASE) + symbol->address : 0;
    return NULL;
}

struct nsp_error *nsp_loading_run_loader(struct nsp_loading *loading)
{
    struct nsp_tracee *tracee = loading->tracee;
    NSP_TRY(nsp_loading_list_files(loading));
    const struct nsp_elf *program = loading->files.items[0]->elf;
    if (!program->interpreter || !program->debug_slot)
        return NULL;
    uint64_t notice = 0;
    NSP_TRY(find_notice(loading, &notice));
    if (!notice) {
        NSP_TRY(nsp_tracee_run_to(tracee, nsp_proc_auxiliary(tracee->pid, AT_ENTRY)));
        return nsp_loading_list_files(loading);
    }
    loading->first_stack = tracee->registers.rsp;
    for (;;) {
        NSP_TRY(nsp_tracee_run_to(tracee, notice));
        NSP_TRY(nsp_loading_list_files(loading));
        if (loading->files.count > 1)
            return NULL;
        /* All that the function does is return. */
        NSP_TRY(nsp_memory_read(tracee->memory, tracee->registers.rsp, &tracee->registers.rip,
                                sizeof tracee->registers.rip));
        tracee->registers.rsp += sizeof tracee->registers.rip;
    }
}

/* The last to export dlopen: a sanitizer's comes earlier, and may not be ready. */
static struct nsp_linked_file *find_libc(const struct nsp_linked_files *files)
{
    for (size_t i = files->count; i-- > 1;)
        if (!files->items[i]->is_added && nsp_exports_find(&files->items[i]->exports, "dlopen", ""))
            return files->items[i];
    return NULL;
}

/* dlopen would run them first, but without the arguments and the environment. It runs them again,
 * to no further effect. */
static struct nsp_error *construct_libc(struct nsp_loading *loading,
                                        const struct nsp_linked_file *libc)
{
    int memory = loading->memory;
    struct nsp_foreign_call call = {0};
    NSP_TRY(nsp_memory_read(memory, loading->first_stack, &call.arguments[0], sizeof(uint64_t)));
    call.arguments[1] = loading->first_stack + sizeof(uint64_t);
    call.arguments[2] = call.arguments[1] + (call.arguments[0] + 1) * sizeof(uint64_t);
    loading->first_stack = 0;
    struct nsp_range constructors = {0};
    nsp_elf_section(libc->elf, ".init_array", &constructors);
    for (uint64_t at = constructors.start; at < constructors.end; at += sizeof(uint64_t)) {
        uint64_t unused = 0;
        NSP_TRY(nsp_memory_read(memory, libc->bias + at, &call.function, sizeof call.function));
        NSP_TRY(nsp_tracee_call(loading->tracee, &call, &unused));
    }
    return NULL;
}

static uint64_t address_of(const struct nsp_linked_file *file, const char *name)
{
    const struct nsp_symbol *symbol = nsp_exports_find(&file->exports, name, "");
    return symbol ? file->bias + symbol->address : 0;
}

struct opening {
    const struct nsp_linked_file *libc;
    const char *path;
};

static struct nsp_error *call_dlopen(struct nsp_tracee *tracee, const struct opening *opening)
{
    /* It is local, so that it takes no symbol's place unasked. */
    struct nsp_foreign_call call = {
        address_of(opening->libc, "dlopen"), {0, RTLD_LAZY | RTLD_LOCAL}, opening->path};
    uint64_t result = 0;
    NSP_TRY(nsp_tracee_call(tracee, &call, &result));
    if (result)
        return NULL;
    call = (struct nsp_foreign_call){.function = address_of(opening->libc, "dlerror")};
    NSP_TRY(nsp_tracee_call(tracee, &call, &result));
    NSP_AUTO_FREE char *reason = nsp_memory_read_string(tracee->memory, result);
    size_t length = strlen(opening->path);
    bool repeats_path =
        !strncmp(reason, opening->path, length) && nsp_starts_with(reason + length, ": ");
    return nsp_error_create("%s%s", repeats_path ? reason + length + 2 : reason,
                            strstr(reason, "undefined symbol")
                                ? " (declare a function that the program does not export with "
                                  "__attribute__((weak)))"
                                : "");
}

static struct nsp_error *open_keeping_errno(struct nsp_tracee *tracee, void *context)
{
    const struct opening *opening = context;
    struct nsp_foreign_call call = {.function = address_of(opening->libc, "__errno_location")};
    uint64_t place = 0;
    int code = 0;
    if (call.function) {
        NSP_TRY(nsp_tracee_call(tracee, &call, &place));
        NSP_TRY(nsp_memory_read(tracee->memory, place, &code, sizeof code));
    }
    struct nsp_error *err = call_dlopen(tracee, opening);
    nsp_error_destroy(place ? nsp_memory_write(tracee->memory, place, &code, sizeof code) : NULL);
    return err;
}

static struct nsp_error *open_library(struct nsp_loading *loading, const char *path)
{
    struct opening opening = {find_libc(&loading->files), path};
    if (!loading->files.items[0]->elf->interpreter)
        return nsp_error_create("the program is linked statically");
    if (!opening.libc || !address_of(opening.libc, "dlerror"))
        return nsp_error_create("none of the program's libraries has dlopen");
    if (!loading->tracee)
        return nsp_call_at_safe_point(&(struct nsp_safe_call){
            loading->pid, loading->memory, &loading->files, open_keeping_errno, &opening});
    if (loading->first_stack)
        NSP_TRY(construct_libc(loading, opening.libc));
    return open_keeping_errno(loading->tracee, &opening);
}

struct nsp_linked_function nsp_loading_definition(const struct nsp_linked_files *files,
                                                  const struct nsp_linked_file *library,
                                                  const struct nsp_import *import)
{
    struct nsp_linked_function found = nsp_linked_export(files, import->name, import->version);
    if (found.file || import->definition || import->is_data || !library->is_added)
        return found;
    struct nsp_linked_file *program = files->items[0];
    NSP_EACH (symbol, &nsp_linked_functions(program)->symbols) {
        if (!symbol->is_function || symbol->is_resolver || strcmp(symbol->name, import->name) != 0)
            continue;
        if (found.file && !symbol->is_global) /* Two static functions of one name. */
            return (struct nsp_linked_function){0};
        found = (struct nsp_linked_function){program, symbol->address, symbol->name, false};
        if (symbol->is_global)
            break;
    }
    return found;
}

/* The loader would end the process at the first call of a function that it cannot find. The slots
 * stay as they are after a detach, so a call that is under way then can finish. */
static struct nsp_error *bind_unexported(struct nsp_loading *loading,
                                         const struct nsp_linked_file *library)
{
    NSP_AUTO_VECTOR struct nsp_imports imports = {0};
    nsp_imports_read(library->elf, &imports);
    NSP_EACH (import, &imports) {
        if (import->definition || import->is_data ||
            nsp_linked_export(&loading->files, import->name, import->version).file)
            continue;
        struct nsp_linked_function found = nsp_loading_definition(&loading->files, library, import);
        if (found.file) {
            uint64_t address = found.file->bias + found.address;
            NSP_TRY(nsp_memory_write(loading->memory, library->bias + import->slot, &address,
                                     sizeof address));
        } else if (!import->is_weak) {
            NSP_AUTO_FREE char *name = nsp_name_typed(import->name);
            return nsp_error_create("it calls '%s', and the process has no one function of that "
                                    "name",
                                    name);
        }
    }
    return NULL;
}

static bool has_file(const struct nsp_linked_files *files, const struct nsp_linked_file *library)
{
    NSP_EACH (file, files)
        if (*file == library)
            return true;
    return false;
}

static struct nsp_error *add(struct nsp_loading *loading, const struct nsp_linked_file *library)
{
    const char *path = library->elf->path;
    NSP_AUTO_FREE char *inside =
        nsp_format("/proc/%d/root%s", nsp_proc_live_thread(loading->pid), path);
    struct stat seen;
    if (stat(inside, &seen) < 0 || !nsp_same_file(&seen, &library->file))
        return nsp_error_create("the process does not see that file at that path");
    if (!has_file(&loading->files, library)) {
        NSP_TRY(open_library(loading, path));
        NSP_TRY(nsp_loading_list_files(loading));
    }
    if (!has_file(&loading->files, library))
        return nsp_error_create("the process has an earlier file of that name loaded; give this "
                                "one another");
    return bind_unexported(loading, library);
}

struct nsp_error *nsp_loading_add(struct nsp_loading *loading, struct nsp_linked_file *library)
{
    struct nsp_error *err = add(loading, library);
    if (err && err->code == ESRCH) {
        nsp_error_destroy(err);
        err = nsp_error_create("the process ended meanwhile");
    }
    return err ? nsp_error_wrap(err, "cannot load %s", library->elf->path) : NULL;
}
