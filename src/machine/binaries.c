#include "machine/binaries.h"

#include <elf.h>
#include <errno.h>
#include <sys/auxv.h>

#include "machine/input.h"

#define VDSO "[vdso]"

static struct nsp_binary *create_binary(struct nsp_binaries *binaries, const char *path,
                                        const char *copy, const char *build_id)
{
    struct nsp_binary *binary = nsp_alloc(1, sizeof *binary);
    *binary = (struct nsp_binary){.path = nsp_strdup(path),
                                  .copy = copy ? nsp_strdup(copy) : NULL,
                                  .build_id = nsp_strdup(build_id),
                                  .number = (uint32_t)binaries->all.count};
    NSP_PUSH(&binaries->all, binary);
    return binary;
}

struct nsp_binary *nsp_binaries_add_namesake(struct nsp_binaries *binaries, const char *path)
{
    return create_binary(binaries, path, NULL, "");
}

struct nsp_binary *nsp_binaries_add(struct nsp_binaries *binaries, const char *path,
                                    const char *copy, const char *build_id)
{
    NSP_AUTO_FREE char *name = nsp_format("%s\n%s\n%s", path, copy ? copy : "", build_id);
    uint64_t key = nsp_map_key_of(name);
    struct nsp_binary *binary = nsp_map_get_pointer(&binaries->by_name, key);
    if (binary)
        return binary;
    binary = create_binary(binaries, path, copy, build_id);
    nsp_map_put(&binaries->by_name, key, (uintptr_t)binary);
    return binary;
}

/* perf pads a short id with zeros, and cuts a long one. For a file with none, LLDB makes up four
 * bytes. */
static bool is_same_build(const char *wanted, const char *found)
{
    if (!*found)
        return strlen(wanted) <= 8;
    return !strncmp(wanted, found, NSP_MIN(strlen(wanted), strlen(found)));
}

/* Consumes `elf`. */
static struct nsp_error *adopt(struct nsp_binary *binary, struct nsp_elf *elf)
{
    if (is_same_build(binary->build_id, elf->build_id)) {
        binary->elf = elf;
        return NULL;
    }
    struct nsp_error *err =
        nsp_error_create("%s has build id %s, not %s", elf->path,
                         *elf->build_id ? elf->build_id : "none", binary->build_id);
    nsp_elf_destroy(elf);
    return err;
}

static struct nsp_error *adopt_file(struct nsp_binary *binary, const char *path)
{
    NSP_AUTO_CLOSE int fd = -1;
    NSP_TRY(nsp_input_open(path, &fd));
    struct nsp_elf *elf = NULL;
    NSP_TRY(nsp_elf_open(fd, path, &elf));
    return adopt(binary, elf);
}

static struct nsp_error *adopt_own_vdso(struct nsp_binary *binary)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return nsp_error_create("this machine has no vDSO");
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    struct nsp_elf *elf = NULL;
    NSP_TRY(nsp_elf_open_bytes(header, size, "this machine's vDSO", &elf));
    return adopt(binary, elf);
}

/* Keeps the first reason, unless a later file is there but will not do. */
static void note_failure(struct nsp_error **reason, struct nsp_error *err)
{
    if (*reason && (!err || (*reason)->code != ENOENT || err->code == ENOENT)) {
        nsp_error_destroy(err);
        return;
    }
    nsp_error_destroy(*reason);
    *reason = err;
}

/* Consumes `path`. */
static void try_file(struct nsp_binary *binary, char *path, struct nsp_error **reason)
{
    if (path && !binary->elf)
        note_failure(reason, adopt_file(binary, path));
    free(path);
}

/* Where `perf record` and `perf archive` keep a copy; NULL if nowhere. */
static char *cached_path(const struct nsp_binary *binary, const char *name)
{
    const char *home = secure_getenv("HOME"), *id = binary->build_id;
    return home && strlen(id) > 2
               ? nsp_format("%s/.debug/.build-id/%.2s/%s/%s", home, id, id + 2, name)
               : NULL;
}

static struct nsp_error *find(const struct nsp_binaries *binaries, struct nsp_binary *binary)
{
    const char *path = binary->path;
    struct nsp_error *reason = NULL;
    if (!strcmp(path, VDSO) && !binary->copy) {
        if (*binary->build_id || binaries->same_kernel)
            reason = adopt_own_vdso(binary);
        else
            reason = nsp_error_create("it is another kernel's");
        try_file(binary, cached_path(binary, "vdso"), &reason);
        return reason;
    }
    if (!binary->copy && (*path != '/' || path[1] == '/')) /* Such as [heap] and //anon. */
        return nsp_error_create("it is not a file");
    try_file(binary, binary->copy ? nsp_strdup(binary->copy) : NULL, &reason);
    if (*path == '/')
        try_file(binary, nsp_format("%s%s", binaries->root ? binaries->root : "", path), &reason);
    try_file(binary, cached_path(binary, "elf"), &reason);
    return reason;
}

const struct nsp_elf *nsp_binaries_open(const struct nsp_binaries *binaries,
                                        struct nsp_binary *binary)
{
    if (binary->elf || binary->why_missing)
        return binary->elf;
    struct nsp_error *reason = binaries->open
                                   ? binaries->open(binaries->context, binary, &binary->elf)
                                   : find(binaries, binary);
    if (!binary->elf)
        binary->why_missing = nsp_strdup(reason ? reason->message : "");
    nsp_error_destroy(reason);
    return binary->elf;
}

void nsp_binaries_deinit(struct nsp_binaries *binaries)
{
    NSP_EACH (slot, &binaries->all) {
        struct nsp_binary *binary = *slot;
        nsp_elf_destroy(binary->elf);
        free(binary->path);
        free(binary->copy);
        free(binary->build_id);
        free(binary->why_missing);
        free(binary);
    }
    NSP_RELEASE(&binaries->all);
    nsp_map_deinit(&binaries->by_name);
}
