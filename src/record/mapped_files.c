#include "record/mapped_files.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/file_identity.h"
#include "process/memory.h"
#include "record/sites/modules.h"

#define MOST_COPIED_BYTES (256U << 20)

static int copy_file(int fd, const char *path, uint64_t *copied_bytes)
{
    struct stat file;
    if (nsp_starts_with(path, "/usr/") || fstat(fd, &file) < 0 ||
        (uint64_t)file.st_size > MOST_COPIED_BYTES - *copied_bytes)
        return -1;
    int copy = memfd_create("elf", MFD_CLOEXEC);
    if (copy >= 0 && sendfile(copy, fd, &(off_t){0}, (size_t)file.st_size) == file.st_size) {
        *copied_bytes += (uint64_t)file.st_size;
        return copy;
    }
    nsp_close_slot(&copy);
    return -1;
}

struct nsp_error *nsp_mapped_file_open(int fd, const char *path, uint64_t *copied_bytes,
                                       struct nsp_elf **out, bool *is_mapped)
{
    NSP_AUTO_CLOSE int copy = copy_file(fd, path, copied_bytes);
    *is_mapped = copy < 0;
    return nsp_elf_open(copy < 0 ? fd : copy, path, out);
}

bool nsp_mapped_file_was_overwritten(const struct nsp_elf *elf, const struct stat *file)
{
    struct stat now;
    return !stat(elf->path, &now) && nsp_is_one_file(&now, file) && !nsp_same_file(&now, file);
}

static bool has_shrunk; /* Atomic. A handler takes no argument. */

static void fill_with_zeros(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    void *page = (void *)((uintptr_t)info->si_addr & -(uintptr_t)NSP_PAGE);
    if (info->si_code == BUS_ADRERR &&
        mmap(page, NSP_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == page) {
        NSP_STORE(has_shrunk, true);
    } else {
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved;
}

void nsp_mapped_files_guard(void)
{
    NSP_STORE(has_shrunk, false);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = fill_with_zeros, .sa_flags = SA_SIGINFO},
              NULL);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

bool nsp_mapped_files_have_shrunk(void)
{
    return NSP_LOAD(has_shrunk);
}

struct nsp_error *nsp_mapped_vdso_open(pid_t tid, uint64_t start, uint64_t end,
                                       struct nsp_elf **out)
{
    NSP_AUTO_CLOSE int memory = -1;
    NSP_TRY(nsp_memory_open(tid, &memory));
    NSP_AUTO_FREE uint8_t *bytes = nsp_alloc(end - start, 1);
    NSP_TRY(nsp_memory_read(memory, start, bytes, end - start));
    return nsp_elf_open_bytes(bytes, end - start, "[vdso]", out);
}

bool nsp_mapped_file_bias(const struct nsp_elf *elf, struct nsp_range mapped, uint64_t offset,
                          uint64_t *bias)
{
    NSP_EACH (segment, &elf->segments)
        if (segment->executable && offset < segment->offset + segment->file_size &&
            segment->offset < offset + (mapped.end - mapped.start)) {
            *bias = mapped.start - offset + segment->offset - segment->address;
            return true;
        }
    return false;
}
