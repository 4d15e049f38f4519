#include "record/sampling/loaded_file.h"

#include <elf.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "process/procfs.h"
#include "record/sampling/outer_stacks.h"

enum {
    MOST_HEADERS = 64,
    LARGEST_FILE = 1 << 30,
};

/* Where its first byte is mapped, or 0. */
static uint64_t find_start(pid_t tid, uint64_t address, uint64_t inode)
{
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    nsp_error_destroy(nsp_maps_read(tid, &maps));
    const struct nsp_mapping *mapping = nsp_maps_find(&maps, address);
    if (!mapping || mapping->inode != inode)
        return 0;
    while (mapping > maps.items && (mapping->offset || mapping->inode != inode))
        mapping--;
    return !mapping->offset && mapping->inode == inode ? mapping->start : 0;
}

/* glibc adds the bias to the addresses in the dynamic section. */
static void unbias(struct nsp_bytes *file, const Elf64_Phdr *dynamic, uint64_t bias)
{
    Elf64_Dyn entry;
    for (uint64_t at = dynamic->p_offset; at < file->count && file->count - at >= sizeof entry &&
                                          at - dynamic->p_offset < dynamic->p_filesz;
         at += sizeof entry) {
        memcpy(&entry, file->items + at, sizeof entry);
        if (entry.d_un.d_ptr - bias < LARGEST_FILE)
            entry.d_un.d_ptr -= bias;
        memcpy(file->items + at, &entry, sizeof entry);
    }
}

static bool add_segment(struct nsp_bytes *file, pid_t tid, const Elf64_Phdr *segment, uint64_t bias)
{
    if (segment->p_offset > LARGEST_FILE || segment->p_filesz > LARGEST_FILE)
        return false;
    size_t end = segment->p_offset + segment->p_filesz;
    if (end > file->count) {
        NSP_RESERVE(file, end - file->count);
        memset(file->items + file->count, 0, end - file->count);
        file->count = end;
    }
    return !segment->p_filesz ||
           nsp_stack_read((uint32_t)tid, bias + segment->p_vaddr, file->items + segment->p_offset,
                          segment->p_filesz) == segment->p_filesz;
}

int nsp_loaded_file_rebuild(pid_t tid, uint64_t address, uint64_t inode)
{
    uint64_t start = find_start(tid, address, inode);
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_HEADERS];
    if (!start || nsp_stack_read((uint32_t)tid, start, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof *segments ||
        header.e_phnum > MOST_HEADERS)
        return -1;
    size_t count = nsp_stack_read((uint32_t)tid, start + header.e_phoff, segments,
                                  header.e_phnum * sizeof *segments) /
                   sizeof *segments;
    NSP_AUTO_VECTOR struct nsp_bytes file = {0};
    uint64_t bias = 0;
    for (size_t i = 0; i < count; i++) {
        if (segments[i].p_type != PT_LOAD)
            continue;
        if (!file.count)
            bias = start + segments[i].p_offset - segments[i].p_vaddr;
        if (!add_segment(&file, tid, &segments[i], bias))
            return -1;
    }
    if (file.count < sizeof header)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_DYNAMIC)
            unbias(&file, &segments[i], bias);
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0; /* They were never loaded. */
    memcpy(file.items, &header, sizeof header);
    int fd = memfd_create("elf", MFD_CLOEXEC);
    if (fd >= 0 && write(fd, file.items, file.count) == (ssize_t)file.count)
        return fd;
    nsp_close_slot(&fd);
    return -1;
}
