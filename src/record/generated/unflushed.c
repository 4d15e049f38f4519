#include "record/generated/unflushed.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file_identity.h"
#include "binary/lookup.h"
#include "process/descriptors.h"
#include "process/memory.h"
#include "record/target.h"

#define MOST_STREAMS 4096
#define LARGEST_BUFFER (16 << 20)

struct nsp_unflushed {
    pid_t pid;
    int memory;
    int fd;          /* Ours, which is borrowed. */
    int its_fd;      /* The process's. */
    uint64_t stream; /* The address of its FILE. */
};

/* The fields of a FILE, whose layout is part of glibc's ABI. */
struct stream {
    uint64_t start, next_byte, end;
    uint64_t chain;
    int fd;
};

static bool read_exactly(int memory, uint64_t address, void *data, size_t size)
{
    return pread(memory, data, size, (off_t)address) == (ssize_t)size;
}

static bool read_stream(int memory, uint64_t address, struct stream *stream)
{
    union {
        struct _IO_FILE file; /* NOLINT: a copy of another process's, and never used as one. */
        char bytes[sizeof(struct _IO_FILE)];
    } copy;
    if (!read_exactly(memory, address, copy.bytes, sizeof copy.bytes))
        return false;
    *stream = (struct stream){(uintptr_t)copy.file._IO_write_base,
                              (uintptr_t)copy.file._IO_write_ptr, (uintptr_t)copy.file._IO_buf_end,
                              (uintptr_t)copy.file._chain, copy.file._fileno};
    return true;
}

/* The address of the head of its list of streams, or 0. */
static uint64_t find_list(pid_t pid)
{
    NSP_CLEANUP(nsp_target_deinit) struct nsp_target target = {.pid = pid};
    nsp_error_destroy(nsp_maps_read(pid, &target.maps));
    uint64_t list = 0;
    NSP_EACH (mapping, &target.maps) {
        if (list || !mapping->executable || !nsp_maps_is_in_libc(&target.maps, mapping->start))
            continue;
        struct nsp_elf *libc = nsp_target_open_library(&target, mapping);
        uint64_t bias = 0, address = libc ? nsp_elf_find_export(libc, "_IO_list_all") : 0;
        if (address && nsp_mapping_bias(libc, mapping, &bias))
            list = bias + address;
        nsp_elf_destroy(libc);
    }
    return list;
}

static bool leads_to(pid_t pid, int its_fd, const struct stat *file)
{
    NSP_AUTO_FREE char *path = nsp_descriptor_path(pid, its_fd);
    return nsp_path_leads_to(path, file);
}

struct nsp_unflushed *nsp_unflushed_open(pid_t pid, int fd)
{
    NSP_AUTO_CLOSE int memory = -1;
    nsp_error_destroy(nsp_memory_open(pid, &memory));
    uint64_t list = memory < 0 ? 0 : find_list(pid), address = 0;
    struct stat file;
    if (!list || fstat(fd, &file) < 0 || !read_exactly(memory, list, &address, sizeof address))
        return NULL;
    struct stream stream;
    for (unsigned i = 0; i < MOST_STREAMS && read_stream(memory, address, &stream); i++) {
        if (leads_to(pid, stream.fd, &file)) {
            struct nsp_unflushed found = {pid, memory, fd, stream.fd, address};
            memory = -1;
            return nsp_duplicate(&found, sizeof found);
        }
        address = stream.chain;
    }
    return NULL;
}

void nsp_unflushed_close(struct nsp_unflushed *unflushed)
{
    if (unflushed)
        close(unflushed->memory);
    free(unflushed);
}

static bool file_ends_with(int fd, uint64_t size, const struct nsp_bytes *bytes)
{
    NSP_AUTO_FREE uint8_t *tail = nsp_alloc(bytes->count, 1);
    return size >= bytes->count && read_exactly(fd, size - bytes->count, tail, bytes->count) &&
           !memcmp(tail, bytes->items, bytes->count);
}

/* The file grows during a write, but the writer's position moves only at its end. */
static bool has_written(const struct nsp_unflushed *unflushed, uint64_t size)
{
    NSP_AUTO_FREE char *name = nsp_format("fdinfo/%d", unflushed->its_fd);
    NSP_AUTO_FREE char *text = nsp_proc_read(unflushed->pid, name, NULL);
    return text && nsp_starts_with(text, "pos:") &&
           strtoull(text + strlen("pos:"), NULL, 10) == size;
}

bool nsp_unflushed_read(const struct nsp_unflushed *unflushed, uint64_t *offset,
                        struct nsp_bytes *bytes)
{
    struct stat before, after;
    struct stream stream;
    if (fstat(unflushed->fd, &before) < 0 ||
        !read_stream(unflushed->memory, unflushed->stream, &stream) ||
        stream.fd != unflushed->its_fd || stream.next_byte - stream.start > LARGEST_BUFFER ||
        (stream.end && stream.next_byte == stream.end)) /* Full, so it may be half written. */
        return false;
    *offset = (uint64_t)before.st_size;
    bytes->count = 0;
    NSP_RESERVE(bytes, stream.next_byte - stream.start);
    bytes->count = stream.next_byte - stream.start;
    /* A flush writes first and resets the pointers after, so the bytes may be in the file already.
     */
    return !bytes->count ||
           (read_exactly(unflushed->memory, stream.start, bytes->items, bytes->count) &&
            !fstat(unflushed->fd, &after) && after.st_size == before.st_size &&
            has_written(unflushed, *offset) && !file_ends_with(unflushed->fd, *offset, bytes));
}
