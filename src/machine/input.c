#include "machine/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct nsp_error *nsp_input_open(const char *path, int *fd)
{
    struct stat entry;
    if (stat(path, &entry))
        return nsp_error_system(errno, "cannot open %s", path);
    if (!S_ISREG(entry.st_mode))
        return nsp_error_create("%s is not a regular file", path);
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return *fd < 0 ? nsp_error_system(errno, "cannot open %s", path) : NULL;
}

struct nsp_error *nsp_inputs_map(struct nsp_inputs *inputs, const char *path,
                                 struct nsp_reader *contents)
{
    NSP_AUTO_CLOSE int fd = -1;
    NSP_TRY(nsp_input_open(path, &fd));
    struct stat entry;
    if (fstat(fd, &entry))
        return nsp_error_system(errno, "cannot read %s", path);
    *contents = nsp_reader_over("", 0);
    if (!entry.st_size)
        return NULL;
    void *data = mmap(NULL, (size_t)entry.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return nsp_error_system(errno, "cannot read %s", path);
    *contents = nsp_reader_over(data, (size_t)entry.st_size);
    NSP_PUSH(inputs, *contents);
    return NULL;
}

void nsp_inputs_deinit(struct nsp_inputs *inputs)
{
    NSP_EACH (input, inputs)
        munmap((void *)input->data, input->size);
    NSP_RELEASE(inputs);
}
