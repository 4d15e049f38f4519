/* Has Node.js write a jitdump that nobody else sees. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "binary/lookup.h"
#include "process/calls.h"
#include "process/memory.h"
#include "record/generated/node_options.h"
#include "record/generated/switcher.h"
#include "record/generated/v8_files.h"
#include "text/text.h"

#define SET_V8_FLAGS "_ZN2v82V818SetFlagsFromStringEPKc"
#define V8_FLAGS "--perf-prof --interpreted-frames-native-stack"
/* Without batches, every function that is hot enough to be inlined has baseline code, whose
 * positions tell whose the inlined lines are. Before Node.js 16 there is no such flag. */
#define BATCH_FLAG "baseline_batch_compilation"
#define FIXED_DUMP_PATH "./jit-%d.dump" /* Before Node.js 22, which has a flag for the folder. */
#define HIGH_DESCRIPTOR 200 /* Out of the way, so that the program's own keep their numbers. */

struct v8_build {
    uint64_t fixed_path; /* Its link-time address, or 0. */
    bool has_path_flag;
    bool has_batches;
};

static const struct v8_build *examine(struct nsp_switching *switching,
                                      const struct nsp_linked_file *v8)
{
    struct v8_build *build = nsp_map_get_pointer(&switching->v8_builds, (uintptr_t)v8);
    if (build)
        return build;
    build = nsp_alloc(1, sizeof *build);
    nsp_map_put(&switching->v8_builds, (uintptr_t)v8, (uintptr_t)build);
    build->fixed_path = nsp_elf_find_string(v8->elf, ".rodata", FIXED_DUMP_PATH);
    build->has_path_flag =
        !build->fixed_path && nsp_elf_find_string(v8->elf, ".rodata", "perf_prof_path");
    build->has_batches = nsp_elf_find_string(v8->elf, ".rodata", BATCH_FLAG);
    nsp_elf_page_out(v8->elf);
    return build;
}

/* Gives it a file in memory, which it can open as /dev/fd/NUMBER. */
static struct nsp_error *create_file(struct nsp_switcher *switcher, const char *name,
                                     bool stays_empty, uint64_t *number)
{
    struct nsp_tracee *tracee = &switcher->tracee;
    NSP_AUTO_FREE char *link = nsp_format("/proc/%d/root/dev/fd", tracee->pid);
    NSP_AUTO_FREE char *proc = nsp_format("/proc/%d/root/proc/self", tracee->pid);
    if (lstat(link, &(struct stat){0}) < 0 || lstat(proc, &(struct stat){0}) < 0)
        return nsp_error_create("it sees no /dev/fd");
    uint64_t low = 0;
    NSP_TRY(nsp_switcher_create_file(tracee, name, &low));
    nsp_v8_files_add(&switcher->switching->v8_files, tracee->pid, low);
    if (stays_empty)
        nsp_error_destroy(nsp_tracee_syscall(tracee, "fcntl", SYS_fcntl,
                                             (uint64_t[6]){low, F_ADD_SEALS, F_SEAL_GROW}, NULL));
    *number = low;
    nsp_error_destroy(nsp_tracee_syscall(
        tracee, "fcntl", SYS_fcntl, (uint64_t[6]){low, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR}, number));
    return *number == low ? nsp_tracee_restore(tracee) : nsp_switcher_close(tracee, low);
}

/* It would write to its working directory, so the string at `path` is changed. */
static struct nsp_error *replace_dump_path(struct nsp_switcher *switcher, uint64_t path)
{
    struct nsp_tracee *tracee = &switcher->tracee;
    NSP_AUTO_FREE char *name = nsp_format("jit-%d.dump", tracee->pid);
    uint64_t number = 0;
    NSP_TRY(create_file(switcher, name, false, &number));
    NSP_AUTO_FREE char *its = nsp_format("/dev/fd/%lu", number);
    if (strlen(its) > strlen(FIXED_DUMP_PATH))
        return nsp_error_create("it has too many files open");
    NSP_TRY(nsp_switcher_take_file(switcher, number));
    return nsp_memory_write(tracee->memory, path, its, strlen(its) + 1);
}

static struct nsp_error *create_dump(struct nsp_switcher *switcher)
{
    struct nsp_tracee *tracee = &switcher->tracee;
    uint64_t number = 0;
    NSP_TRY(nsp_tracee_syscall(tracee, "creating its jitdump", SYS_openat,
                               (uint64_t[6]){(uint64_t)AT_FDCWD, tracee->registers.rsp,
                                             O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600},
                               &number));
    nsp_v8_files_add(&switcher->switching->v8_files, tracee->pid, number);
    struct nsp_error *err = nsp_switcher_take_file(switcher, number);
    nsp_error_destroy(nsp_tracee_syscall(tracee, "close", SYS_close, (uint64_t[6]){number}, NULL));
    return err;
}

/* Newer versions follow no link to their dump, and end the process if they cannot open it. So it is
 * a real file, which is made in advance, and which V8 removes as it opens it. */
static struct nsp_error *choose_dump_folder(struct nsp_switcher *switcher, char **flags)
{
    static const char *const folders[] = {"/tmp", "/var/tmp", "/dev/shm"};
    struct nsp_tracee *tracee = &switcher->tracee;
    struct nsp_task_status status = {0};
    nsp_task_status_read(tracee->pid, &status);
    char *path = switcher->result.path;
    struct nsp_error *err = nsp_error_create("it has no folder for its jitdump");
    for (size_t i = 0; err && switcher->result.file < 0 && i < NSP_LENGTH(folders); i++) {
        NSP_AUTO_FREE char *folder = nsp_format("/proc/%d/root%s", tracee->pid, folders[i]);
        struct statvfs system;
        if (statvfs(folder, &system) < 0 || system.f_flag & ST_NOEXEC)
            continue;
        snprintf(path, sizeof switcher->result.path, "%s/jit-%d.dump", folders[i],
                 status.inner_tid ? status.inner_tid : tracee->pid);
        nsp_error_destroy(err);
        err = nsp_switcher_push(tracee, path, strlen(path) + 1);
        err = nsp_switcher_pop(tracee, err ? err : create_dump(switcher));
        if (!err)
            nsp_text_append(flags, " ", "--perf-prof-delete-file --perf-prof-path=%s", folders[i]);
    }
    return err;
}

struct nsp_error *nsp_switch_node(struct nsp_switcher *switcher, const char *arguments, size_t size)
{
    struct nsp_node_wishes wishes =
        nsp_node_wishes_read(arguments, size, nsp_switcher_variable(switcher, "NODE_OPTIONS="));
    if (wishes.forbids)
        return NULL;
    NSP_TRY(nsp_switcher_run_loader(switcher));
    struct nsp_linked_function set = nsp_linked_export(&switcher->loading.files, SET_V8_FLAGS, "");
    if (!set.file)
        return nsp_error_create("it does not export V8's functions");
    const struct v8_build *build = examine(switcher->switching, set.file);
    if (!build->fixed_path && !build->has_path_flag)
        return nsp_error_create("its V8 is of a kind that is not known");
    /* A dump brings a log with it. If that is no regular file, V8 writes it to standard output. */
    uint64_t log = 0;
    NSP_TRY(wishes.keeps_log ? NULL : create_file(switcher, NSP_V8_LOG_NAME, true, &log));
    NSP_AUTO_FREE char *flags = nsp_strdup(V8_FLAGS);
    if (!wishes.keeps_log)
        nsp_text_append(&flags, " ", "--no-logfile-per-isolate --logfile=/dev/fd/%lu", log);
    if (!wishes.has_dump)
        NSP_TRY(build->fixed_path ? replace_dump_path(switcher, set.file->bias + build->fixed_path)
                                  : choose_dump_folder(switcher, &flags));
    if (build->has_batches)
        nsp_text_append(&flags, " ", "--no-" BATCH_FLAG);
    struct nsp_foreign_call call = {.function = set.file->bias + set.address, .text = flags};
    return nsp_tracee_call(&switcher->tracee, &call, &(uint64_t){0});
}
