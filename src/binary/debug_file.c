/* Finds a separate debug file where GDB would, on this machine only. */
#include <fcntl.h>
#include <stdatomic.h>
#include <zlib.h>

#include "binary/elf_files.h"

#define DEBUG_ROOT "/usr/lib/debug"

/* Build ids decide where both files have one, which saves reading the whole candidate. */
static bool belongs_to(const struct nsp_elf *elf, const struct nsp_elf_image *candidate,
                       const uint32_t *crc)
{
    NSP_AUTO_FREE char *id = nsp_elf_image_build_id(candidate);
    if (*id && *elf->build_id)
        return !strcmp(id, elf->build_id);
    return crc && *crc == crc32_z(0, candidate->data, candidate->size);
}

/* Consumes `path`. */
static bool try_path(const struct nsp_elf *elf, char *path, const uint32_t *crc,
                     struct nsp_elf_image *image)
{
    /* Opening a FIFO of that name must not hang. */
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    free(path);
    if (fd < 0)
        return false;
    nsp_error_destroy(nsp_elf_image_init(image, fd));
    /* A link may bear the stripped file's own name, and so lead back to it. */
    const struct nsp_elf_image *own = &elf->files->main;
    if (image->handle && memcmp(&image->header, &own->header, sizeof own->header) != 0 &&
        belongs_to(elf, image, crc))
        return true;
    nsp_elf_image_deinit(image);
    return false;
}

static bool try_build_id(const struct nsp_elf *elf, struct nsp_elf_image *image)
{
    const char *id = elf->build_id;
    return strlen(id) > 2 &&
           try_path(elf, nsp_format(DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2), NULL,
                    image);
}

static bool try_link(const struct nsp_elf *elf, struct nsp_elf_image *image)
{
    const struct nsp_elf_image *own = &elf->files->main;
    struct nsp_reader link =
        nsp_elf_image_contents(own, nsp_elf_image_section(own, ".gnu_debuglink"));
    const char *name = nsp_read_string(&link);
    nsp_read_bytes(&link, -link.offset & 3);
    uint32_t crc = (uint32_t)nsp_read_fixed(&link, 4);
    if (link.failed || !*name || strchr(name, '/'))
        return false;

    NSP_AUTO_FREE char *folder = realpath(elf->path, NULL);
    char *slash = folder ? strrchr(folder, '/') : NULL;
    if (!slash)
        return false;
    *slash = '\0';
    return try_path(elf, nsp_format("%s/%s", folder, name), &crc, image) ||
           try_path(elf, nsp_format("%s/.debug/%s", folder, name), &crc, image) ||
           try_path(elf, nsp_format(DEBUG_ROOT "%s/%s", folder, name), &crc, image);
}

const struct nsp_elf_image *nsp_elf_debug_file(const struct nsp_elf *elf)
{
    struct nsp_elf_image *known = atomic_load(&elf->files->debug);
    if (!known) {
        struct nsp_elf_image *found = nsp_alloc(1, sizeof *found);
        if (!try_build_id(elf, found))
            try_link(elf, found);
        if (atomic_compare_exchange_strong(&elf->files->debug, &known, found)) {
            known = found;
        } else {
            nsp_elf_image_deinit(found);
            free(found);
        }
    }
    return known->handle ? known : NULL;
}
