#include "record/replace/linked_files.h"

#include <errno.h>
#include <fcntl.h>

#include "process/link_map.h"
#include "record/target.h"

struct nsp_error *nsp_linked_file_get(struct nsp_linked_files *known, int fd, const char *path,
                                      struct nsp_linked_file **out)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return nsp_error_system(errno, "cannot open %s", path);
    NSP_EACH (file, known)
        if (nsp_same_file(&(*file)->file, &status)) {
            *out = *file;
            return NULL;
        }
    struct nsp_elf *elf = NULL;
    NSP_TRY(nsp_elf_open(fd, path, &elf));
    struct nsp_linked_file *file = *out = nsp_alloc(1, sizeof *file);
    *file = (struct nsp_linked_file){.file = status, .elf = elf};
    nsp_exports_init(&file->exports, elf);
    NSP_PUSH(known, file);
    return NULL;
}

void nsp_linked_files_destroy(struct nsp_linked_files *known)
{
    NSP_EACH (file, known) {
        nsp_map_free_values(&(*file)->inlinings);
        nsp_functions_deinit(&(*file)->functions);
        nsp_exports_deinit(&(*file)->exports);
        nsp_elf_destroy((*file)->elf);
        free(*file);
    }
    NSP_RELEASE(known);
}

/* Appends the file of `mapping`, if it has code. */
static struct nsp_error *add(struct nsp_linked_files *known, const struct nsp_target *target,
                             const struct nsp_mapping *mapping, struct nsp_linked_files *files)
{
    NSP_AUTO_CLOSE int fd = nsp_target_open_file(target, mapping, !files->count);
    struct nsp_linked_file *file = NULL;
    struct nsp_error *err = nsp_linked_file_get(known, fd, mapping->path, &file);
    if (!file)
        return err;
    NSP_EACH (code, &target->maps)
        if (code->executable && code->inode == mapping->inode &&
            !strcmp(code->path, mapping->path) && nsp_mapping_bias(file->elf, code, &file->bias)) {
            file->inode = mapping->inode;
            NSP_PUSH(files, file);
            break;
        }
    return NULL;
}

struct nsp_error *nsp_linked_files_list(struct nsp_linked_files *known, pid_t pid, int memory,
                                        struct nsp_linked_files *files)
{
    NSP_CLEANUP(nsp_target_deinit) struct nsp_target target = {.pid = pid};
    NSP_TRY(nsp_maps_read(pid, &target.maps));
    NSP_AUTO_FREE char *executable = nsp_proc_executable(pid);
    files->count = 0;
    NSP_EACH (mapping, &target.maps)
        if (executable && !files->count && !strcmp(mapping->path, executable))
            NSP_TRY(add(known, &target, mapping, files));
    if (!files->count)
        return nsp_error_create("its program cannot be found in its memory");
    struct nsp_linked_file *program = files->items[0];
    program->is_program = true;
    NSP_AUTO_VECTOR struct nsp_load_order libraries = {0};
    if (program->elf->debug_slot)
        nsp_link_map_read(memory, program->bias + program->elf->debug_slot, &target.maps,
                          &libraries);
    NSP_EACH (library, &libraries) /* One that cannot be read has no names to offer. */
        nsp_error_destroy(add(known, &target, *library, files));
    return NULL;
}

const struct nsp_functions *nsp_linked_functions(struct nsp_linked_file *file)
{
    if (!file->functions.elf)
        nsp_functions_init(&file->functions, file->elf, false);
    return &file->functions;
}

struct nsp_linked_function nsp_linked_export(const struct nsp_linked_files *files,
                                             const char *symbol, const char *version)
{
    NSP_EACH (file, files) {
        const struct nsp_symbol *found = nsp_exports_find(&(*file)->exports, symbol, version);
        if (found)
            return (struct nsp_linked_function){*file, found->address, found->name,
                                                found->is_resolver};
    }
    return (struct nsp_linked_function){0};
}
