#include "record/generated/followed_map.h"

#include <errno.h>

static char *path_of(struct nsp_author *author)
{
    nsp_author_identify(author);
    return nsp_format("/tmp/perf-%d.map", author->inner_pid);
}

void nsp_followed_map_open(struct nsp_followed_map *followed, struct nsp_author *author)
{
    if (followed->reader.map || followed->is_refused)
        return;
    NSP_AUTO_FREE char *path = path_of(author);
    NSP_AUTO_CLOSE int fd = -1;
    struct nsp_error *err = nsp_author_open(author, path, 0, &fd);
    followed->is_refused = err && err->code != ENOENT;
    if (followed->is_refused)
        nsp_jit_setting_warn(author->setting, path, "lack names", err->message);
    nsp_error_destroy(err);
    /* One that this process has not written to is of an earlier one with its number. */
    if (fd < 0 || nsp_author_is_newer_than(author, fd))
        return;
    followed->reader.map = nsp_jit_map_create();
    followed->fd = fd;
    fd = -1;
}

void nsp_followed_map_read(struct nsp_followed_map *followed, const struct nsp_author *author,
                           uint64_t now)
{
    if (!followed->reader.map)
        return;
    struct nsp_bytes *bytes = &author->setting->buffer;
    for (;
         !followed->reader.has_stopped && nsp_side_file_read(followed->fd, followed->offset, bytes);
         followed->offset += bytes->count)
        nsp_perf_map_feed(&followed->reader, bytes->items, bytes->count, followed->read_ns);
    followed->fed_ns = followed->read_ns;
    if (author->setting->is_live)
        followed->read_ns = now;
    else /* A last line with no end will not get one. */
        free(nsp_perf_map_finish(&followed->reader, 0));
}

void nsp_followed_map_close(struct nsp_followed_map *followed, struct nsp_author *author)
{
    if (!followed->reader.map)
        return;
    NSP_AUTO_FREE char *fault = nsp_perf_map_finish(&followed->reader, followed->fed_ns);
    NSP_AUTO_FREE char *path = path_of(author);
    if (fault)
        nsp_jit_setting_warn(author->setting, path, "lack names", fault);
    close(followed->fd);
}
