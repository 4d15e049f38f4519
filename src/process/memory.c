#include "process/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

struct nsp_error *nsp_memory_open(pid_t pid, int *memory)
{
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/mem", pid);
    *memory = open(path, O_RDWR | O_CLOEXEC);
    return *memory < 0 ? nsp_error_system(errno, "opening its memory") : NULL;
}

/* A record lock ends with us, whatever children we leave. Closing any descriptor of its file ends
 * it too, so it is on one that nothing else here opens. */
struct nsp_error *nsp_memory_claim(pid_t tid, int *claim)
{
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/task/%d/mem", tid, tid);
    struct flock whole = {.l_type = F_WRLCK};
    *claim = open(path, O_RDWR | O_CLOEXEC);
    if (*claim < 0 || fcntl(*claim, F_SETLK, &whole) == 0 || (errno != EAGAIN && errno != EACCES))
        return NULL;
    return nsp_error_create("another nanospan came first");
}

static struct nsp_error *check(ssize_t done, size_t size, const char *action, uint64_t address)
{
    if (done == (ssize_t)size)
        return NULL;
    /* The file is empty once the process has ended. */
    int code = done < 0 ? errno : (done ? EIO : ESRCH);
    return nsp_error_system(code, "%s its memory at %#" PRIx64, action, address);
}

struct nsp_error *nsp_memory_read(int memory, uint64_t address, void *data, size_t size)
{
    return check(pread(memory, data, size, (off_t)address), size, "reading", address);
}

struct nsp_error *nsp_memory_write(int memory, uint64_t address, const void *data, size_t size)
{
    return check(pwrite(memory, data, size, (off_t)address), size, "writing", address);
}

char *nsp_memory_read_string(int memory, uint64_t address)
{
    char text[PATH_MAX];
    ssize_t got = pread(memory, text, sizeof text, (off_t)address);
    return nsp_format("%.*s", got < 0 ? 0 : (int)got, text);
}
