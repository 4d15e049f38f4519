#include "trace/writer.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "trace/framing.h"
#include "trace/output.h"

#define FLUSH_SIZE (128U << 10)
#define INDEX_CHUNK_SIZE (64U << 10)
#define ENDING_SIZE 160 /* Framing of the last index, the directory and the end. */

/* Entries as they are stored, each offset relative to the one before. */
struct listing {
    struct nsp_bytes bytes;
    uint64_t last_offset;
};

struct nsp_writer {
    char *path;
    int fd;
    bool regular;
    uint64_t written;
    uint64_t size_rlimit;
    struct nsp_bytes buffer; /* What follows the written bytes. */
    struct listing index, directory;
    struct nsp_packer packer;
    struct nsp_error *failure;
};

struct nsp_error *nsp_writer_create(const char *path, struct nsp_writer **out)
{
    int fd = -1;
    NSP_TRY(nsp_output_open(path, &fd));
    struct nsp_writer *writer = nsp_alloc(1, sizeof *writer);
    writer->path = nsp_strdup(path);
    writer->fd = fd;
    struct stat status;
    writer->regular = !fstat(fd, &status) && S_ISREG(status.st_mode);
    struct rlimit limit;
    writer->size_rlimit =
        writer->regular && !getrlimit(RLIMIT_FSIZE, &limit) ? limit.rlim_cur : NSP_NO_LIMIT;
    nsp_put_trace_header(&writer->buffer);
    *out = writer;
    return NULL;
}

static void fail(struct nsp_writer *writer, int code)
{
    if (writer->failure)
        return;
    bool full = code == ENOSPC || code == EDQUOT;
    writer->failure =
        nsp_error_system(code, "%scannot write %s", full ? "the disk is full: " : "", writer->path);
}

void nsp_writer_flush(struct nsp_writer *writer)
{
    for (size_t done = 0; done < writer->buffer.count && !writer->failure;) {
        /* The kernel cuts a write short at the limit, but answers one that starts there with
         * SIGXFSZ. */
        if (writer->written >= writer->size_rlimit) {
            fail(writer, EFBIG);
            break;
        }
        ssize_t count = write(writer->fd, writer->buffer.items + done, writer->buffer.count - done);
        if (count > 0) {
            done += (size_t)count;
            writer->written += (size_t)count;
        } else if (!count || errno != EINTR) {
            fail(writer, count ? errno : ENOSPC);
        }
    }
    writer->buffer.count = 0;
}

/* Buffers a chunk and returns its offset, or 0 if it does not fit. */
static uint64_t put_chunk(struct nsp_writer *writer, uint32_t type, const struct nsp_block *blocks,
                          size_t count, uint64_t limit)
{
    size_t start = writer->buffer.count;
    if (nsp_put_chunk(&writer->buffer, &writer->packer, type, blocks, count) &&
        nsp_writer_size(writer) <= limit)
        return writer->written + start;
    writer->buffer.count = start;
    if (limit != NSP_NO_LIMIT)
        return 0;
    nsp_writer_flush(writer); /* What came before still opens. */
    if (!writer->failure)
        writer->failure =
            nsp_error_create("cannot write %s: a chunk would be over %u MB, as for a huge name",
                             writer->path, NSP_MAX_CHUNK_SIZE >> 20);
    return 0;
}

static void list(struct listing *listing, struct nsp_chunk_entry entry)
{
    nsp_put_uleb(&listing->bytes, entry.type);
    nsp_put_uleb(&listing->bytes, entry.offset - listing->last_offset);
    nsp_put_uleb(&listing->bytes, entry.track);
    nsp_put_uleb(&listing->bytes, entry.step);
    listing->last_offset = entry.offset;
}

static uint64_t put_listing(struct nsp_writer *writer, uint32_t type, struct listing *listing)
{
    struct nsp_block block = {&listing->bytes, NSP_PACK_REPEATS};
    uint64_t offset = put_chunk(writer, type, &block, 1, NSP_NO_LIMIT);
    listing->bytes.count = 0;
    listing->last_offset = 0;
    return offset;
}

static void put_index(struct nsp_writer *writer)
{
    uint64_t offset = put_listing(writer, NSP_CHUNK_INDEX, &writer->index);
    list(&writer->directory, (struct nsp_chunk_entry){.type = NSP_CHUNK_INDEX, .offset = offset});
}

bool nsp_writer_put(struct nsp_writer *writer, struct nsp_chunk_entry entry,
                    const struct nsp_block *blocks, size_t count, uint64_t limit)
{
    if (writer->failure)
        return true;
    entry.offset = put_chunk(writer, entry.type, blocks, count, limit);
    if (!entry.offset)
        return false;
    bool indexed = entry.type == NSP_CHUNK_TIMELINE || entry.type == NSP_CHUNK_THREAD_TREE ||
                   (entry.type >= NSP_CHUNK_PIECES && entry.type < NSP_CHUNK_TYPES);
    list(indexed ? &writer->index : &writer->directory, entry);
    if (writer->index.bytes.count >= INDEX_CHUNK_SIZE)
        put_index(writer);
    if (writer->buffer.count >= FLUSH_SIZE)
        nsp_writer_flush(writer);
    return true;
}

uint64_t nsp_writer_size(const struct nsp_writer *writer)
{
    return writer->written + writer->buffer.count + writer->index.bytes.count +
           writer->directory.bytes.count + ENDING_SIZE;
}

uint64_t nsp_writer_free_space(const struct nsp_writer *writer)
{
    struct statvfs disk;
    if (!writer->regular || fstatvfs(writer->fd, &disk) || !disk.f_blocks)
        return NSP_NO_LIMIT;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

bool nsp_writer_failed(const struct nsp_writer *writer)
{
    return writer->failure;
}

struct nsp_error *nsp_writer_finish(struct nsp_writer *writer, uint64_t *size)
{
    if (writer->index.bytes.count)
        put_index(writer);
    NSP_AUTO_VECTOR struct nsp_bytes end = {0};
    nsp_put_fixed(&end, put_listing(writer, NSP_CHUNK_DIRECTORY, &writer->directory), 8);
    put_chunk(writer, NSP_CHUNK_END, &(struct nsp_block){.bytes = &end}, 1, NSP_NO_LIMIT);
    nsp_writer_flush(writer);
    if (close(writer->fd) && errno != EINTR)
        fail(writer, errno);

    struct nsp_error *failure = writer->failure;
    *size = writer->written;
    nsp_packer_deinit(&writer->packer);
    NSP_RELEASE(&writer->buffer);
    NSP_RELEASE(&writer->index.bytes);
    NSP_RELEASE(&writer->directory.bytes);
    free(writer->path);
    free(writer);
    return failure;
}
