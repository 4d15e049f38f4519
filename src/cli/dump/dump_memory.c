#include "cli/dump/dump_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/map.h"

/* A hash table on disk. A slot is written whole, so dumps that run together need no lock. */
#define SLOTS 4096

struct slot {
    uint64_t key, id;
};

static char *file_path(void)
{
    const char *folder = getenv("XDG_RUNTIME_DIR");
    if (!folder || *folder != '/' || access(folder, W_OK))
        folder = getenv("TMPDIR");
    return nsp_format("%s/nanospan-dump-%u", folder && *folder == '/' ? folder : "/tmp", geteuid());
}

/* Sets the slot's key, and reads or writes it. One that was never written reads as zeros. */
static struct nsp_error *use_slot(const char *trace_path, size_t thread, bool writes,
                                  struct slot *slot)
{
    struct stat status;
    if (stat(trace_path, &status))
        return nsp_error_system(errno, "cannot open %s", trace_path);
    NSP_AUTO_FREE char *identity =
        nsp_format("%lu %lu %ld %ld %zu", status.st_dev, status.st_ino, status.st_mtim.tv_sec,
                   status.st_mtim.tv_nsec, thread);
    slot->key = nsp_map_key_of(identity);
    off_t offset = (off_t)(slot->key % SLOTS * sizeof *slot);

    NSP_AUTO_FREE char *path = file_path();
    NSP_AUTO_CLOSE int fd =
        open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (fd < 0 || fstat(fd, &status))
        return nsp_error_system(errno, "cannot open %s", path);
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink != 1)
        return nsp_error_create("%s is not a plain file of yours", path);
    struct slot stored = {0};
    if ((writes ? pwrite(fd, slot, sizeof *slot, offset)
                : pread(fd, &stored, sizeof stored, offset)) < 0)
        return nsp_error_system(errno, "cannot use %s", path);
    if (stored.key == slot->key)
        *slot = stored;
    return NULL;
}

struct nsp_error *nsp_dump_recall(const char *trace_path, size_t thread, uint64_t *id)
{
    struct slot slot = {.id = NSP_NO_ITEM};
    struct nsp_error *err = use_slot(trace_path, thread, false, &slot);
    *id = slot.id;
    return err;
}

struct nsp_error *nsp_dump_remember(const char *trace_path, size_t thread, uint64_t id)
{
    return use_slot(trace_path, thread, true, &(struct slot){.id = id});
}
