#include "record/generated/switching.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <xxhash.h>

#include "binary/lookup.h"
#include "process/descriptors.h"
#include "process/memory.h"
#include "record/generated/switcher.h"
#include "record/generated/v8_files.h"
#include "record/sampling/sample_event.h"
#include "record/target.h"

#define ROOM_ON_STACK 256

enum runtime {
    OTHER = 1,
    NODE,
    PYTHON,
};

static void switcher_deinit(struct nsp_switcher *switcher)
{
    NSP_RELEASE(&switcher->loading.files);
    nsp_close_slot(&switcher->tracee.memory);
    nsp_close_slot(&switcher->result.file);
    free(switcher->environment);
}

/* As an export or an import: the runtime may be the program itself, or a library of its. */
static bool mentions(const struct nsp_elf *elf, const char *symbol)
{
    return nsp_elf_find_string(elf, ".dynstr", symbol);
}

static enum runtime runtime_of(struct nsp_switching *switching, pid_t pid)
{
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/exe", pid);
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return OTHER;
    uint64_t parts[] = {file.st_dev, file.st_ino, (uint64_t)file.st_mtim.tv_sec,
                        (uint64_t)file.st_mtim.tv_nsec};
    uint64_t key = XXH3_64bits(parts, sizeof parts);
    if (!nsp_map_get(&switching->runtimes, key)) {
        struct nsp_elf *elf = NULL;
        nsp_error_destroy(nsp_elf_open(fd, path, &elf));
        nsp_map_put(&switching->runtimes, key,
                    !elf || !elf->interpreter              ? OTHER
                    : mentions(elf, "_ZN4node5StartEiPPc") ? NODE
                    : mentions(elf, "Py_BytesMain")        ? PYTHON
                                                           : OTHER);
        nsp_elf_destroy(elf);
    }
    return (enum runtime)nsp_map_get(&switching->runtimes, key);
}

const char *nsp_switcher_variable(const struct nsp_switcher *switcher, const char *start)
{
    const char *end = switcher->environment + switcher->environment_size;
    for (const char *at = switcher->environment; at < end; at += strlen(at) + 1)
        if (nsp_starts_with(at, start))
            return at + strlen(start);
    return NULL;
}

struct nsp_error *nsp_switcher_run_loader(struct nsp_switcher *switcher)
{
    if (nsp_thread_is_confined(switcher->tracee.pid))
        return nsp_error_create("it runs under a seccomp filter");
    return nsp_loading_run_loader(&switcher->loading);
}

struct nsp_error *nsp_switcher_push(struct nsp_tracee *tracee, const void *data, size_t size)
{
    tracee->registers.rsp -= ROOM_ON_STACK;
    return nsp_memory_write(tracee->memory, tracee->registers.rsp, data, size);
}

/* Returns the first error. */
static struct nsp_error *restore(struct nsp_tracee *tracee, struct nsp_error *err)
{
    struct nsp_error *later = nsp_tracee_restore(tracee);
    later = later ? later : nsp_tracee_store_registers(tracee);
    nsp_error_destroy(err ? later : NULL);
    return err ? err : later;
}

struct nsp_error *nsp_switcher_pop(struct nsp_tracee *tracee, struct nsp_error *err)
{
    tracee->registers.rsp += ROOM_ON_STACK;
    return restore(tracee, err);
}

struct nsp_error *nsp_switcher_create_file(struct nsp_tracee *tracee, const char *name,
                                           uint64_t *number)
{
    struct nsp_error *err = nsp_switcher_push(tracee, name, strlen(name) + 1);
    const uint64_t arguments[6] = {tracee->registers.rsp, MFD_CLOEXEC | MFD_ALLOW_SEALING};
    return nsp_switcher_pop(tracee, err ? err
                                        : nsp_tracee_syscall(tracee, "memfd_create",
                                                             SYS_memfd_create, arguments, number));
}

struct nsp_error *nsp_switcher_take_file(struct nsp_switcher *switcher, uint64_t number)
{
    NSP_AUTO_FREE char *path = nsp_descriptor_path(switcher->tracee.pid, (int)number);
    switcher->result.file = open(path, O_RDWR | O_CLOEXEC);
    return switcher->result.file >= 0 ? NULL : nsp_error_system(errno, "cannot open %s", path);
}

struct nsp_error *nsp_switcher_close(struct nsp_tracee *tracee, uint64_t number)
{
    struct nsp_error *err =
        nsp_tracee_syscall(tracee, "close", SYS_close, (uint64_t[6]){number}, NULL);
    return restore(tracee, err);
}

static struct nsp_error *switch_on(struct nsp_switcher *switcher, struct nsp_session *session,
                                   pid_t pid, enum runtime runtime)
{
    NSP_TRY(nsp_tracee_init(&switcher->tracee, pid));
    NSP_AUTO_FREE char *path = nsp_proc_executable(pid);
    if (!path || !nsp_is_selected_program(session, pid, switcher->tracee.memory, path))
        return NULL;
    switcher->loading = (struct nsp_loading){.known = &switcher->switching->known,
                                             .pid = pid,
                                             .memory = switcher->tracee.memory,
                                             .tracee = &switcher->tracee};
    size_t size = 0;
    NSP_AUTO_FREE char *arguments = nsp_proc_read(pid, "cmdline", &size);
    switcher->environment = nsp_proc_read(pid, "environ", &switcher->environment_size);
    if (!arguments || !switcher->environment)
        return nsp_error_system(errno, "cannot read its arguments");
    return (runtime == NODE ? nsp_switch_node : nsp_switch_python)(switcher, arguments, size);
}

void nsp_switching_start(struct nsp_session *session, pid_t pid)
{
    nsp_v8_files_close_inherited(&session->switching.v8_files, pid);
    enum runtime runtime = runtime_of(&session->switching, pid);
    if (runtime == OTHER)
        return;
    NSP_CLEANUP(switcher_deinit)
    struct nsp_switcher switcher = {&session->switching, .tracee.memory = -1,
                                    .result = {pid, .is_python = runtime == PYTHON, .file = -1}};
    struct nsp_error *err = switch_on(&switcher, session, pid, runtime);
    NSP_AUTO_FREE char *path = err && err->code != ESRCH ? nsp_proc_executable(pid) : NULL;
    if (path)
        nsp_session_note(session, "the %s functions of %s have no names: %s",
                         runtime == NODE ? "JavaScript" : "Python", path, err->message);
    if (switcher.result.file >= 0) {
        nsp_session_lock(session);
        switcher.result.ns = nsp_sample_clock();
        NSP_PUSH(&session->switching.switched, switcher.result);
        nsp_session_unlock(session);
        switcher.result.file = -1;
    }
    nsp_error_destroy(err);
}

void nsp_switching_deinit(struct nsp_switching *switching)
{
    nsp_linked_files_destroy(&switching->known);
    nsp_map_deinit(&switching->runtimes);
    nsp_map_deinit(&switching->v8_files);
    nsp_map_free_values(&switching->v8_builds);
    NSP_EACH (switched, &switching->switched)
        nsp_close_slot(&switched->file);
    NSP_RELEASE(&switching->switched);
}
