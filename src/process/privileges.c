#include "process/privileges.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "process/procfs.h"

enum {
    /* The kernel's own limits on scripts. */
    MOST_INTERPRETERS = 5,
    SCRIPT_HEAD = 256,
};

/* The columns of the ids in /proc/PID/status. */
enum {
    REAL,
    EFFECTIVE,
    SAVED,
    FOR_FILES,
    IDS
};

/* Returns how many of the numbers after `label` it has stored. */
static size_t read_numbers(const char *status, const char *label, unsigned *numbers, size_t most)
{
    const char *at = strstr(status, label);
    size_t count = 0;
    for (at = at ? at + strlen(label) : ""; count < most; count++) {
        at += strspn(at, " \t");
        if (*at < '0' || *at > '9')
            break;
        char *end = NULL;
        numbers[count] = (unsigned)strtoul(at, &end, 10);
        at = end;
    }
    return count;
}

static bool has_only(const char *status, const char *label, unsigned id)
{
    unsigned ids[IDS] = {0};
    read_numbers(status, label, ids, IDS);
    return ids[REAL] == id && ids[EFFECTIVE] == id;
}

/* Our own `path` leads to the file. */
static bool file_grants(pid_t tid, const char *path)
{
    struct stat file;
    if (stat(path, &file))
        return false;
    bool sets_user = file.st_mode & S_ISUID;
    bool sets_group = (file.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);
    bool has_capabilities = getxattr(path, "security.capability", NULL, 0) > 0;
    struct statvfs mount;
    if (!(sets_user || sets_group || has_capabilities) ||
        (!statvfs(path, &mount) && mount.f_flag & ST_NOSUID))
        return false;
    NSP_AUTO_FREE char *status = nsp_proc_read(tid, "status", NULL);
    return status && !strstr(status, "\nNoNewPrivs:\t1") &&
           ((sets_user && !has_only(status, "\nUid:", file.st_uid)) ||
            (sets_group && !has_only(status, "\nGid:", file.st_gid)) ||
            (has_capabilities && !has_only(status, "\nUid:", 0)));
}

bool nsp_program_grants_privileges(pid_t pid)
{
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/exe", pid);
    return file_grants(pid, path);
}

/* An O_PATH descriptor of what the thread would find there, or -1. */
static int find_as(pid_t tid, const char *path)
{
    NSP_AUTO_FREE char *start = nsp_format("/proc/%d/%s", tid, *path == '/' ? "root" : "cwd");
    NSP_AUTO_CLOSE int folder = open(start, O_PATH | O_CLOEXEC);
    /* /proc/self would be ours. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_NO_MAGICLINKS | (*path == '/' ? RESOLVE_IN_ROOT : 0)};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

/* Makes `head` the path of the file's interpreter. False if it is no script. */
static bool find_interpreter(const char *path, char head[SCRIPT_HEAD + 1])
{
    struct stat file;
    NSP_AUTO_CLOSE int fd = stat(path, &file) || !S_ISREG(file.st_mode)
                                ? -1
                                : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = read(fd, head, SCRIPT_HEAD);
    if (size < 2 || memcmp(head, "#!", 2) != 0)
        return false;
    head[size] = '\0';
    char *name = head + 2 + strspn(head + 2, " \t");
    name[strcspn(name, " \t\n")] = '\0';
    memmove(head, name, strlen(name) + 1);
    return true;
}

bool nsp_exec_grants_privileges(pid_t tid, const char *path)
{
    char interpreter[SCRIPT_HEAD + 1];
    for (int depth = 0; depth <= MOST_INTERPRETERS; depth++, path = interpreter) {
        NSP_AUTO_CLOSE int place = find_as(tid, path);
        NSP_AUTO_FREE char *found = nsp_format("/proc/self/fd/%d", place);
        if (!find_interpreter(found, interpreter))
            return file_grants(tid, found);
    }
    return false;
}

struct nsp_error *nsp_refuse_borrowed_ids(void)
{
    return getuid() == geteuid() && getgid() == getegid()
               ? NULL
               : nsp_error_create("a set-user-ID or set-group-ID program cannot record, since what "
                                  "it starts would have its privileges");
}

struct nsp_error *nsp_file_rights_read(pid_t tid, struct nsp_file_rights *rights)
{
    NSP_AUTO_FREE char *status = nsp_proc_read(tid, "status", NULL);
    unsigned users[IDS], groups[IDS];
    if (!status || read_numbers(status, "\nUid:", users, IDS) < IDS ||
        read_numbers(status, "\nGid:", groups, IDS) < IDS)
        return nsp_error_system(ESRCH, "reading the ids of thread %d", tid);
    *rights = (struct nsp_file_rights){.user = users[FOR_FILES], .group = groups[FOR_FILES]};
    rights->group_count =
        read_numbers(status, "\nGroups:", rights->groups, NSP_LENGTH(rights->groups));
    return NULL;
}

void nsp_file_rights_swap(struct nsp_file_rights *rights)
{
    struct nsp_file_rights had = {0};
    if (geteuid())
        return;
    nsp_error_destroy(nsp_file_rights_read(gettid(), &had));
    int was_dumpable = prctl(PR_GET_DUMPABLE); /* A change of ids would clear it. */
    syscall(SYS_setgroups, rights->group_count, rights->groups); /* libc's is for all threads. */
    setfsgid(rights->group);
    setfsuid(rights->user);
    prctl(PR_SET_DUMPABLE, was_dumpable);
    *rights = had;
}
