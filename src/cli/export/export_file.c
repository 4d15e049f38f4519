#include "cli/export/export_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/file_identity.h"
#include "base/own_files.h"
#include "trace/output.h"
#include "trace/parts.h"
#include "trace/sniffing.h"

enum {
    PRIVATE = 0600
};

static ssize_t write_all(void *cookie, const char *data, size_t size)
{
    struct nsp_export_file *file = cookie;
    for (size_t done = 0; done < size && !file->write_error;) {
        ssize_t written = write(file->fd, data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            file->write_error = errno;
    }
    return file->write_error ? 0 : (ssize_t)size;
}

/* Such as /dev/fd/3, which must not be replaced even if it leads to a regular file. */
static bool names_descriptor(const char *path)
{
    struct stat entry;
    return (nsp_starts_with(path, "/dev/") || nsp_starts_with(path, "/proc/")) &&
           !nsp_starts_with(path, "/dev/shm/") && !lstat(path, &entry) && S_ISLNK(entry.st_mode);
}

/* A name beside the final one. The caller frees it. */
static char *sibling_path(const struct nsp_export_file *file, const char *name)
{
    NSP_AUTO_FREE char *copy = nsp_strdup(file->final_path);
    return nsp_format("%s/%s", dirname(copy), name);
}

/* The caller frees it. */
static char *path_of_descriptor(int fd)
{
    return nsp_format("/proc/self/fd/%d", fd);
}

/* With no name, where the system allows: then not even SIGKILL leaves anything behind. */
static int create_hidden(struct nsp_export_file *file)
{
    NSP_AUTO_FREE char *folder = sibling_path(file, "");
    int fd = access("/proc/self/fd", X_OK)
                 ? -1
                 : open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, PRIVATE);
    if (fd >= 0)
        return fd;
    NSP_AUTO_FREE char *path = sibling_path(file, ".nanospan-partial-XXXXXX");
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        file->temporary_path = nsp_strdup(path);
    return fd;
}

static struct nsp_error *take_descriptor(struct nsp_export_file *file, int fd)
{
    file->fd = fd;
    return fd < 0 ? nsp_error_system(errno, "cannot write %s", file->name) : NULL;
}

/* `target` is NULL if nothing is there yet. */
static struct nsp_error *open_descriptor(struct nsp_export_file *file, const char *path,
                                         const struct stat *target)
{
    struct stat output;
    bool is_descriptor = path && target && names_descriptor(path);
    /* Opening it anew would fail for a socket, and lose the place in a file. */
    if (!path ||
        (is_descriptor && !fstat(STDOUT_FILENO, &output) && nsp_is_one_file(target, &output)))
        return take_descriptor(file, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
    if (is_descriptor || (target && !S_ISREG(target->st_mode)))
        return nsp_own_file_open(path, O_WRONLY | O_APPEND, &file->fd);
    NSP_TRY(nsp_own_path_follow(path, &file->final_path));
    if (names_descriptor(file->final_path)) {
        free(file->final_path);
        file->final_path = NULL;
        return nsp_own_file_open(path, O_WRONLY | O_APPEND, &file->fd);
    }
    bool is_protected = target && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS);
    return take_descriptor(file, is_protected ? -1 : create_hidden(file));
}

static const char *path_or_null(const char *path)
{
    return path && strcmp(path, "-") != 0 ? path : NULL;
}

static bool find_target(const char *path, struct stat *target)
{
    return !(path ? stat(path, target) : fstat(STDOUT_FILENO, target));
}

bool nsp_export_is_stream(const char *path)
{
    struct stat target;
    return !path_or_null(path) || names_descriptor(path) ||
           (!stat(path, &target) && !S_ISREG(target.st_mode) && !S_ISDIR(target.st_mode));
}

struct nsp_error *nsp_export_file_check(const char *path, const char *trace_path)
{
    path = path_or_null(path);
    struct stat target;
    return find_target(path, &target) && nsp_trace_includes(trace_path, &target)
               ? nsp_error_create("cannot write %s: it is the trace itself",
                                  path ? path : "standard output")
               : NULL;
}

struct nsp_error *nsp_export_file_open_trace(struct nsp_export_file *file, const char *path,
                                             const char *trace_path)
{
    signal(SIGXFSZ, SIG_IGN); /* A limit on file size is then an error like a full disk. */
    path = path_or_null(path);
    *file = (struct nsp_export_file){.name = path ? path : "standard output"};
    struct stat target, opened;
    bool exists = find_target(path, &target);
    if (!exists && errno != ENOENT)
        return nsp_error_system(errno, "cannot write %s", file->name);
    /* A link to nowhere may be /dev/stdout, with standard output closed. */
    if (!exists && path && !lstat(path, &opened))
        return nsp_error_create("cannot write %s: it is a link to nothing", path);
    NSP_TRY(nsp_export_file_check(path, trace_path));
    NSP_TRY(open_descriptor(file, path, exists ? &target : NULL));
    file->is_regular = !fstat(file->fd, &opened) && S_ISREG(opened.st_mode);
    file->is_terminal = isatty(file->fd);
    file->stream = fopencookie(file, "w", (cookie_io_functions_t){.write = write_all});
    if (!file->stream)
        nsp_out_of_memory();
    return NULL;
}

static bool replaces_trace(const struct nsp_export_file *file)
{
    return file->final_path && nsp_is_trace_file(file->final_path);
}

struct nsp_error *nsp_export_file_open(struct nsp_export_file *file, const char *path,
                                       const char *trace_path)
{
    NSP_TRY(nsp_export_file_open_trace(file, path, trace_path));
    if (!replaces_trace(file))
        return NULL;
    return nsp_error_create("cannot write %s: it is a trace, which would be lost; to read it, name "
                            "it without -o",
                            file->name);
}

/* A link cannot replace a file, so it goes by way of a name of its own. */
static struct nsp_error *give_temporary_name(struct nsp_export_file *file)
{
    NSP_AUTO_FREE char *source = path_of_descriptor(file->fd);
    for (unsigned attempt = 0; !file->temporary_path; attempt++) {
        NSP_AUTO_FREE char *name = nsp_format(".nanospan-partial-%d-%u", getpid(), attempt);
        NSP_AUTO_FREE char *path = sibling_path(file, name);
        if (!linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW))
            file->temporary_path = nsp_strdup(path);
        else if (errno != EEXIST)
            return nsp_error_system(errno, "cannot write %s", file->name);
    }
    return NULL;
}

static void close_stream(struct nsp_export_file *file)
{
    fclose(file->stream);
    file->stream = NULL;
    if (close(file->fd) && !file->write_error)
        file->write_error = errno;
}

struct nsp_error *nsp_export_file_commit(struct nsp_export_file *file)
{
    fflush(file->stream);
    if (file->final_path && !file->write_error)
        NSP_TRY(give_temporary_name(file));
    close_stream(file);
    if (!file->write_error && replaces_trace(file))
        NSP_TRY(nsp_output_keep_earlier(file->final_path));
    if (file->final_path && !file->write_error && rename(file->temporary_path, file->final_path))
        file->write_error = errno;
    if (file->write_error && file->write_error != EPIPE)
        return nsp_error_system(file->write_error, "cannot write %s", file->name);
    free(file->temporary_path);
    file->temporary_path = NULL;
    return NULL;
}

void nsp_export_file_close(struct nsp_export_file *file)
{
    if (file->stream)
        close_stream(file);
    if (file->temporary_path)
        unlink(file->temporary_path);
    free(file->temporary_path);
    free(file->final_path);
    *file = (struct nsp_export_file){0};
}
