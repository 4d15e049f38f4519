/* Finds .debug_frame, which holds the unwind rules of Go, and of C built without unwind tables. */
#include "binary/eh_rules.h"
#include "binary/elf_files.h"

static struct nsp_reader contents_in(const struct nsp_elf_image *image)
{
    const struct nsp_section *plain = image ? nsp_elf_image_section(image, ".debug_frame") : NULL;
    const struct nsp_section *section =
        plain || !image ? plain : nsp_elf_image_section(image, ".zdebug_frame");
    if (!section || (plain && !(plain->header.sh_flags & SHF_COMPRESSED)))
        return section ? nsp_elf_image_contents(image, section) : nsp_reader_over(NULL, 0);
    Elf_Scn *handle = elf_getscn(image->handle, (size_t)(section - image->sections.items));
    if (plain)
        elf_compress(handle, 0, 0);
    else
        elf_compress_gnu(handle, 0, 0);
    const Elf_Data *data = elf_getdata(handle, NULL);
    return data && data->d_buf ? nsp_reader_over(data->d_buf, data->d_size)
                               : nsp_reader_over(NULL, 0);
}

struct nsp_eh_section nsp_elf_debug_frame(const struct nsp_elf *elf)
{
    struct nsp_reader bytes = contents_in(&elf->files->main);
    if (!bytes.size)
        bytes = contents_in(nsp_elf_debug_file(elf));
    return (struct nsp_eh_section){bytes, 0, true};
}
