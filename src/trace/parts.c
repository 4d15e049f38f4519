#include "trace/parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "base/file_identity.h"
#include "trace/framing.h"

enum {
    MOST_RANK_DIGITS = 9,
    MOST_PARTS = 1 << 24,
    COPIED_AT_ONCE = 1 << 18,
};

int64_t nsp_rank_of_name(const char *name)
{
    name = basename(name);
    if (!nsp_starts_with(name, NSP_RANK_PREFIX))
        return -1;
    const char *digits = name + strlen(NSP_RANK_PREFIX);
    size_t count = strspn(digits, "0123456789");
    return count && count <= MOST_RANK_DIGITS && !digits[count] ? strtoll(digits, NULL, 10) : -1;
}

static int by_rank(const void *left, const void *right)
{
    const struct nsp_trace_place *a = left, *b = right;
    int64_t first = nsp_rank_of_name(a->name), second = nsp_rank_of_name(b->name);
    return first != second ? NSP_COMPARE(first, second) : strcmp(a->name, b->name);
}

static struct nsp_error *add_folder(struct nsp_trace_places *places, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return nsp_error_system(errno, "cannot open %s", path);
    struct nsp_trace_places found = {0};
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (nsp_rank_of_name(entry->d_name) < 0)
            continue;
        char *member = nsp_format("%s%s%s", path, slash, entry->d_name);
        /* One that cannot be read is listed all the same, so that views name it. */
        struct stat status;
        bool readable = !stat(member, &status) && S_ISREG(status.st_mode) && !access(member, R_OK);
        NSP_PUSH(&found, {member, nsp_strdup(member), 0, readable ? (uint64_t)status.st_size : 0});
    }
    closedir(folder);
    if (!found.count)
        return nsp_error_create(
            "%s is not a nanospan trace: it is a directory with no " NSP_RANK_PREFIX "N files",
            path);
    NSP_SORT(&found, by_rank);
    NSP_ABSORB(places, &found);
    return NULL;
}

static struct nsp_error *add_merged(struct nsp_trace_places *places, const char *path,
                                    struct nsp_trace_file *file)
{
    struct nsp_chunk chunk = {0};
    NSP_TRY(nsp_trace_file_read(file, NSP_TRACE_HEADER_SIZE, NSP_CHUNK_PARTS, &chunk));
    struct nsp_reader *list = &chunk.blocks[0];
    uint64_t offset = chunk.next;
    do {
        uint64_t size = nsp_read_uleb(list);
        const char *name = nsp_read_string(list);
        if (list->failed || places->count >= MOST_PARTS)
            return nsp_error_create("an entry is invalid");
        size = NSP_MIN(size, nsp_trace_file_size(file) - offset);
        NSP_PUSH(places, {nsp_strdup(path), nsp_strdup(name), offset, size});
        offset += size;
    } while (nsp_reader_left(list));
    return NULL;
}

struct nsp_error *nsp_trace_places_add(struct nsp_trace_places *places, const char *path,
                                       bool *is_joined)
{
    struct stat status;
    bool is_folder = !stat(path, &status) && S_ISDIR(status.st_mode);
    struct nsp_trace_file *file = NULL;
    if (!is_folder)
        NSP_TRY(nsp_trace_file_open(path, &file));
    bool is_merged = file && nsp_trace_file_is_merged(file);
    if (is_joined)
        *is_joined = is_folder || is_merged;
    if (is_folder)
        return add_folder(places, path);
    struct nsp_error *err = is_merged ? add_merged(places, path, file) : NULL;
    if (!is_merged)
        NSP_PUSH(places, {nsp_strdup(path), nsp_strdup(path), 0, nsp_trace_file_size(file)});
    nsp_trace_file_close(file);
    return err ? nsp_error_wrap(err, "%s has a damaged list of parts", path) : NULL;
}

void nsp_trace_places_deinit(struct nsp_trace_places *places)
{
    NSP_EACH (place, places) {
        free(place->path);
        free(place->name);
    }
    NSP_RELEASE(places);
}

bool nsp_trace_includes(const char *path, const struct stat *file)
{
    NSP_CLEANUP(nsp_trace_places_deinit) struct nsp_trace_places members = {0};
    nsp_error_destroy(add_folder(&members, path));
    NSP_EACH (member, &members)
        if (nsp_path_leads_to(member->path, file))
            return true;
    return nsp_path_leads_to(path, file);
}

/* False if their list is too long. */
static bool start_merged(const struct nsp_trace_places *places, struct nsp_bytes *start)
{
    NSP_AUTO_VECTOR struct nsp_bytes list = {0};
    NSP_EACH (place, places) {
        nsp_put_uleb(&list, place->size);
        nsp_put_string(&list, place->name);
    }
    NSP_CLEANUP(nsp_packer_deinit) struct nsp_packer packer = {0};
    nsp_put_trace_header(start);
    return nsp_put_chunk(start, &packer, NSP_CHUNK_PARTS,
                         &(struct nsp_block){&list, NSP_PACK_REPEATS}, 1);
}

static struct nsp_error *copy_part(const struct nsp_trace_place *place, FILE *stream, char *buffer,
                                   struct nsp_progress *progress)
{
    NSP_AUTO_CLOSE int fd = open(place->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    for (uint64_t done = 0; done < place->size && !ferror(stream);) {
        ssize_t count = fd < 0 ? -1
                               : pread(fd, buffer, NSP_MIN(place->size - done, COPIED_AT_ONCE),
                                       (off_t)(place->offset + done));
        if (count < 0)
            return nsp_error_system(errno, "cannot read %s", place->path);
        if (!count)
            return nsp_error_create("%s shrank while it was being merged", place->path);
        fwrite(buffer, 1, (size_t)count, stream);
        done += (uint64_t)count;
        nsp_progress_add(progress, (uint64_t)count);
    }
    return NULL;
}

struct nsp_error *nsp_trace_places_merge(const struct nsp_trace_places *places, FILE *stream,
                                         struct nsp_progress *progress, uint64_t *size)
{
    NSP_AUTO_VECTOR struct nsp_bytes start = {0};
    if (!start_merged(places, &start))
        return nsp_error_create("there are too many parts for one file");
    *size = start.count;
    NSP_EACH (place, places)
        *size += place->size;
    nsp_progress_begin(progress, *size);
    fwrite(start.items, 1, start.count, stream);
    NSP_AUTO_FREE char *buffer = nsp_alloc(COPIED_AT_ONCE, 1);
    NSP_EACH (place, places)
        NSP_TRY(copy_part(place, stream, buffer, progress));
    return NULL;
}
