#include "record/generated/followed_dump.h"

#include <fcntl.h>

#include "process/procfs.h"
#include "record/generated/unflushed.h"

#define MOST_STREAM_SEARCHES 8
#define KEPT_TAIL (UINT64_C(1) << 20) /* Of a dump that is freed as it is read. */

struct nsp_followed_dump *nsp_followed_dump_create(struct nsp_author *author,
                                                   struct nsp_jit_map *map, const char *path,
                                                   int fd, uint64_t ns)
{
    struct nsp_followed_dump *dump = nsp_alloc(1, sizeof *dump);
    *dump = (struct nsp_followed_dump){author, nsp_strdup(path), fd, .clock.begun_ns = ns};
    dump->reader = nsp_jitdump_create(map, &dump->clock);
    return dump;
}

static void read_unflushed(struct nsp_followed_dump *dump, uint64_t now)
{
    if (!dump->unflushed && dump->stream_searches < MOST_STREAM_SEARCHES &&
        now >= dump->next_search_ns) {
        dump->unflushed = nsp_unflushed_open(nsp_proc_live_thread(dump->author->pid), dump->fd);
        dump->next_search_ns =
            now + ((uint64_t)NSP_SIDE_SEARCH_INTERVAL_NS << dump->stream_searches++);
    }
    struct nsp_bytes *bytes = &dump->author->setting->buffer;
    uint64_t start = 0;
    if (!dump->unflushed || !nsp_unflushed_read(dump->unflushed, &start, bytes) ||
        start > dump->offset)
        return;
    size_t known = NSP_MIN(dump->offset - start, bytes->count);
    nsp_jitdump_feed(dump->reader, bytes->items + known, bytes->count - known);
    dump->offset += bytes->count - known;
    dump->whole_until = now;
}

void nsp_followed_dump_read(struct nsp_followed_dump *dump, uint64_t now)
{
    if (dump->fd < 0)
        return;
    struct nsp_bytes *bytes = &dump->author->setting->buffer;
    uint64_t begun_ns = dump->clock.begun_ns;
    dump->clock = dump->author->setting->clock;
    dump->clock.begun_ns = begun_ns;
    dump->clock.ahead_ns = dump->author->ahead_ns;
    for (; !nsp_jitdump_has_stopped(dump->reader) &&
           nsp_side_file_read(dump->fd, dump->offset, bytes);
         dump->offset += bytes->count)
        nsp_jitdump_feed(dump->reader, bytes->items, bytes->count);
    if (dump->author->setting->is_live)
        read_unflushed(dump, now);
    if (dump->is_ours && dump->offset - dump->freed > 2 * KEPT_TAIL) {
        dump->freed = dump->offset - KEPT_TAIL;
        fallocate(dump->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)dump->freed);
    }
}

bool nsp_followed_dump_is_sure(const struct nsp_followed_dump *dump, uint64_t ns)
{
    return dump->fd < 0 || (nsp_jitdump_is_prompt(dump->reader) && dump->whole_until > ns);
}

void nsp_followed_dump_close(struct nsp_followed_dump *dump)
{
    if (dump->fd < 0)
        return;
    /* A runtime that is still writing may be amid a record; one that never started has none. */
    bool is_running = dump->author->setting->is_live && nsp_proc_live_thread(dump->author->pid);
    /* Ours has been read from its buffer, so a kill costs it only what came after the last samples.
     */
    bool was_followed = dump->is_ours && dump->whole_until;
    NSP_AUTO_FREE char *fault = nsp_jitdump_fault(dump->reader, !is_running && !was_followed);
    if (fault && (dump->offset || !dump->is_ours))
        nsp_jit_setting_warn(dump->author->setting, dump->path, "lack names or have wrong ones",
                             fault);
    if (nsp_jitdump_times_are_estimated(dump->reader))
        nsp_jit_setting_warn(dump->author->setting, dump->path,
                             "have wrong names just after it changed",
                             "its clock is not the recording's, so its times are estimated");
    if (dump->is_ours && *dump->path == '/')
        nsp_side_file_remove(dump->author->root, dump->path + 1, dump->fd);
    else if (dump->is_ours) /* Or it would fill the memory of a process that runs on. */
        fcntl(dump->fd, F_ADD_SEALS, F_SEAL_GROW);
    nsp_unflushed_close(dump->unflushed);
    dump->unflushed = NULL;
    close(dump->fd);
    dump->fd = -1;
}

void nsp_followed_dump_destroy(struct nsp_followed_dump *dump)
{
    nsp_jitdump_destroy(dump->reader);
    free(dump->path);
    free(dump);
}
