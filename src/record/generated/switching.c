#include "record/generated/switching.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <wchar.h>
#include <xxhash.h>

#include "process/calls.h"
#include "process/memory.h"
#include "record/generated/node_options.h"
#include "record/replace/loading.h"
#include "record/sampling/sample_event.h"
#include "record/target.h"
#include "text/text.h"

#define SET_V8_FLAGS "_ZN2v82V818SetFlagsFromStringEPKc"
#define V8_FLAGS "--perf-prof --interpreted-frames-native-stack"
/* Without batches, every function that is hot enough to be inlined has baseline code, whose
 * positions tell whose the inlined lines are. Before Node.js 16 there is no such flag. */
#define BATCH_FLAG "baseline_batch_compilation"
#define DUMP_NAME_FORMAT "/jit-%d.dump" /* After "." or "%s". */
/* Python ignores the value. It may hand the option on to its workers, and we then know it for ours.
 */
#define PYTHON_OPTION "perf=nanospan"
#define ROOM_ON_STACK 256
#define HIGH_DESCRIPTOR 200 /* Out of the way, so that the program's own keep their numbers. */

enum runtime {
    OTHER = 1,
    NODE,
    PYTHON,
};

struct v8_build {
    uint64_t path_format; /* The link-time address of its dump's, or 0. */
    bool has_batches;
};

struct switcher {
    struct nsp_switching *switching;
    struct nsp_tracee tracee;
    struct nsp_loading loading;
    char *environment;
    size_t environment_size;
    bool is_on; /* With a file that is ours. */
    int dump;
};

static void switcher_deinit(struct switcher *switcher)
{
    NSP_RELEASE(&switcher->loading.files);
    nsp_close_slot(&switcher->tracee.memory);
    nsp_close_slot(&switcher->dump);
    free(switcher->environment);
}

/* As an export or an import: the runtime may be the program itself, or a library of its. */
static bool mentions(const struct nsp_elf *elf, const char *symbol)
{
    struct nsp_range names = {0};
    nsp_elf_section(elf, ".dynstr", &names);
    struct nsp_reader bytes = nsp_elf_reader_at(elf, names.start);
    size_t size = NSP_MIN(bytes.size, names.end - names.start);
    return size && memmem(bytes.data, size, symbol, strlen(symbol) + 1);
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

/* `start` ends with "=". */
static const char *variable(const struct switcher *switcher, const char *start)
{
    const char *end = switcher->environment + switcher->environment_size;
    for (const char *at = switcher->environment; at < end; at += strlen(at) + 1)
        if (nsp_starts_with(at, start))
            return at + strlen(start);
    return NULL;
}

/* Puts bytes below the stack pointer, where they last until it is set back. */
static struct nsp_error *push(struct nsp_tracee *tracee, const void *data, size_t size)
{
    tracee->registers.rsp -= ROOM_ON_STACK;
    return nsp_memory_write(tracee->memory, tracee->registers.rsp, data, size);
}

static struct nsp_error *pop(struct nsp_tracee *tracee, struct nsp_error *err)
{
    tracee->registers.rsp += ROOM_ON_STACK;
    struct nsp_error *later = nsp_tracee_restore(tracee);
    later = later ? later : nsp_tracee_store_registers(tracee);
    nsp_error_destroy(err ? later : NULL);
    return err ? err : later;
}

/* The link-time address of a string's last part, or 0. */
static uint64_t search_constants(const struct nsp_elf *elf, const char *ending)
{
    struct nsp_range data = {0};
    nsp_elf_section(elf, ".rodata", &data);
    struct nsp_reader bytes = nsp_elf_reader_at(elf, data.start);
    size_t size = NSP_MIN(bytes.size, data.end - data.start);
    const uint8_t *found = size ? memmem(bytes.data, size, ending, strlen(ending) + 1) : NULL;
    return found ? data.start + (size_t)(found - bytes.data) : 0;
}

static const struct v8_build *examine(struct nsp_switching *switching,
                                      const struct nsp_linked_file *v8)
{
    struct v8_build *build = nsp_map_get_pointer(&switching->v8_builds, (uintptr_t)v8);
    if (build)
        return build;
    build = nsp_alloc(1, sizeof *build);
    nsp_map_put(&switching->v8_builds, (uintptr_t)v8, (uintptr_t)build);
    uint64_t name = search_constants(v8->elf, DUMP_NAME_FORMAT);
    struct nsp_reader before = nsp_elf_reader_at(v8->elf, name - 2);
    const uint8_t *folder = name ? nsp_read_bytes(&before, 2) : NULL;
    if (folder && (folder[1] == '.' || !memcmp(folder, "%s", 2)))
        build->path_format = name - (folder[1] == '.' ? 1 : 2);
    build->has_batches = search_constants(v8->elf, BATCH_FLAG);
    nsp_elf_page_out(v8->elf);
    return build;
}

static struct nsp_error *create_high_file(struct nsp_tracee *tracee, bool stays_empty,
                                          uint64_t *number)
{
    uint64_t low = 0;
    NSP_TRY(nsp_tracee_syscall(
        tracee, "memfd_create", SYS_memfd_create,
        (uint64_t[6]){tracee->registers.rsp, MFD_CLOEXEC | MFD_ALLOW_SEALING}, &low));
    if (stays_empty)
        NSP_TRY(nsp_tracee_syscall(tracee, "fcntl", SYS_fcntl,
                                   (uint64_t[6]){low, F_ADD_SEALS, F_SEAL_GROW}, NULL));
    *number = low;
    nsp_error_destroy(nsp_tracee_syscall(
        tracee, "fcntl", SYS_fcntl, (uint64_t[6]){low, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR}, number));
    return *number == low
               ? NULL
               : nsp_tracee_syscall(tracee, "close", SYS_close, (uint64_t[6]){low}, NULL);
}

/* Gives it a file in memory, which nobody has to remove, and which it can open as /dev/fd/NUMBER.
 */
static struct nsp_error *create_file(struct nsp_tracee *tracee, const char *name, bool stays_empty,
                                     uint64_t *number)
{
    NSP_AUTO_FREE char *link = nsp_format("/proc/%d/root/dev/fd", tracee->pid);
    NSP_AUTO_FREE char *proc = nsp_format("/proc/%d/root/proc/self", tracee->pid);
    if (lstat(link, &(struct stat){0}) < 0 || lstat(proc, &(struct stat){0}) < 0)
        return nsp_error_create("it sees no /dev/fd");
    struct nsp_error *err = push(tracee, name, strlen(name) + 1);
    return pop(tracee, err ? err : create_high_file(tracee, stays_empty, number));
}

/* Older versions can write only to the working directory, so the format of the path is changed. */
static struct nsp_error *redirect_dump(struct switcher *switcher, const struct nsp_linked_file *v8)
{
    struct nsp_tracee *tracee = &switcher->tracee;
    uint64_t format = examine(switcher->switching, v8)->path_format;
    if (!format)
        return nsp_error_create("its V8 is of a kind that is not known");
    NSP_AUTO_FREE char *name = nsp_format("jit-%d.dump", tracee->pid);
    uint64_t number = 0;
    NSP_TRY(create_file(tracee, name, false, &number));
    NSP_AUTO_FREE char *ours = nsp_format("/proc/%d/fd/%lu", tracee->pid, number);
    switcher->dump = open(ours, O_RDWR | O_CLOEXEC);
    if (switcher->dump < 0)
        return nsp_error_system(errno, "cannot open %s", ours);
    NSP_AUTO_FREE char *its = nsp_format("/dev/fd/%lu", number);
    if (strlen(its) > strlen(DUMP_NAME_FORMAT))
        return nsp_error_create("it has too many files open");
    return nsp_memory_write(tracee->memory, v8->bias + format, its, strlen(its) + 1);
}

static struct nsp_error *switch_node(struct switcher *switcher, const char *arguments, size_t size)
{
    struct nsp_node_wishes wishes =
        nsp_node_wishes_read(arguments, size, variable(switcher, "NODE_OPTIONS="));
    if (wishes.forbids)
        return NULL;
    if (nsp_thread_is_confined(switcher->tracee.pid))
        return nsp_error_create("it runs under a seccomp filter");
    NSP_TRY(nsp_loading_run_loader(&switcher->loading));
    struct nsp_linked_function set = nsp_linked_export(&switcher->loading.files, SET_V8_FLAGS, "");
    if (!set.file)
        return nsp_error_create("it does not export V8's functions");
    NSP_TRY(wishes.has_dump ? NULL : redirect_dump(switcher, set.file));
    /* A dump brings a log with it. If that is no regular file, V8 writes it to standard output. */
    uint64_t log = 0;
    NSP_TRY(wishes.keeps_log ? NULL : create_file(&switcher->tracee, "v8.log", true, &log));
    NSP_AUTO_FREE char *flags = nsp_strdup(V8_FLAGS);
    if (!wishes.keeps_log)
        nsp_text_append(&flags, " ", "--no-logfile-per-isolate --logfile=/dev/fd/%lu", log);
    if (examine(switcher->switching, set.file)->has_batches)
        nsp_text_append(&flags, " ", "--no-" BATCH_FLAG);
    struct nsp_foreign_call call = {.function = set.file->bias + set.address, .text = flags};
    switcher->is_on = !wishes.has_dump;
    return nsp_tracee_call(&switcher->tracee, &call, &(uint64_t){0});
}

/* Whether the user has switched it on or off. It may take a script's argument for Python's. */
static bool python_is_decided(const struct switcher *switcher, const char *arguments, size_t size)
{
    for (const char *at = arguments, *last = ""; at < arguments + size; at += strlen(at) + 1) {
        if ((*at == '-' && strstr(at, "Xperf")) ||
            (*last == '-' && last[strlen(last) - 1] == 'X' && nsp_starts_with(at, "perf") &&
             strcmp(at, PYTHON_OPTION) != 0))
            return true;
        last = at;
    }
    return variable(switcher, "PYTHONPERFSUPPORT=") ||
           variable(switcher, "PYTHON_PERF_JIT_SUPPORT=");
}

static struct nsp_error *switch_python(struct switcher *switcher, const char *arguments,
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
    struct nsp_error *err = push(tracee, option, sizeof option);
    struct nsp_foreign_call call = {add.file->bias + add.address, {tracee->registers.rsp}, NULL};
    switcher->is_on = true;
    return pop(tracee, err ? err : nsp_tracee_call(tracee, &call, &(uint64_t){0}));
}

static struct nsp_error *switch_on(struct switcher *switcher, struct nsp_session *session, pid_t pid, enum runtime runtime)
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
    return (runtime == NODE ? switch_node : switch_python)(switcher, arguments, size);
}

void nsp_switching_start(struct nsp_session *session, pid_t pid)
{
    enum runtime runtime = runtime_of(&session->switching, pid);
    if (runtime == OTHER)
        return;
    NSP_CLEANUP(switcher_deinit)
    struct switcher switcher = {&session->switching, .tracee.memory = -1, .dump = -1};
    struct nsp_error *err = switch_on(&switcher, session, pid, runtime);
    NSP_AUTO_FREE char *path = err && err->code != ESRCH ? nsp_proc_executable(pid) : NULL;
    if (path)
        nsp_session_note(session, "the %s functions of %s have no names: %s",
                         runtime == NODE ? "JavaScript" : "Python", path, err->message);
    if (!err && switcher.is_on) {
        nsp_session_lock(session);
        NSP_PUSH(&session->switching.switched, {pid, nsp_sample_clock(), switcher.dump});
        nsp_session_unlock(session);
        switcher.dump = -1;
    }
    nsp_error_destroy(err);
}

void nsp_switching_deinit(struct nsp_switching *switching)
{
    nsp_linked_files_destroy(&switching->known);
    nsp_map_deinit(&switching->runtimes);
    nsp_map_free_values(&switching->v8_builds);
    NSP_EACH (switched, &switching->switched)
        nsp_close_slot(&switched->dump);
    NSP_RELEASE(&switching->switched);
}
