#include "trace/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file_identity.h"
#include "base/own_files.h"
#include "trace/rank_folder.h"

static bool is_stream(mode_t mode)
{
    return S_ISCHR(mode) || S_ISFIFO(mode);
}

/* Links such as /dev/stdout are followed to a stream, unless another user could have planted them.
 */
static bool leads_to_stream(const char *path, const struct stat *entry)
{
    if (!S_ISLNK(entry->st_mode))
        return is_stream(entry->st_mode);
    struct stat target;
    return !nsp_entry_is_planted(path, entry) && !stat(path, &target) && is_stream(target.st_mode);
}

/* A blocking open would wait for ever for a pipe's reader, while the command stands still. */
static struct nsp_error *open_when_read(const char *path, int *fd)
{
    enum {
        TRIES = 300,
        PAUSE_US = 10000
    };
    for (int try = 1;; try++) {
        struct nsp_error *err = nsp_own_file_open(path, O_WRONLY | O_NONBLOCK, fd);
        if (!err || err->code != ENXIO)
            return err;
        nsp_error_destroy(err);
        if (try == TRIES)
            return nsp_error_create("cannot write a trace to %s: nothing is reading from it", path);
        usleep(PAUSE_US);
    }
}

static struct nsp_error *open_stream(const char *path, int *out)
{
    int fd = -1;
    NSP_TRY(open_when_read(path, &fd));
    struct stat opened;
    if (fstat(fd, &opened) || !is_stream(opened.st_mode) || fcntl(fd, F_SETFL, 0)) {
        close(fd);
        return nsp_error_create("%s was replaced while it was being opened", path);
    }
    *out = fd;
    return NULL;
}

/* Renaming /dev/stdout would harm the whole system. */
static bool links_to_descriptor(const char *path)
{
    char start[sizeof "/proc/" - 1];
    return readlink(path, start, sizeof start) == sizeof start &&
           !memcmp(start, "/proc/", sizeof start);
}

struct nsp_error *nsp_output_keep_earlier(const char *path)
{
    NSP_AUTO_FREE char *old = nsp_format("%s.old", path);
    /* A rename that replaces a file makes ext4 write the renamed one out first, which is slow. */
    NSP_TRY(nsp_old_trace_remove(old));
    if (rename(path, old))
        return nsp_error_system(errno, "cannot keep the existing %s as %s", path, old);
    return NULL;
}

static struct nsp_error *set_aside(const char *path, const struct stat *entry)
{
    if (S_ISDIR(entry->st_mode))
        return nsp_error_system(EISDIR, "cannot create %s", path);
    if (!S_ISREG(entry->st_mode) && (!S_ISLNK(entry->st_mode) || links_to_descriptor(path)))
        return nsp_error_create("cannot write a trace to %s: name a file or a pipe", path);
    return nsp_output_keep_earlier(path);
}

struct nsp_error *nsp_output_open(const char *path, int *fd)
{
    struct stat entry;
    NSP_TRY(nsp_rank_folder_set_aside(path));
    if (!lstat(path, &entry)) {
        if (leads_to_stream(path, &entry))
            return open_stream(path, fd);
        NSP_TRY(set_aside(path, &entry));
    }
    *fd = nsp_own_file_create(path);
    return *fd < 0 ? nsp_error_system(errno, "cannot create %s", path) : NULL;
}

static bool is_same_entry(const char *path, const struct stat *entry)
{
    struct stat now;
    return !lstat(path, &now) && nsp_is_one_file(&now, entry);
}

void nsp_output_try(struct nsp_output_trial *trial, const char *path)
{
    *trial = (struct nsp_output_trial){0};
    trial->existed = !lstat(path, &trial->entry);
    if (trial->existed && leads_to_stream(path, &trial->entry))
        return;
    trial->path = path;
    trial->old = nsp_format("%s.old", path);
    trial->older = nsp_format("%s.old.%d", path, getpid());
    /* A second name, since nsp_output_open is about to remove the first. */
    trial->has_older = trial->existed && !link(trial->old, trial->older);
}

void nsp_output_confirm(struct nsp_output_trial *trial)
{
    if (trial->has_older)
        (void)unlink(trial->older);
    free(trial->old);
    free(trial->older);
    *trial = (struct nsp_output_trial){0};
}

void nsp_output_undo(struct nsp_output_trial *trial)
{
    if (trial->path && !trial->existed)
        (void)unlink(trial->path);
    else if (trial->path && is_same_entry(trial->old, &trial->entry))
        (void)rename(trial->old, trial->path);
    if (trial->path && trial->has_older && is_same_entry(trial->path, &trial->entry))
        (void)rename(trial->older, trial->old);
    nsp_output_confirm(trial);
}
