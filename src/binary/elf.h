/* An x86-64 executable or shared library. Addresses are link-time ones. Everything borrowed from it
 * dies with it. Its contents are not trusted: a damaged file gives an error or less information. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/reader.h"
#include "base/vector.h"

struct nsp_range {
    uint64_t start, end;
};
struct nsp_ranges NSP_VECTOR(struct nsp_range);
struct nsp_addresses NSP_VECTOR(uint64_t);

static inline bool nsp_range_holds(struct nsp_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

/* By start, for NSP_SORT. */
int nsp_compare_ranges(const void *left, const void *right);

/* The one of `ranges`, which are sorted and disjoint, that holds `address`; NULL if none does. */
static inline const struct nsp_range *nsp_ranges_find(const struct nsp_ranges *ranges,
                                                      uint64_t address)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (address < ranges->items[middle].start)
            high = middle;
        else if (address >= ranges->items[middle].end)
            low = middle + 1;
        else
            return &ranges->items[middle];
    }
    return NULL;
}

/* A PT_LOAD segment, of which `file_size` bytes at `data` are known to be in the file. */
struct nsp_segment {
    uint64_t address, offset, file_size, memory_size;
    const uint8_t *data;
    bool executable, writable;
};

struct nsp_elf_files;

/* Read-only once opened, so threads may share it (but see binary/debug_info.h). */
struct nsp_elf {
    char *path;
    char *build_id; /* In hex; "" if it has none. */
    uint64_t entry;
    bool position_independent; /* ET_DYN */
    bool text_relocations;     /* The loader writes to its code. */
    const char *interpreter;   /* PT_INTERP, or NULL. */
    struct nsp_range extent;   /* From the lowest segment's start to the highest one's end. */
    struct NSP_VECTOR(struct nsp_segment) segments; /* By address. */
    /* By address, disjoint, and within the file part of executable segments: the executable
     * sections other than the PLTs, or the executable segments if there are no section headers. */
    struct nsp_ranges code;
    struct nsp_ranges plt;       /* .plt, .plt.sec, .plt.got, .iplt */
    uint64_t eh_frame_header;    /* PT_GNU_EH_FRAME, or 0. */
    uint64_t debug_slot;         /* Where the loader writes DT_DEBUG's value, or 0. */
    struct nsp_elf_files *files; /* Private to src/binary/. */
};

/* Maps the file behind `fd`, and keeps no descriptor. `path` is for messages and for finding a
 * separate debug file. A script, a 32-bit or a foreign program is an error that says so. */
struct nsp_error *nsp_elf_open(int fd, const char *path, struct nsp_elf **out);

/* Likewise for a file that is only in memory, such as the vDSO. The bytes are copied. */
struct nsp_error *nsp_elf_open_bytes(const void *bytes, size_t size, const char *name,
                                     struct nsp_elf **out);

/* Accepts NULL. */
void nsp_elf_destroy(struct nsp_elf *elf);

/* Gives back the memory of the pages read so far. They are read again if needed. */
void nsp_elf_page_out(const struct nsp_elf *elf);

/* Reads from `address` to the end of its segment's file part; empty if there is no such segment. */
struct nsp_reader nsp_elf_reader_at(const struct nsp_elf *elf, uint64_t address);

/* Where the named section is loaded. False if there is none; empty if it is not loaded. */
bool nsp_elf_section(const struct nsp_elf *elf, const char *name, struct nsp_range *range);
