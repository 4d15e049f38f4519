#include "binary/elf.h"

#include <errno.h>
#include <gelf.h>
#include <sys/mman.h>

#include "binary/elf_files.h"

#ifndef DT_RELR /* Before glibc 2.36. */
#define DT_RELRSZ 35
#define DT_RELR 36
#endif

/* No user address is higher, even with five-level paging, so sums of two cannot wrap. */
#define ADDRESS_LIMIT (UINT64_C(1) << 56)

/* Linux's own image starts in the lower half of the top 2 GB. */
#define KERNEL_START UINT64_C(0xffffffff80000000)
#define KERNEL_SIZE (UINT64_C(1) << 30)

static bool is_plausible(uint64_t address, uint64_t size)
{
    return (address < ADDRESS_LIMIT && size < ADDRESS_LIMIT) ||
           (address - KERNEL_START < KERNEL_SIZE && size < KERNEL_SIZE);
}

int nsp_compare_ranges(const void *left, const void *right)
{
    const struct nsp_range *a = left, *b = right;
    return NSP_COMPARE(a->start, b->start);
}

static void add_segment(struct nsp_elf *elf, const GElf_Phdr *header)
{
    /* The ELF specification has segments ascend; one that does not is damage. */
    if (!header->p_memsz || !is_plausible(header->p_vaddr, header->p_memsz) ||
        header->p_vaddr < elf->extent.end)
        return;
    struct nsp_reader bytes = nsp_elf_image_bytes(&elf->files->main, header->p_offset,
                                                  NSP_MIN(header->p_filesz, header->p_memsz));
    NSP_PUSH(&elf->segments, {.address = header->p_vaddr,
                              .offset = header->p_offset,
                              .file_size = bytes.size,
                              .memory_size = header->p_memsz,
                              .data = bytes.data,
                              .executable = header->p_flags & PF_X,
                              .writable = header->p_flags & PF_W});
    elf->extent.start = elf->segments.items[0].address;
    elf->extent.end = header->p_vaddr + header->p_memsz;
}

static struct nsp_reader table_at(const struct nsp_elf *elf, uint64_t address, uint64_t size)
{
    struct nsp_reader table = address ? nsp_elf_reader_at(elf, address) : nsp_reader_over(NULL, 0);
    table.size = NSP_MIN(table.size, size);
    return table;
}

static void read_dynamic(struct nsp_elf *elf, const GElf_Phdr *header)
{
    struct nsp_reader entries = table_at(elf, header->p_vaddr, header->p_filesz);
    uint64_t tags[DT_RELR + 1] = {0}, gnu_hash = 0, versions = 0, defined = 0, needed = 0;
    Elf64_Dyn entry;
    while (nsp_read_record(&entries, &entry, sizeof entry) && entry.d_tag != DT_NULL) {
        if ((uint64_t)entry.d_tag < NSP_LENGTH(tags))
            tags[entry.d_tag] = entry.d_un.d_val;
        else if (entry.d_tag == DT_GNU_HASH)
            gnu_hash = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_VERSYM)
            versions = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_VERDEF)
            defined = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_VERNEED)
            needed = entry.d_un.d_ptr;
        if (entry.d_tag == DT_DEBUG)
            elf->debug_slot = header->p_vaddr + entries.offset - sizeof entry.d_un;
        elf->text_relocations |= entry.d_tag == DT_TEXTREL;
    }
    elf->text_relocations |= (tags[DT_FLAGS] & DF_TEXTREL) != 0;
    elf->files->dynamic = (struct nsp_dynamic){
        .symbols = table_at(elf, tags[DT_SYMTAB], UINT64_MAX),
        .versions = table_at(elf, versions, UINT64_MAX),
        .defined_versions = table_at(elf, defined, UINT64_MAX),
        .needed_versions = table_at(elf, needed, UINT64_MAX),
        .hash = table_at(elf, tags[DT_HASH], UINT64_MAX),
        .gnu_hash = table_at(elf, gnu_hash, UINT64_MAX),
        .relocations = table_at(elf, tags[DT_RELA], tags[DT_RELASZ]),
        .plt_relocations = table_at(elf, tags[DT_JMPREL], tags[DT_PLTRELSZ]),
        .packed_relocations = table_at(elf, tags[DT_RELR], tags[DT_RELRSZ]),
        .strings = nsp_string_table_over(table_at(elf, tags[DT_STRTAB], tags[DT_STRSZ])),
    };
}

static void read_program_headers(struct nsp_elf *elf)
{
    const struct nsp_elf_image *image = &elf->files->main;
    GElf_Phdr header, dynamic = {0};
    for (int i = 0; gelf_getphdr(image->handle, i, &header); i++) {
        if (header.p_type == PT_LOAD) {
            add_segment(elf, &header);
        } else if (header.p_type == PT_DYNAMIC) {
            dynamic = header;
        } else if (header.p_type == PT_GNU_EH_FRAME) {
            elf->eh_frame_header = header.p_vaddr;
        } else if (header.p_type == PT_INTERP) {
            struct nsp_reader text = nsp_elf_image_bytes(image, header.p_offset, header.p_filesz);
            const char *interpreter = nsp_read_string(&text);
            elf->interpreter = *interpreter ? interpreter : NULL;
        }
    }
    read_dynamic(elf, &dynamic);
}

/* Adds the parts of `range` that executable segments take from the file. */
static void add_executable(const struct nsp_elf *elf, struct nsp_range range,
                           struct nsp_ranges *ranges)
{
    for (size_t i = 0; i < elf->segments.count; i++) {
        const struct nsp_segment *segment = &elf->segments.items[i];
        struct nsp_range part = {NSP_MAX(range.start, segment->address),
                                 NSP_MIN(range.end, segment->address + segment->file_size)};
        if (segment->executable && part.start < part.end)
            NSP_PUSH(ranges, part);
    }
}

static void make_disjoint(struct nsp_ranges *ranges)
{
    NSP_SORT(ranges, nsp_compare_ranges);
    size_t kept = 0;
    NSP_EACH (range, ranges) {
        if (kept && range->start < ranges->items[kept - 1].end)
            range->start = ranges->items[kept - 1].end;
        if (range->start < range->end)
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}

static bool is_plt(const char *name)
{
    return !strcmp(name, ".plt") || !strncmp(name, ".plt.", 5) || !strcmp(name, ".iplt");
}

static void find_code(struct nsp_elf *elf)
{
    bool described = false;
    NSP_EACH (section, &elf->files->main.sections) {
        const Elf64_Shdr *header = &section->header;
        described |= (header->sh_flags & SHF_ALLOC) != 0;
        if ((header->sh_flags & SHF_ALLOC) && (header->sh_flags & SHF_EXECINSTR) &&
            header->sh_type != SHT_NOBITS)
            add_executable(elf,
                           (struct nsp_range){header->sh_addr, header->sh_addr + header->sh_size},
                           is_plt(section->name) ? &elf->plt : &elf->code);
    }
    if (!described)
        add_executable(elf, elf->extent, &elf->code);
    make_disjoint(&elf->code);
    make_disjoint(&elf->plt);
}

static struct nsp_error *load(struct nsp_elf *elf, int fd)
{
    struct nsp_elf_image *image = &elf->files->main;
    NSP_TRY(nsp_elf_image_init(image, fd));
    elf->entry = image->header.e_entry;
    elf->position_independent = image->header.e_type == ET_DYN;
    read_program_headers(elf);
    if (!elf->segments.count)
        return nsp_error_create("a damaged ELF file: it has no loadable segment");
    find_code(elf);
    elf->build_id = nsp_elf_image_build_id(image);
    return NULL;
}

struct nsp_error *nsp_elf_open(int fd, const char *path, struct nsp_elf **out)
{
    struct nsp_elf *elf = nsp_alloc(1, sizeof *elf);
    elf->path = nsp_strdup(path);
    elf->files = nsp_alloc(1, sizeof *elf->files);
    struct nsp_error *err = load(elf, fd);
    if (err) {
        nsp_elf_destroy(elf);
        return nsp_error_wrap(err, "%s", path);
    }
    *out = elf;
    return NULL;
}

struct nsp_error *nsp_elf_open_bytes(const void *bytes, size_t size, const char *name,
                                     struct nsp_elf **out)
{
    NSP_AUTO_CLOSE int fd = memfd_create("elf", MFD_CLOEXEC);
    ssize_t written = fd < 0 ? -1 : write(fd, bytes, size);
    if (written != (ssize_t)size)
        return nsp_error_system(written < 0 ? errno : ENOSPC, "cannot copy %s", name);
    return nsp_elf_open(fd, name, out);
}

void nsp_elf_destroy(struct nsp_elf *elf)
{
    if (!elf)
        return;
    struct nsp_elf_image *debug = elf->files->debug;
    if (debug)
        nsp_elf_image_deinit(debug);
    free(debug);
    nsp_elf_image_deinit(&elf->files->main);
    free(elf->files);
    NSP_RELEASE(&elf->segments);
    NSP_RELEASE(&elf->code);
    NSP_RELEASE(&elf->plt);
    free(elf->build_id);
    free(elf->path);
    free(elf);
}

void nsp_elf_page_out(const struct nsp_elf *elf)
{
    madvise((void *)elf->files->main.data, elf->files->main.size, MADV_DONTNEED);
}

struct nsp_reader nsp_elf_reader_at(const struct nsp_elf *elf, uint64_t address)
{
    for (size_t i = 0; i < elf->segments.count; i++) {
        const struct nsp_segment *segment = &elf->segments.items[i];
        uint64_t offset = address - segment->address;
        if (offset < segment->file_size)
            return nsp_reader_over(segment->data + offset, segment->file_size - offset);
    }
    return nsp_reader_over(NULL, 0);
}

bool nsp_elf_section(const struct nsp_elf *elf, const char *name, struct nsp_range *range)
{
    const struct nsp_section *section = nsp_elf_image_section(&elf->files->main, name);
    if (!section)
        return false;
    const Elf64_Shdr *header = &section->header;
    *range = (struct nsp_range){0};
    if ((header->sh_flags & SHF_ALLOC) && is_plausible(header->sh_addr, header->sh_size))
        *range = (struct nsp_range){header->sh_addr, header->sh_addr + header->sh_size};
    return true;
}
