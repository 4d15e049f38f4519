#include "process/launch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "process/privileges.h"
#include "process/tracee.h"

enum {
    NOT_EXECUTABLE = 126,
    NOT_FOUND = 127
};

static _Noreturn void become(char *const *command, int channel)
{
    char go = 0;
    if (read(channel, &go, 1) == 1) {
        execvp(command[0], command);
        int code = errno;
        send(channel, &code, sizeof code, MSG_NOSIGNAL);
    }
    _exit(NOT_FOUND);
}

void nsp_launch_cancel(pid_t pid)
{
    kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

/* False if it ended first. */
static bool await_exec(pid_t pid)
{
    for (;;) {
        int status = 0;
        pid_t tid = 0;
        if (waitpid(pid, &status, 0) < 0) {
            if (errno == EINTR)
                continue;
            return false;
        }
        if (!WIFSTOPPED(status) || nsp_tracee_has_execed(pid, status, &tid))
            return WIFSTOPPED(status);
        nsp_tracee_pass_stop(pid, status, false);
    }
}

char *nsp_find_in_path(const char *name)
{
    if (strchr(name, '/') || !getenv("PATH"))
        return NULL;
    NSP_AUTO_FREE char *folders = nsp_strdup(getenv("PATH"));
    char *rest = folders;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        char *path = nsp_format("%s/%s", *folder ? folder : ".", name);
        struct stat file;
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

/* The kernel withholds a program's privileges while an unprivileged tracer watches. */
static bool has_lost_privileges(pid_t pid, const char *name)
{
    if (geteuid() == 0)
        return false;
    NSP_AUTO_FREE char *running = nsp_proc_executable(pid);
    if (running)
        return nsp_program_grants_privileges(pid);
    NSP_AUTO_FREE char *path = nsp_find_in_path(name); /* A file that we may run, but not read. */
    return nsp_exec_grants_privileges(getpid(), path ? path : name);
}

static struct nsp_error *explain_failure(const char *name, int channel, int *status)
{
    int code = 0;
    if (recv(channel, &code, sizeof code, MSG_DONTWAIT) != sizeof code)
        return nsp_error_create("%s ended before it started", name);
    *status = code == ENOENT ? NOT_FOUND : NOT_EXECUTABLE;
    if (code == ENOENT && !strchr(name, '/'))
        return nsp_error_create("cannot run %s: not found in PATH%s", name,
                                access(name, X_OK) == 0 ? " (write ./ before it for the one here)"
                                                        : "");
    if (code == ENOENT && access(name, F_OK) == 0)
        return nsp_error_create("cannot run %s: its interpreter or dynamic loader is missing",
                                name);
    return nsp_error_system(code, "cannot run %s", name);
}

struct nsp_error *nsp_launch(char *const *command, pid_t *pid, int *status)
{
    NSP_TRY(nsp_refuse_borrowed_ids());
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return nsp_error_system(errno, "cannot start %s", command[0]);
    NSP_AUTO_CLOSE int channel = ends[0];
    *pid = fork();
    if (*pid == 0) {
        close(channel);
        become(command, ends[1]);
    }
    int code = errno;
    close(ends[1]);
    if (*pid < 0)
        return nsp_error_system(code, "cannot start %s", command[0]);
    signal(SIGCHLD, SIG_DFL); /* If we inherited SIG_IGN, exit statuses would vanish. */

    struct nsp_error *err = nsp_tracee_watch_exec(*pid);
    if (err) {
        nsp_launch_cancel(*pid);
        return nsp_error_wrap(err,
                              "cannot trace %s (it needs kernel.yama.ptrace_scope at 0 or 1, a "
                              "container that allows ptrace, and no debugger that follows forks)",
                              command[0]);
    }
    send(channel, "", 1, MSG_NOSIGNAL);
    if (!await_exec(*pid))
        return explain_failure(command[0], channel, status);
    if (has_lost_privileges(*pid, command[0])) {
        nsp_launch_cancel(*pid);
        return nsp_error_create("cannot trace %s: " NSP_IS_PRIVILEGED
                                ", which it would lose; record it as root",
                                command[0]);
    }
    return NULL;
}

void nsp_launch_drop_descriptors(void)
{
    NSP_AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        /* Our own are all close-on-exec. */
        if (entry->d_name[0] == '.' || fd == STDERR_FILENO || fcntl(fd, F_GETFD) != 0)
            continue;
        if (fd > STDERR_FILENO || dup2(nothing, fd) < 0)
            close(fd);
    }
    closedir(directory);
}
