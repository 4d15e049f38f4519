#include "trace/rank_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/own_files.h"
#include "trace/parts.h"
#include "trace/sniffing.h"

/* A job's mark is created by its first rank, and is empty until the folder has been cleared. */
#define MARK ".job-"

/* `rank-3`, or a name that the recorder makes from that: `rank-3.old` or `rank-3.1`. */
static bool is_trace(const char *name)
{
    static const char start[] = NSP_RANK_PREFIX, digits[] = "0123456789";
    size_t length = nsp_starts_with(name, start) ? strspn(name + strlen(start), digits) : 0;
    const char *rest = length ? name + strlen(start) + length : NULL;
    return rest && (!*rest || !strcmp(rest, ".old") ||
                    (*rest == '.' && !rest[1 + strspn(rest + 1, digits)]));
}

/* Lists a folder's traces, and its marks other than `except`. If that is "", a folder with no mark
 * has none. A user's other files are never touched. */
static void list_earlier(const char *path, const char *except, struct nsp_strings *names)
{
    DIR *folder = opendir(path);
    bool is_marked = false;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        bool is_mark = nsp_starts_with(entry->d_name, MARK) && strcmp(entry->d_name, except) != 0;
        if (is_mark || is_trace(entry->d_name))
            NSP_PUSH(names, nsp_strdup(entry->d_name));
        is_marked |= is_mark;
    }
    if (folder)
        closedir(folder);
    if (!is_marked && !*except)
        nsp_strings_release(names);
}

static bool is_own_folder(const char *path)
{
    struct stat entry;
    return !lstat(path, &entry) && S_ISDIR(entry.st_mode) && !nsp_entry_is_planted(path, &entry);
}

struct nsp_error *nsp_old_trace_remove(const char *path)
{
    struct stat entry;
    if (!lstat(path, &entry) && S_ISREG(entry.st_mode) && entry.st_size && !access(path, R_OK) &&
        !nsp_is_trace_file(path))
        return nsp_error_create("keeping the earlier output would replace %s, which is not a "
                                "trace; move that, or give -o another name",
                                path);
    (void)unlink(path);
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings names = {0};
    if (is_own_folder(path))
        list_earlier(path, "", &names);
    NSP_EACH (name, &names) {
        NSP_AUTO_FREE char *file = nsp_format("%s/%s", path, *name);
        (void)unlink(file);
    }
    if (names.count)
        (void)rmdir(path);
    return NULL;
}

static struct nsp_error *move_earlier(const char *path, const struct nsp_strings *names)
{
    NSP_AUTO_FREE char *old = nsp_format("%s.old", path);
    if (!names->count)
        return NULL;
    NSP_TRY(nsp_old_trace_remove(old));
    NSP_TRY(nsp_own_folder_make(old, NULL));
    NSP_EACH (name, names) {
        NSP_AUTO_FREE char *from = nsp_format("%s/%s", path, *name);
        NSP_AUTO_FREE char *to = nsp_format("%s/%s", old, *name);
        if (rename(from, to) && errno != ENOENT)
            return nsp_error_system(errno, "cannot keep the existing %s as %s", from, to);
    }
    return NULL;
}

struct nsp_error *nsp_rank_folder_set_aside(const char *path)
{
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings names = {0};
    if (is_own_folder(path))
        list_earlier(path, "", &names);
    NSP_TRY(move_earlier(path, &names));
    if (names.count)
        (void)rmdir(path);
    return NULL;
}

/* Neither link nor unlink takes a folder, so a rank that comes late cannot move the new one. */
static struct nsp_error *make_folder(const char *path, const char *spare)
{
    struct stat entry;
    bool leads_to_folder = !stat(path, &entry) && S_ISDIR(entry.st_mode);
    if (!leads_to_folder && (!link(path, spare) || errno == EEXIST))
        (void)unlink(path);
    return nsp_own_folder_make(path, NULL);
}

static struct nsp_error *clear(const char *path, const char *mark, const char *spare)
{
    NSP_AUTO_FREE char *old = nsp_format("%s.old", path);
    if (!access(spare, F_OK)) {
        NSP_TRY(nsp_old_trace_remove(old));
        if (rename(spare, old))
            return nsp_error_system(errno, "cannot keep the existing %s as %s", path, old);
    }
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings names = {0};
    list_earlier(path, basename(mark), &names);
    return move_earlier(path, &names);
}

/* Opening the mark anew makes a network file system look at it again. */
static void await_clearing(const char *mark)
{
    enum {
        FIRST_NAP_US = 500,
        LONGEST_NAP_US = 100000,
        MOST_NAPS = 300 /* The first rank may have died. */
    };
    for (unsigned naps = 0, nap = FIRST_NAP_US; naps < MOST_NAPS; naps++) {
        NSP_AUTO_CLOSE int fd = open(mark, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        char byte = 0;
        if (fd < 0 || read(fd, &byte, 1))
            return;
        usleep(nap);
        nap = NSP_MIN(2 * nap, LONGEST_NAP_US);
    }
}

struct nsp_error *nsp_rank_folder_join(const char *path, const char *job, bool *is_first)
{
    NSP_AUTO_FREE char *spare = nsp_format("%s.old.%s", path, job);
    NSP_TRY(make_folder(path, spare));
    NSP_AUTO_FREE char *mark = nsp_format("%s/" MARK "%s", path, job);
    NSP_AUTO_CLOSE int fd = nsp_own_file_create(mark);
    *is_first = fd >= 0;
    if (fd < 0 && errno != EEXIST)
        return nsp_error_system(errno, "cannot write in %s", path);
    if (fd < 0) {
        await_clearing(mark);
        return NULL;
    }
    struct nsp_error *err = clear(path, mark, spare);
    if (write(fd, "\n", 1) != 1 && !err)
        err = nsp_error_system(errno, "cannot write in %s", path);
    return err;
}
