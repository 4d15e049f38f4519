#include "record/sampling/live_files.h"

#include <elf.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <time.h>

#include "machine/input.h"
#include "process/descriptors.h"
#include "record/mapped_files.h"
#include "record/sampling/loaded_file.h"
#include "record/sampling/sample_event.h"

#define DELETED " (deleted)"
#define MOST_DESCRIPTORS 4096 /* Each may keep a deleted file on its disk. */

struct live_file {
    struct nsp_binary *binary;
    int fd; /* -1 once it is opened as ELF, or if it is missing. */
    struct stat status;
    bool is_mapped;
    bool is_let_go; /* For want of descriptors, so only its path can lead to it. */
};

static struct nsp_error *open_binary(void *context, const struct nsp_binary *binary,
                                     struct nsp_elf **out)
{
    struct nsp_live_files *files = context;
    struct live_file *file = nsp_map_get_pointer(&files->by_number, binary->number);
    if (!file)
        return nsp_error_create("it is not a file");
    files->spare_descriptors += file->fd >= 0;
    if (file->is_let_go)
        NSP_TRY(nsp_input_open(binary->path, &file->fd));
    if (file->fd < 0)
        return nsp_error_create("it was deleted or replaced before it could be read");
    NSP_AUTO_CLOSE int fd = file->fd;
    file->fd = -1;
    struct stat now;
    if (fstat(fd, &now) || now.st_size != file->status.st_size ||
        memcmp(&now.st_mtim, &file->status.st_mtim, sizeof now.st_mtim) != 0)
        return nsp_error_create("it was overwritten before it could be read");
    return nsp_mapped_file_open(fd, binary->path, &files->copied_bytes, out, &file->is_mapped);
}

void nsp_live_files_init(struct nsp_live_files *files, struct nsp_binaries *binaries)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    files->spare_descriptors = NSP_MIN(limit.rlim_max / 4, MOST_DESCRIPTORS);
    files->binaries = binaries;
    binaries->open = open_binary;
    binaries->context = files;
}

static int64_t ns_of(struct timespec time)
{
    return (int64_t)nsp_timespec_ns(time);
}

/* A search for the file of one mapping. */
struct search {
    uint64_t inode;
    int64_t mapped_at; /* On the files' clock. */
    int fd;
    struct stat status;
};

/* Consumes `path`. On some file systems, stat and the mapping disagree on every inode. There,
 * `by_name` lets a file pass that has not been touched since. */
static void try_path(struct search *search, char *path, bool by_name)
{
    NSP_AUTO_FREE char *owned = path;
    int fd = -1;
    if (search->fd >= 0)
        return;
    nsp_error_destroy(nsp_input_open(owned, &fd));
    const struct stat *status = &search->status;
    bool is_open = fd >= 0 && !fstat(fd, &search->status);
    bool is_untouched = is_open && ns_of(status->st_ctim) <= search->mapped_at;
    bool is_unwritten = is_untouched || (is_open && ns_of(status->st_mtim) <= search->mapped_at);
    if (is_open && status->st_ino == search->inode ? is_unwritten : by_name && is_untouched)
        search->fd = fd;
    else
        nsp_close_slot(&fd);
}

/* A library that is loaded from memfd_create, or deleted at once, may still be open. */
static void try_descriptors(struct search *search, uint32_t tid)
{
    NSP_AUTO_VECTOR struct nsp_descriptors numbers = nsp_descriptors_list((pid_t)tid);
    for (size_t i = 0; i < numbers.count && search->fd < 0; i++) {
        NSP_AUTO_FREE char *path = nsp_descriptor_path((pid_t)tid, numbers.items[i]);
        struct stat status;
        if (!stat(path, &status) && status.st_ino == search->inode)
            try_path(search, nsp_strdup(path), false);
    }
}

static struct search find_file(const struct nsp_change *change, const char *path, bool is_deleted)
{
    const struct nsp_foreign_mapping *mapping = &change->mapping;
    uint64_t now = nsp_clock_ns(CLOCK_REALTIME); /* First, so that a preemption makes it earlier. */
    uint64_t age = change->ns ? nsp_sample_clock() - change->ns : 0;
    struct search search = {.inode = mapping->inode, .mapped_at = (int64_t)(now - age), .fd = -1};
    if (!is_deleted) {
        try_path(&search, nsp_format("/proc/%u/root%s", change->tid, path), true);
        try_path(&search, nsp_strdup(path), false);
    }
    try_path(&search, nsp_format("/proc/%u/exe", change->tid), false);
    try_path(&search,
             nsp_format("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, change->tid, mapping->start,
                        mapping->end),
             false);
    if (search.fd < 0)
        try_descriptors(&search, change->tid);
    return search;
}

static uint64_t key_of_content(const char *path, const struct stat *status)
{
    NSP_AUTO_FREE char *text =
        nsp_format("%s %ju %ju %jd %" PRId64, path, (uintmax_t)status->st_dev,
                   (uintmax_t)status->st_ino, (intmax_t)status->st_size, ns_of(status->st_mtim));
    return nsp_map_key_of(text);
}

static struct live_file *add_file(struct nsp_live_files *files, const char *path,
                                  const struct search *search)
{
    struct live_file *file = nsp_alloc(1, sizeof *file);
    *file = (struct live_file){nsp_binaries_add_namesake(files->binaries, path), search->fd,
                               search->status, false, false};
    file->is_let_go = file->fd >= 0 && !files->spare_descriptors;
    if (file->is_let_go) {
        close(file->fd);
        file->fd = -1;
    }
    files->spare_descriptors -= file->fd >= 0;
    nsp_map_put(&files->by_number, file->binary->number, (uintptr_t)file);
    return file;
}

/* A 64-bit process has the same one as we do, at an address that a 32-bit one cannot have. */
static void identify_vdso(struct nsp_foreign_mapping *mapping, struct nsp_binaries *binaries)
{
    if (mapping->start <= UINT32_MAX) {
        mapping->binary = nsp_binaries_add(binaries, "[vdso32]", NULL, "");
        return;
    }
    uint64_t own = getauxval(AT_SYSINFO_EHDR);
    if (own && !mapping->binary->elf)
        nsp_error_destroy(nsp_mapped_vdso_open(getpid(), own, own + mapping->end - mapping->start,
                                               &mapping->binary->elf));
    mapping->offset = 0;
}

void nsp_live_files_identify(struct nsp_live_files *files, struct nsp_change *change)
{
    struct nsp_foreign_mapping *mapping = &change->mapping;
    if (!strcmp(mapping->binary->path, "[vdso]"))
        identify_vdso(mapping, files->binaries);
    if (!mapping->inode || *mapping->binary->path != '/')
        return;
    NSP_AUTO_FREE char *path = nsp_strdup(mapping->binary->path);
    char *tail = path + strlen(path) - NSP_MIN(strlen(path), strlen(DELETED));
    bool is_deleted = !strcmp(tail, DELETED);
    if (is_deleted)
        *tail = '\0';
    struct search search = find_file(change, path, is_deleted);
    uint64_t name = nsp_map_key_of(path) + mapping->inode;
    struct live_file *file = NULL;
    if (search.fd >= 0) {
        uint64_t content = key_of_content(path, &search.status);
        file = nsp_map_get_pointer(&files->by_content, content);
        if (file)
            close(search.fd);
        else
            nsp_map_put(&files->by_content, content,
                        (uintptr_t)(file = add_file(files, path, &search)));
    } else if (is_deleted && nsp_map_get(&files->by_name, name)) {
        file = nsp_map_get_pointer(&files->by_name, name);
    } else {
        search.fd = nsp_loaded_file_rebuild((pid_t)change->tid, mapping->start, mapping->inode);
        if (search.fd >= 0)
            fstat(search.fd, &search.status);
        file = add_file(files, path, &search);
    }
    nsp_map_put(&files->by_name, name, (uintptr_t)file);
    mapping->binary = file->binary;
}

void nsp_live_files_check(struct nsp_live_files *files)
{
    NSP_EACH_ENTRY (entry, &files->by_number) {
        struct live_file *file = nsp_entry_pointer(entry);
        if (file->is_mapped && file->binary->elf && !file->binary->why_missing &&
            nsp_mapped_file_was_overwritten(file->binary->elf, &file->status))
            file->binary->why_missing = nsp_strdup("it was overwritten during the run");
    }
}

void nsp_live_files_deinit(struct nsp_live_files *files)
{
    NSP_EACH_ENTRY (entry, &files->by_number)
        nsp_close_slot(&((struct live_file *)nsp_entry_pointer(entry))->fd);
    nsp_map_free_values(&files->by_number);
    nsp_map_deinit(&files->by_content);
    nsp_map_deinit(&files->by_name);
}
