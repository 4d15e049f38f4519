#include "trace/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "trace/packing.h"

struct nsp_trace_file {
    int fd; /* Read, not mapped: a file that shrinks must not raise SIGBUS. */
    const struct nsp_trace_place *place; /* NULL for a whole file. */
    uint64_t size;
    uint32_t version;
    bool borrowed;
    struct nsp_bytes payload;
    struct nsp_unpacker unpacker;
};

struct nsp_error *nsp_error_in_chunk(struct nsp_error *cause, uint64_t offset)
{
    return nsp_error_wrap(cause, "chunk at byte %" PRIu64, offset);
}

static struct nsp_error *ends_early(void)
{
    struct nsp_error *err = nsp_error_create("it runs past the end of the file");
    err->code = ENODATA;
    return err;
}

/* Opening a pipe that nobody writes must not hang. */
static int open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* Leaves the bytes in `file->payload`. */
static struct nsp_error *read_range(struct nsp_trace_file *file, uint64_t offset, size_t size,
                                    struct nsp_reader *out)
{
    if (offset > file->size || size > file->size - offset)
        return ends_early();
    if (file->fd < 0)
        file->fd = open_to_read(file->place->path);
    if (file->fd < 0)
        return nsp_error_system(errno, "cannot open %s", file->place->path);
    offset += file->place ? file->place->offset : 0;
    NSP_RESERVE(&file->payload, size);
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(file->fd, file->payload.items + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (!count)
            return ends_early();
        else if (errno != EINTR)
            return nsp_error_system(errno, "cannot read");
    }
    *out = nsp_reader_over(file->payload.items, size);
    return NULL;
}

static struct nsp_error *read_header(struct nsp_trace_file *file, const char *path)
{
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status))
        return nsp_error_system(errno, "cannot open %s", path);
    if (!S_ISREG(status.st_mode))
        return nsp_error_create("%s is not a nanospan trace: it is %s", path,
                                S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    file->size = file->place ? file->place->size : (uint64_t)status.st_size;
    if (!file->size)
        return nsp_error_create("%s is not a nanospan trace: it is empty", path);

    struct nsp_reader header = {0};
    struct nsp_error *err =
        read_range(file, 0, NSP_MIN(file->size, NSP_TRACE_HEADER_SIZE), &header);
    if (err)
        return nsp_error_wrap(err, "%s", path);
    size_t magic_size = NSP_MIN(header.size, NSP_TRACE_MAGIC_SIZE);
    const uint8_t *magic = nsp_read_bytes(&header, magic_size);
    if (!magic || memcmp(magic, NSP_TRACE_MAGIC, magic_size) != 0)
        return nsp_error_create("%s is not a nanospan trace", path);
    file->version = (uint32_t)nsp_read_fixed(&header, 4);
    if (header.failed)
        return nsp_error_create("%s is cut off inside its header", path);
    if (!file->version)
        return nsp_error_create("%s is corrupt: its format version is 0", path);
    if (file->version > NSP_TRACE_VERSION)
        return nsp_error_create("%s has format version %" PRIu32
                                ", but this nanospan reads up to %d: use a newer one",
                                path, file->version, NSP_TRACE_VERSION);
    return NULL;
}

struct nsp_trace_file *nsp_trace_file_create(void)
{
    struct nsp_trace_file *file = nsp_alloc(1, sizeof *file);
    *file = (struct nsp_trace_file){.fd = -1, .version = NSP_TRACE_VERSION};
    return file;
}

static struct nsp_error *open_checked(const char *path, const struct nsp_trace_place *place,
                                      struct nsp_trace_file **out)
{
    struct nsp_trace_file *file = nsp_trace_file_create();
    file->place = place;
    file->fd = open_to_read(path);
    struct nsp_error *err = read_header(file, place ? place->name : path);
    if (err) {
        nsp_trace_file_close(file);
        return err;
    }
    *out = file;
    return NULL;
}

struct nsp_error *nsp_trace_file_open(const char *path, struct nsp_trace_file **out)
{
    return open_checked(path, NULL, out);
}

struct nsp_error *nsp_trace_file_open_place(const struct nsp_trace_place *place,
                                            struct nsp_trace_file **out)
{
    return open_checked(place->path, place, out);
}

void nsp_trace_file_rest(struct nsp_trace_file *file)
{
    nsp_close_slot(&file->fd);
    file->fd = -1;
}

void nsp_trace_file_move(struct nsp_trace_file *file, const struct nsp_trace_place *place)
{
    if (file->place && strcmp(file->place->path, place->path) != 0)
        nsp_trace_file_rest(file);
    file->place = place;
    file->size = place->size;
}

bool nsp_trace_file_is_merged(struct nsp_trace_file *file)
{
    struct nsp_reader type = {0};
    nsp_error_destroy(read_range(file, NSP_TRACE_HEADER_SIZE, 4, &type));
    return nsp_read_fixed(&type, 4) == NSP_CHUNK_PARTS;
}

struct nsp_trace_file *nsp_trace_file_borrow(const struct nsp_trace_file *file)
{
    struct nsp_trace_file *reader = nsp_trace_file_create();
    if (file->place)
        nsp_trace_file_move(reader, file->place);
    if (file->place || file->fd < 0)
        return reader;
    *reader = (struct nsp_trace_file){
        .fd = file->fd, .size = file->size, .version = file->version, .borrowed = true};
    return reader;
}

void nsp_trace_file_close(struct nsp_trace_file *file)
{
    if (!file)
        return;
    if (!file->borrowed)
        nsp_close_slot(&file->fd);
    NSP_RELEASE(&file->payload);
    nsp_unpacker_deinit(&file->unpacker);
    free(file);
}

uint64_t nsp_trace_file_size(const struct nsp_trace_file *file)
{
    return file->size;
}

uint32_t nsp_trace_file_version(const struct nsp_trace_file *file)
{
    return file->version;
}

/* Leaves the chunk's blocks packed, in `payload`. */
static struct nsp_error *read_payload(struct nsp_trace_file *file, uint64_t offset, uint32_t type,
                                      struct nsp_chunk *chunk, struct nsp_reader *payload)
{
    struct nsp_reader header = {0};
    NSP_TRY(read_range(file, offset, NSP_CHUNK_HEADER_SIZE, &header));
    *chunk = (struct nsp_chunk){.type = (uint32_t)nsp_read_fixed(&header, 4)};
    uint32_t size = (uint32_t)nsp_read_fixed(&header, 4);
    uint64_t checksum = nsp_read_fixed(&header, 8);
    if (size > NSP_MAX_CHUNK_SIZE || (type != NSP_ANY_CHUNK && chunk->type != type))
        return nsp_error_create("its header is invalid");
    NSP_TRY(read_range(file, offset + NSP_CHUNK_HEADER_SIZE, size, payload));
    if (nsp_chunk_checksum(chunk->type, payload->data, size) != checksum)
        return nsp_error_create("its checksum is wrong");
    chunk->next = offset + NSP_CHUNK_HEADER_SIZE + size;
    return NULL;
}

static struct nsp_error *read_chunk(struct nsp_trace_file *file, uint64_t offset, uint32_t type,
                                    struct nsp_chunk *chunk)
{
    struct nsp_reader payload = {0};
    NSP_TRY(read_payload(file, offset, type, chunk, &payload));
    bool known = chunk->type >= NSP_CHUNK_CATALOG && chunk->type < NSP_CHUNK_TYPES;
    return known || type == NSP_CHUNK_PARTS
               ? nsp_unpack_blocks(&file->unpacker, payload, chunk->blocks)
               : NULL;
}

struct nsp_error *nsp_trace_file_read(struct nsp_trace_file *file, uint64_t offset, uint32_t type,
                                      struct nsp_chunk *chunk)
{
    struct nsp_error *err = read_chunk(file, offset, type, chunk);
    return err ? nsp_error_in_chunk(err, offset) : NULL;
}

struct nsp_error *nsp_trace_file_verify(struct nsp_trace_file *file, struct nsp_progress *progress)
{
    nsp_progress_begin(progress, file->size);
    struct nsp_chunk chunk = {0};
    for (uint64_t at = NSP_TRACE_HEADER_SIZE; at < file->size; at = chunk.next) {
        struct nsp_reader payload = {0};
        struct nsp_error *err = read_payload(file, at, NSP_ANY_CHUNK, &chunk, &payload);
        if (err)
            return nsp_error_in_chunk(err, at);
        nsp_progress_add(progress, chunk.next - at);
    }
    return NULL;
}

uint64_t nsp_trace_file_find_directory(struct nsp_trace_file *file)
{
    struct nsp_chunk end = {0};
    struct nsp_error *err = read_chunk(file, file->size - NSP_END_CHUNK_SIZE, NSP_CHUNK_END, &end);
    uint64_t offset = err ? 0 : nsp_read_fixed(&end.blocks[0], 8);
    nsp_error_destroy(err);
    return offset;
}

struct nsp_error *nsp_trace_file_list(struct nsp_trace_file *file, uint64_t offset, uint32_t type,
                                      struct nsp_chunk_entries *entries)
{
    struct nsp_chunk chunk = {0};
    NSP_TRY(nsp_trace_file_read(file, offset, type, &chunk));
    struct nsp_reader *block = &chunk.blocks[0];
    for (uint64_t at = 0; nsp_reader_left(block);) {
        uint64_t listed_type = nsp_read_uleb(block);
        uint64_t distance = nsp_read_uleb(block);
        uint64_t track = nsp_read_uleb(block);
        uint64_t step = nsp_read_uleb(block);
        /* Offsets rise towards the listing's own, which bounds the number of entries. */
        if (block->failed || listed_type > UINT32_MAX || distance >= offset - at ||
            distance < (at ? NSP_CHUNK_HEADER_SIZE : NSP_TRACE_HEADER_SIZE))
            return nsp_error_in_chunk(nsp_error_create("an entry is invalid"), offset);
        at += distance;
        NSP_PUSH(entries, (struct nsp_chunk_entry){(uint32_t)listed_type, track, step, at});
    }
    return NULL;
}
