#include "trace/sniffing.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "trace/format.h"

/* Opening a pipe, even briefly, would be noticed at its other end. */
bool nsp_file_starts_with(const char *path, const char *magic)
{
    struct stat entry;
    if (stat(path, &entry) || !S_ISREG(entry.st_mode))
        return false;
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char start[NSP_TRACE_MAGIC_SIZE + 1] = "";
    return fd >= 0 && read(fd, start, sizeof start - 1) > 0 && nsp_starts_with(start, magic);
}

bool nsp_is_trace_file(const char *path)
{
    return nsp_file_starts_with(path, NSP_TRACE_MAGIC);
}
