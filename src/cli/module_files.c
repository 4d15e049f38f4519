#include "cli/module_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "binary/elf.h"

static struct nsp_elf *open_module(const struct nsp_trace_module *module)
{
    /* The trace may name anything, such as a device. */
    struct stat status;
    if (!*module->build_id || stat(module->path, &status) || !S_ISREG(status.st_mode))
        return NULL;
    NSP_AUTO_CLOSE int fd = open(module->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct nsp_elf *elf = NULL;
    if (fd >= 0)
        nsp_error_destroy(nsp_elf_open(fd, module->path, &elf));
    if (elf && !strcmp(elf->build_id, module->build_id))
        return elf;
    nsp_elf_destroy(elf);
    return NULL;
}

struct nsp_reader nsp_module_bytes(struct nsp_module_files *files, uint32_t module,
                                   uint64_t address)
{
    struct nsp_elf *elf = nsp_map_get_pointer(&files->opened, module);
    if (!nsp_map_get(&files->tried, module)) {
        nsp_map_put(&files->tried, module, true);
        elf = open_module(&files->catalog->modules.items[module]);
        if (elf)
            nsp_map_put(&files->opened, module, (uintptr_t)elf);
    }
    return elf ? nsp_elf_reader_at(elf, address) : (struct nsp_reader){0};
}

void nsp_module_files_deinit(struct nsp_module_files *files)
{
    NSP_EACH_ENTRY (entry, &files->opened)
        nsp_elf_destroy(nsp_entry_pointer(entry));
    nsp_map_deinit(&files->opened);
    nsp_map_deinit(&files->tried);
}
