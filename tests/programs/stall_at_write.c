/* Preloaded into a recorder, this stops it just before it first writes to a process's memory. */
#include "program.h"

#include <signal.h>
#include <sys/syscall.h>

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
    static bool has_stalled;
    char link[64], path[64] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!has_stalled && readlink(link, path, sizeof path - 1) > 0 &&
        !strcmp(basename(path), "mem")) {
        has_stalled = true;
        raise(SIGSTOP);
    }
    return syscall(SYS_pwrite64, fd, data, size, offset);
}
