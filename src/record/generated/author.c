#include "record/generated/author.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "process/descriptors.h"
#include "process/procfs.h"

#define FILE_CLOCK_LAG_NS 50000000 /* Files are dated by a coarse clock. */

static int64_t monotonic_offset(pid_t pid)
{
    NSP_AUTO_FREE char *text = nsp_proc_read(pid, "timens_offsets", NULL);
    char *at = text ? strstr(text, "monotonic") : NULL;
    int64_t seconds = at ? strtoll(at + strlen("monotonic"), &at, 10) : 0;
    return at ? seconds * NSP_SECOND_NS + strtoll(at, NULL, 10) : 0;
}

/* The earliest date that a file can have if it was written when `clock` read `ns`. */
static int64_t date_of(clockid_t clock, uint64_t ns)
{
    /* First, so that a preemption makes it earlier. */
    uint64_t date = nsp_clock_ns(CLOCK_REALTIME);
    return (int64_t)(date - nsp_clock_ns(clock) + ns) - FILE_CLOCK_LAG_NS;
}

static int64_t start_date(const struct nsp_author *author)
{
    uint64_t ns = 0;
    return nsp_proc_start_time(author->pid, &ns) ? date_of(CLOCK_BOOTTIME, ns)
                                                 : date_of(CLOCK_MONOTONIC, author->born_ns);
}

/* A process that has gone is taken to have been like its parent, or else like us. */
void nsp_author_identify(struct nsp_author *author)
{
    const struct nsp_jit_setting *setting = author->setting;
    if (author->is_identified)
        return;
    author->is_identified = true;
    author->root = -1;
    const struct nsp_author *parent = author->parent;
    uid_t user = parent && parent->is_identified ? parent->trust.users[0] : geteuid();
    author->inner_pid = author->pid;
    pid_t thread = setting->is_live ? nsp_proc_live_thread(author->pid) : 0;
    struct nsp_task_status status;
    if (setting->is_live && nsp_task_status_read(author->pid, &status)) {
        user = status.user;
        author->inner_pid = status.inner_tid ? status.inner_tid : author->pid;
    }
    author->started_unix_ns = setting->is_live ? start_date(author) : 0;
    author->trust =
        (struct nsp_side_trust){.users = {setting->is_live ? user : setting->owner, user}};
    NSP_AUTO_FREE char *root = nsp_format("/proc/%d/root", thread);
    if (thread) {
        author->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        author->ahead_ns = monotonic_offset(thread) - monotonic_offset(getpid());
    }
    if (author->root < 0)
        author->root = open(setting->root ? setting->root : "/", O_PATH | O_CLOEXEC);
}

struct nsp_error *nsp_author_open(struct nsp_author *author, const char *path, uint64_t inode,
                                  int *fd)
{
    nsp_author_identify(author);
    const struct nsp_jit_setting *setting = author->setting;
    struct nsp_side_trust trust = author->trust;
    struct nsp_task_status status;
    if (!setting->is_live)
        trust.inode = inode; /* A recording does not say who ran it. */
    else if (nsp_task_status_read(author->pid, &status))
        trust.users[0] = status.user; /* It may have given up its privileges meanwhile. */
    struct nsp_error *err =
        nsp_side_file_open(author->root, path + strspn(path, "/"), false, &trust, fd);
    if (!err || err->code != ENOENT || !setting->beside)
        return err;
    nsp_error_destroy(err);
    NSP_AUTO_FREE char *moved = nsp_format("%s/%s", setting->beside, basename(path));
    return nsp_side_file_open(AT_FDCWD, moved, false, &trust, fd);
}

int nsp_author_open_by_descriptor(const struct nsp_author *author, const char *name)
{
    if (!author->setting->is_live)
        return -1;
    NSP_AUTO_VECTOR struct nsp_descriptors numbers = nsp_descriptors_list(author->pid);
    NSP_EACH (number, &numbers) {
        NSP_AUTO_FREE char *found = nsp_descriptor_file_name(author->pid, *number);
        if (!nsp_starts_with(found, name))
            continue;
        NSP_AUTO_FREE char *path = nsp_descriptor_path(author->pid, *number);
        int fd = -1;
        nsp_error_destroy(nsp_side_file_open(AT_FDCWD, path, true, &author->trust, &fd));
        return fd;
    }
    return -1;
}

bool nsp_author_is_newer_than(const struct nsp_author *author, int fd)
{
    struct stat file;
    return author->setting->is_live && fstat(fd, &file) == 0 &&
           (int64_t)nsp_timespec_ns(file.st_mtim) < author->started_unix_ns;
}

void nsp_author_close(struct nsp_author *author)
{
    if (author->is_identified)
        nsp_close_slot(&author->root);
    author->root = -1;
}
