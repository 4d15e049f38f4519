/* Finds the modules to describe, through a session that has no recording. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>

#include "inspect/details.h"
#include "process/libraries.h"
#include "process/memory.h"
#include "record/sites/selection.h"
#include "record/target.h"

/* The session comes first, so that it leads to the rest. */
struct dry_run {
    struct nsp_session session;
    struct nsp_record_result result;
};

static struct nsp_inspection *create(struct nsp_record_options *options)
{
    struct nsp_inspection *inspection = nsp_alloc(1, sizeof *inspection);
    struct dry_run *run = nsp_alloc(1, sizeof *run);
    run->session = (struct nsp_session){
        .options = options, .result = &run->result, .lock = PTHREAD_MUTEX_INITIALIZER};
    inspection->session = &run->session;
    inspection->notes = &run->session.notes;
    return inspection;
}

void nsp_inspection_destroy(struct nsp_inspection *inspection)
{
    if (!inspection)
        return;
    NSP_EACH (module, &inspection->modules)
        nsp_inspected_module_deinit(module);
    NSP_RELEASE(&inspection->modules);
    nsp_modules_release(inspection->session);
    nsp_session_release_notes(inspection->session);
    free(inspection->session->result->largest_library);
    free(inspection->session);
    free(inspection);
}

static void add_module(struct nsp_inspection *inspection, struct nsp_module *module,
                       struct nsp_inspected_module listed)
{
    const char *refusal = NULL;
    NSP_EACH (other, &inspection->session->modules)
        if ((*other)->owns_gs)
            refusal = "the program uses the GS register";
    nsp_inspected_module_init(&listed, inspection->session, module, refusal);
    NSP_PUSH(&inspection->modules, listed);
}

static struct nsp_error *finish(struct nsp_inspection *inspection, struct nsp_error *err,
                                struct nsp_inspection **out)
{
    if (err) {
        nsp_inspection_destroy(inspection);
        return err;
    }
    nsp_selection_finish(inspection->session);
    *out = inspection;
    return NULL;
}

static struct nsp_error *plan_file(struct nsp_session *session, const char *path,
                                   bool is_executable, struct nsp_module **module)
{
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return nsp_error_system(errno, "cannot open %s", path);
    struct nsp_module_use use = {.selected = true, .is_executable = is_executable};
    return nsp_modules_get(session, fd, path, use, module);
}

/* libc can be run, so an interpreter alone does not make a program; a static one has none. */
static bool is_library(const struct nsp_elf *elf)
{
    return elf->position_independent && !elf->debug_slot;
}

static struct nsp_error *inspect_file(struct nsp_inspection *inspection, const char *path)
{
    struct nsp_session *session = inspection->session;
    NSP_AUTO_FREE char *real = realpath(path, NULL);
    struct nsp_module *planned = NULL;
    NSP_TRY(plan_file(session, real ? real : path, true, &planned));
    assert(planned);
    const struct nsp_elf *elf = planned->elf;
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings libraries = {0};
    if (session->options->libraries.count && (elf->interpreter || is_library(elf)))
        NSP_TRY(nsp_libraries_find(elf->path, &libraries));
    NSP_EACH (library, &libraries)
        if (nsp_select_library(session, *library))
            NSP_TRY(plan_file(session, *library, false, &planned));
    NSP_EACH (module, &session->modules)
        add_module(inspection, *module,
                   (struct nsp_inspected_module){.shared = is_library((*module)->elf)});
    return NULL;
}

struct nsp_error *nsp_inspect_file(const char *path, struct nsp_record_options *options,
                                   struct nsp_inspection **out)
{
    struct nsp_inspection *inspection = create(options);
    return finish(inspection, inspect_file(inspection, path), out);
}

static struct nsp_error *open_memory(pid_t pid, int *memory)
{
    struct nsp_error *err = nsp_memory_open(pid, memory);
    int code = err ? err->code : 0;
    if (code != ENOENT && code != ESRCH && code != EACCES && code != EPERM)
        return err;
    nsp_error_destroy(err);
    if (code == EACCES || code == EPERM)
        return nsp_error_create("no permission to read process %d: run as its user where "
                                "kernel.yama.ptrace_scope is 0, or with CAP_SYS_PTRACE, or name "
                                "its binary instead",
                                pid);
    return nsp_error_create("there is no process %d, or it runs no program", pid);
}

static struct nsp_error *inspect_process(struct nsp_inspection *inspection, pid_t pid)
{
    struct nsp_session *session = inspection->session;
    NSP_AUTO_CLOSE int memory = -1;
    NSP_TRY(open_memory(pid, &memory));
    NSP_CLEANUP(nsp_target_deinit)
    struct nsp_target target = {.session = session, .pid = pid, .memory = memory};
    NSP_TRY(nsp_target_survey(&target));
    for (int shared = 0; shared < 2; shared++)
        NSP_EACH (arrival, &target.arrivals) {
            struct nsp_module *module = session->modules.items[arrival->module];
            if (module->selected && is_library(module->elf) == shared)
                add_module(inspection, module,
                           (struct nsp_inspected_module){
                               .shared = shared, .is_loaded = true, .bias = arrival->bias});
        }
    if (inspection->modules.count)
        return NULL;
    return nsp_error_create("process %d has no program that can be read%s%s", pid,
                            session->notes.count ? ": " : "",
                            session->notes.count ? session->notes.items[0] : "");
}

struct nsp_error *nsp_inspect_process(pid_t pid, struct nsp_record_options *options,
                                      struct nsp_inspection **out)
{
    struct nsp_inspection *inspection = create(options);
    return finish(inspection, inspect_process(inspection, pid), out);
}
