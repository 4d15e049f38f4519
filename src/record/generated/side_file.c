#include "record/generated/side_file.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file_identity.h"

#define READ_SIZE (1 << 20)

static struct nsp_error *judge(const struct stat *file, const struct nsp_side_trust *trust)
{
    if (S_ISLNK(file->st_mode))
        return nsp_error_create("it is a symbolic link");
    if (!S_ISREG(file->st_mode))
        return nsp_error_create("it is not a regular file");
    if (trust->inode && file->st_ino == trust->inode)
        return NULL;
    if (file->st_uid != trust->users[0] && file->st_uid != trust->users[1])
        return nsp_error_create("it belongs to user %u, not to user %u", file->st_uid,
                                trust->users[0]);
    return file->st_nlink > 1 ? nsp_error_create("it is a hard link") : NULL;
}

struct nsp_error *nsp_side_file_open(int folder, const char *path, bool is_proc_link,
                                     const struct nsp_side_trust *trust, int *fd)
{
    /* It is judged before it is really opened, which a device might act on. */
    NSP_AUTO_CLOSE int place =
        openat(folder, path, O_PATH | O_CLOEXEC | (is_proc_link ? 0 : O_NOFOLLOW));
    struct stat file;
    if (place < 0 || fstat(place, &file) < 0)
        return nsp_error_system(errno, "it cannot be opened");
    NSP_TRY(judge(&file, trust));
    NSP_AUTO_FREE char *judged = nsp_format("/proc/self/fd/%d", place);
    *fd = open(judged, O_RDONLY | O_CLOEXEC);
    return *fd < 0 ? nsp_error_system(errno, "it cannot be opened") : NULL;
}

bool nsp_side_file_read(int fd, uint64_t offset, struct nsp_bytes *bytes)
{
    bytes->count = 0;
    NSP_RESERVE(bytes, READ_SIZE);
    ssize_t size = pread(fd, bytes->items, READ_SIZE, (off_t)offset);
    bytes->count = size > 0 ? (size_t)size : 0;
    return bytes->count;
}

void nsp_side_file_remove(int folder, const char *name, int fd)
{
    struct stat named, opened;
    if (fstatat(folder, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && fstat(fd, &opened) == 0 &&
        nsp_is_one_file(&named, &opened))
        unlinkat(folder, name, 0);
}
