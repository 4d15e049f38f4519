#include "binary/elf_image.h"

#include <sys/mman.h>

#include <errno.h>
#include <gelf.h>
#include <stdio.h>
#include <sys/stat.h>

static struct nsp_error *read_header(int fd, Elf64_Ehdr *header)
{
    struct stat status;
    if (fstat(fd, &status))
        return nsp_error_system(errno, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return nsp_error_create("not a regular file");
    ssize_t size = pread(fd, header, sizeof *header, 0);
    if (size < 0)
        return nsp_error_system(errno, "cannot read it");
    if (size >= 2 && !memcmp(header->e_ident, "#!", 2))
        return nsp_error_create("a script, not an ELF program");
    if (size < SELFMAG || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return nsp_error_create("not an ELF file");
    if (size > EI_CLASS && header->e_ident[EI_CLASS] == ELFCLASS32)
        return nsp_error_create("a 32-bit program; only x86-64 is supported");
    if ((size_t)size < sizeof *header)
        return nsp_error_create("its ELF header is cut off");
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != EM_X86_64)
        return nsp_error_create("built for another processor; only x86-64 is supported");
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return nsp_error_create("not an executable or a shared library");
    return NULL;
}

static void read_sections(struct nsp_elf_image *image)
{
    size_t count = 0, names_index = 0;
    if (elf_getshdrnum(image->handle, &count) || elf_getshdrstrndx(image->handle, &names_index))
        return;
    for (size_t i = 0; i < count; i++) {
        struct nsp_section section = {0};
        if (!gelf_getshdr(elf_getscn(image->handle, i), &section.header))
            break;
        NSP_PUSH(&image->sections, section);
    }
    struct nsp_string_table names = {0};
    if (names_index < image->sections.count)
        names = nsp_string_table_over(
            nsp_elf_image_contents(image, &image->sections.items[names_index]));
    NSP_EACH (section, &image->sections)
        section->name = nsp_string_table_at(names, section->header.sh_name);
}

struct nsp_error *nsp_elf_image_init(struct nsp_elf_image *image, int fd)
{
    *image = (struct nsp_elf_image){0};
    NSP_TRY(read_header(fd, &image->header));
    elf_version(EV_CURRENT);
    image->handle = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    /* ELF_C_FDREAD reads the file if it could not be mapped, and lets go of the descriptor. */
    if (!image->handle || elf_kind(image->handle) != ELF_K_ELF ||
        elf_cntl(image->handle, ELF_C_FDREAD) || !elf_rawfile(image->handle, &image->size)) {
        nsp_elf_image_deinit(image);
        return nsp_error_create("a damaged ELF file: %s", elf_errmsg(-1));
    }
    /* A mapping of our own, whose pages are certainly safe to drop. */
    void *data = mmap(NULL, image->size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED) {
        int code = errno;
        nsp_elf_image_deinit(image);
        return nsp_error_system(code, "mapping it");
    }
    image->data = data;
    read_sections(image);
    return NULL;
}

void nsp_elf_image_deinit(struct nsp_elf_image *image)
{
    elf_end(image->handle);
    if (image->data)
        munmap((void *)image->data, image->size);
    NSP_RELEASE(&image->sections);
    *image = (struct nsp_elf_image){0};
}

struct nsp_reader nsp_elf_image_bytes(const struct nsp_elf_image *image, uint64_t offset,
                                      uint64_t size)
{
    if (offset >= image->size)
        return nsp_reader_over(NULL, 0);
    return nsp_reader_over(image->data + offset, NSP_MIN(size, image->size - offset));
}

const struct nsp_section *nsp_elf_image_section(const struct nsp_elf_image *image, const char *name)
{
    for (size_t i = 0; i < image->sections.count; i++)
        if (!strcmp(image->sections.items[i].name, name))
            return &image->sections.items[i];
    return NULL;
}

const struct nsp_section *nsp_elf_image_section_of_type(const struct nsp_elf_image *image,
                                                        uint32_t type)
{
    for (size_t i = 0; i < image->sections.count; i++)
        if (image->sections.items[i].header.sh_type == type)
            return &image->sections.items[i];
    return NULL;
}

struct nsp_reader nsp_elf_image_contents(const struct nsp_elf_image *image,
                                         const struct nsp_section *section)
{
    if (!section || section->header.sh_type == SHT_NOBITS ||
        (section->header.sh_flags & SHF_COMPRESSED))
        return nsp_reader_over(NULL, 0);
    return nsp_elf_image_bytes(image, section->header.sh_offset, section->header.sh_size);
}

/* NULL if these notes hold none. */
static char *find_build_id(struct nsp_reader notes, uint64_t alignment)
{
    enum {
        MAX_ID_SIZE = 64
    };
    size_t mask = alignment == 8 ? 7 : 3;
    Elf64_Nhdr note;
    while (nsp_read_record(&notes, &note, sizeof note)) {
        const uint8_t *owner = nsp_read_bytes(&notes, note.n_namesz);
        nsp_read_bytes(&notes, -notes.offset & mask);
        const uint8_t *id = nsp_read_bytes(&notes, note.n_descsz);
        nsp_read_bytes(&notes, -notes.offset & mask);
        if (!owner || !id || note.n_type != NT_GNU_BUILD_ID || note.n_descsz > MAX_ID_SIZE ||
            note.n_namesz != sizeof ELF_NOTE_GNU || memcmp(owner, ELF_NOTE_GNU, note.n_namesz) != 0)
            continue;
        char *hex = nsp_alloc((size_t)note.n_descsz + 1, 2);
        for (size_t i = 0; i < note.n_descsz; i++)
            snprintf(hex + 2 * i, 3, "%02x", id[i]);
        return hex;
    }
    return NULL;
}

char *nsp_elf_image_build_id(const struct nsp_elf_image *image)
{
    char *id = NULL;
    /* Sections come first, because the program headers of a debug file may be stale. */
    for (size_t i = 0; !id && i < image->sections.count; i++) {
        const struct nsp_section *section = &image->sections.items[i];
        if (section->header.sh_type == SHT_NOTE)
            id =
                find_build_id(nsp_elf_image_contents(image, section), section->header.sh_addralign);
    }
    GElf_Phdr header;
    for (int i = 0; !id && gelf_getphdr(image->handle, i, &header); i++)
        if (header.p_type == PT_NOTE)
            id = find_build_id(nsp_elf_image_bytes(image, header.p_offset, header.p_filesz),
                               header.p_align);
    return id ? id : nsp_strdup("");
}

struct nsp_string_table nsp_string_table_over(struct nsp_reader bytes)
{
    const uint8_t *last = bytes.size ? memrchr(bytes.data, 0, bytes.size) : NULL;
    if (!last)
        return (struct nsp_string_table){0};
    return (struct nsp_string_table){(const char *)bytes.data, (size_t)(last - bytes.data) + 1};
}
