#include "process/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/reader.h"

/* Of /proc/PID/stat, as proc(5) numbers them. */
enum {
    NAME_FIELD = 2,
    STATE_FIELD = 3,
    START_FIELD = 22,
    CPU_FIELD = 39,
};

/* Stops early only once it has `enough` bytes. */
static char *read_start(pid_t pid, const char *name, size_t enough, size_t *size)
{
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/%s", pid, name);
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct nsp_bytes text = {0};
    for (ssize_t got = 1; got > 0 && text.count < enough; text.count += (size_t)got) {
        NSP_RESERVE(&text, 8192);
        got = fd < 0 ? -1 : read(fd, text.items + text.count, text.capacity - text.count - 1);
        if (got < 0) {
            free(text.items);
            return NULL;
        }
    }
    text.items[text.count] = '\0';
    if (size)
        *size = text.count;
    return (char *)text.items;
}

char *nsp_proc_read(pid_t pid, const char *name, size_t *size)
{
    return read_start(pid, name, SIZE_MAX, size);
}

/* Returns whether the kernel had added one. */
static bool cut_deleted_mark(char *path)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);
    if (length < sizeof mark || strcmp(path + length - strlen(mark), mark) != 0)
        return false;
    path[length - strlen(mark)] = '\0';
    return true;
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static bool parse_mapping(char *line, struct nsp_mapping *mapping)
{
    char *fields[5];
    for (size_t i = 0; i < NSP_LENGTH(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    char *dash = NULL;
    mapping->start = strtoull(fields[0], &dash, 16);
    mapping->end = strtoull(dash + (*dash == '-'), NULL, 16);
    mapping->readable = strchr(fields[1], 'r');
    mapping->executable = strchr(fields[1], 'x');
    mapping->writable = strchr(fields[1], 'w');
    mapping->shared = strchr(fields[1], 's');
    mapping->offset = strtoull(fields[2], NULL, 16);
    mapping->inode = strtoull(fields[4], NULL, 10);
    mapping->replaced = line && cut_deleted_mark(line);
    mapping->path = line ? line + strspn(line, " ") : "";
    return true;
}

static struct nsp_error *read_maps(pid_t pid, size_t enough, struct nsp_maps *maps)
{
    size_t size = 0;
    nsp_maps_deinit(maps);
    maps->text = read_start(pid, "maps", enough, &size);
    if (!maps->text)
        return nsp_error_system(errno, "reading its memory map");
    maps->is_partial = size >= enough;
    char *rest = maps->text;
    for (char *line; (line = strsep(&rest, "\n")) && rest;) { /* The last may be cut short. */
        struct nsp_mapping mapping;
        if (parse_mapping(line, &mapping))
            NSP_PUSH(maps, mapping);
    }
    return NULL;
}

struct nsp_error *nsp_maps_read(pid_t pid, struct nsp_maps *maps)
{
    return read_maps(pid, SIZE_MAX, maps);
}

static bool has_later_file(const struct nsp_maps *maps, uint64_t address)
{
    const struct nsp_mapping *own = nsp_maps_find(maps, address);
    for (const struct nsp_mapping *later = own; own && later <= &NSP_LAST(maps); later++)
        if (later->inode && later->inode != own->inode)
            return true;
    return false;
}

struct nsp_error *nsp_maps_read_through(pid_t pid, uint64_t address, struct nsp_maps *maps)
{
    for (size_t enough = 2048;; enough *= 4) {
        NSP_TRY(read_maps(pid, enough, maps));
        if (!maps->is_partial || has_later_file(maps, address))
            return NULL;
    }
}

void nsp_maps_deinit(struct nsp_maps *maps)
{
    free(maps->text);
    NSP_RELEASE(maps);
}

const struct nsp_mapping *nsp_maps_find(const struct nsp_maps *maps, uint64_t address)
{
    size_t at = nsp_last_at_most(maps->items, maps->count, sizeof *maps->items, address);
    return maps->count && address >= maps->items[at].start && address < maps->items[at].end
               ? &maps->items[at]
               : NULL;
}

bool nsp_maps_is_in_libc(const struct nsp_maps *maps, uint64_t address)
{
    const struct nsp_mapping *mapping = nsp_maps_find(maps, address);
    const char *name = mapping ? basename(mapping->path) : "";
    return nsp_starts_with(name, "libc.so") || nsp_starts_with(name, "libc-2.") ||
           nsp_starts_with(name, "libpthread") || nsp_starts_with(name, "ld-musl-");
}

void nsp_maps_add(struct nsp_maps *maps, uint64_t start, uint64_t size)
{
    NSP_RESERVE(maps, 1);
    size_t place = maps->count++;
    for (; place && maps->items[place - 1].start > start; place--)
        maps->items[place] = maps->items[place - 1];
    maps->items[place] = (struct nsp_mapping){.start = start, .end = start + size, .path = ""};
}

uint64_t nsp_maps_take_near(struct nsp_maps *maps, uint64_t start, uint64_t end, uint64_t size)
{
    /* The reach stops short of where AddressSanitizer's shadow starts above a non-PIE program. */
    const uint64_t reach = 0x7f000000;
    const uint64_t stack_room = 1U << 28;
    uint64_t lowest = NSP_MAX(end > reach ? end - reach : 0, 1U << 17);
    uint64_t highest = start + reach;
    uint64_t best = 0;
    for (size_t i = 0; i < maps->count; i++) {
        const struct nsp_mapping *above = &maps->items[i];
        uint64_t bottom = NSP_MAX(i ? above[-1].end : 0, lowest);
        uint64_t top = above->start - (strcmp(above->path, "[stack]") == 0 ? stack_room : 0);
        top = NSP_MIN(top, highest) & PAGE_MASK;
        /* The top of a gap, since a heap grows up from its bottom. Just below the module is best.
         */
        if (top >= bottom + size && (top <= start || !best))
            best = top - size;
    }
    if (best)
        nsp_maps_add(maps, best, size);
    return best;
}

char *nsp_proc_executable(pid_t pid)
{
    NSP_AUTO_FREE char *link = nsp_format("/proc/%d/exe", pid);
    char path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof path);
    char *copy = length < 0 ? NULL : nsp_format("%.*s", (int)length, path);
    if (copy)
        cut_deleted_mark(copy);
    return copy;
}

bool nsp_proc_shares_namespace(pid_t pid, const char *kind)
{
    NSP_AUTO_FREE char *our_path = nsp_format("/proc/self/ns/%s", kind);
    NSP_AUTO_FREE char *its_path = nsp_format("/proc/%d/ns/%s", pid, kind);
    struct stat ours;
    struct stat its;
    return stat(our_path, &ours) < 0 || (stat(its_path, &its) == 0 && its.st_ino == ours.st_ino);
}

/* The fields of its `stat` from the one of that number on, which must come after its name. For the
 * caller to free; "" if it has gone. */
static char *stat_from(pid_t tid, int wanted)
{
    /* The process's own entry would add up all its threads. */
    NSP_AUTO_FREE char *name = nsp_format("task/%d/stat", tid);
    NSP_AUTO_FREE char *text = nsp_proc_read(tid, name, NULL);
    const char *at = text ? strrchr(text, ')') : NULL;
    for (int field = NAME_FIELD; at && field < wanted; field++)
        at = strchr(at + 1, ' ');
    return nsp_strdup(at ? at + 1 : "");
}

/* 0 if it has gone. */
static char state_of(pid_t tid)
{
    NSP_AUTO_FREE char *fields = stat_from(tid, STATE_FIELD);
    return *fields;
}

int nsp_thread_last_cpu(pid_t tid)
{
    NSP_AUTO_FREE char *fields = stat_from(tid, CPU_FIELD);
    return *fields ? (int)strtol(fields, NULL, 10) : -1;
}

bool nsp_proc_start_time(pid_t pid, uint64_t *ns)
{
    NSP_AUTO_FREE char *fields = stat_from(pid, START_FIELD);
    *ns = strtoull(fields, NULL, 10) * (uint64_t)(NSP_SECOND_NS / sysconf(_SC_CLK_TCK));
    return *fields;
}

bool nsp_proc_is_zombie(pid_t pid)
{
    /* glibc gives each thread such a list, and its exit takes that away. Asking is far quicker. */
    void *list = NULL;
    syscall(SYS_get_robust_list, pid, &list, &(size_t){0});
    return !list && state_of(pid) == 'Z';
}

bool nsp_thread_is_alive(pid_t tid)
{
    return !strchr("ZX", state_of(tid));
}

bool nsp_thread_is_runnable(pid_t tid)
{
    return state_of(tid) == 'R';
}

bool nsp_thread_is_confined(pid_t tid)
{
    struct nsp_task_status ours = {0};
    struct nsp_task_status its = {0};
    nsp_task_status_read(getpid(), &ours);
    nsp_task_status_read(tid, &its);
    return its.seccomp_mode && (!its.seccomp_filters || its.seccomp_filters > ours.seccomp_filters);
}

pid_t nsp_proc_live_thread(pid_t pid)
{
    if (nsp_thread_is_alive(pid))
        return pid;
    NSP_AUTO_VECTOR struct nsp_pids tids = {0};
    nsp_proc_list(pid, &tids);
    NSP_EACH (tid, &tids)
        if (nsp_thread_is_alive(*tid))
            return *tid;
    return 0;
}

long nsp_kernel_setting(const char *name)
{
    char text[24] = "";
    NSP_AUTO_FREE char *path = nsp_format("/proc/sys/kernel/%s", name);
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, text, sizeof text - 1) > 0 ? strtol(text, NULL, 10) : 0;
}

uint64_t nsp_proc_auxiliary(pid_t pid, uint64_t type)
{
    size_t size = 0;
    NSP_AUTO_FREE char *vector = nsp_proc_read(pid, "auxv", &size);
    for (struct nsp_reader reader = nsp_reader_over(vector, size); nsp_reader_left(&reader);) {
        uint64_t key = nsp_read_fixed(&reader, 8);
        uint64_t value = nsp_read_fixed(&reader, 8);
        if (key == type)
            return value;
    }
    return 0;
}

/* The last number on the line that `label` opens, and how many there are. */
static long status_field(char *status, const char *label, unsigned *count)
{
    char *at = strstr(status, label);
    long value = 0;
    unsigned found = 0;
    for (at = at ? at + strlen(label) : NULL; at && *at == '\t'; found++)
        value = strtol(at + 1, &at, 10);
    if (count)
        *count = found;
    return value;
}

bool nsp_task_status_read(pid_t tid, struct nsp_task_status *status)
{
    NSP_AUTO_FREE char *text = nsp_proc_read(tid, "status", NULL);
    if (!text)
        return false;
    status->pid = (pid_t)status_field(text, "\nTgid:", NULL);
    status->parent = (pid_t)status_field(text, "\nPPid:", NULL);
    status->tracer = (pid_t)status_field(text, "\nTracerPid:", NULL);
    status->user = (uid_t)status_field(text, "\nUid:", NULL);
    status->seccomp_mode = (unsigned)status_field(text, "\nSeccomp:", NULL);
    status->inner_tid = (pid_t)status_field(text, "\nNSpid:", &status->namespaces);
    status->seccomp_filters = (unsigned)status_field(text, "\nSeccomp_filters:", NULL);
    status->locks_memory = status_field(text, "\nVmLck:", NULL) > 0;
    const char *ignored = strstr(text, "\nSigIgn:");
    status->ignored_signals = ignored ? strtoull(strchr(ignored, ':') + 1, NULL, 16) : UINT64_MAX;
    return true;
}

void nsp_proc_list(pid_t pid, struct nsp_pids *ids)
{
    NSP_AUTO_FREE char *path = pid ? nsp_format("/proc/%d/task", pid) : nsp_strdup("/proc");
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            NSP_PUSH(ids, id);
    }
    closedir(directory);
}

size_t nsp_proc_count_threads(pid_t pid)
{
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/task", pid);
    struct stat folder;
    return stat(path, &folder) < 0 ? 0 : folder.st_nlink - 2; /* Less its own name and its dot. */
}

void nsp_proc_children(pid_t pid, struct nsp_pids *children)
{
    NSP_AUTO_VECTOR struct nsp_pids all = {0};
    nsp_proc_list(0, &all);
    struct nsp_task_status status;
    NSP_EACH (other, &all)
        if (nsp_task_status_read(*other, &status) && status.parent == pid)
            NSP_PUSH(children, *other);
}
