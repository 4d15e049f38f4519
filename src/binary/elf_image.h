/* One mapped ELF file, seen as sections. Private to src/binary/. */
#pragma once

#include <libelf.h>

#include "binary/elf.h"

struct nsp_section {
    const char *name; /* "" if it cannot be read. */
    Elf64_Shdr header;
};

/* A zeroed one is closed. Only `handle` changes after opening: libelf fills it in lazily. */
struct nsp_elf_image {
    Elf *handle;
    const uint8_t *data;
    size_t size;
    Elf64_Ehdr header;
    struct NSP_VECTOR(struct nsp_section) sections; /* By index. */
};

/* Keeps no descriptor. On error the image is left closed. */
struct nsp_error *nsp_elf_image_init(struct nsp_elf_image *image, int fd);
void nsp_elf_image_deinit(struct nsp_elf_image *image);

/* The part of these bytes that is in the file. */
struct nsp_reader nsp_elf_image_bytes(const struct nsp_elf_image *image, uint64_t offset,
                                      uint64_t size);

/* NULL if there is none. */
const struct nsp_section *nsp_elf_image_section(const struct nsp_elf_image *image,
                                                const char *name);
const struct nsp_section *nsp_elf_image_section_of_type(const struct nsp_elf_image *image,
                                                        uint32_t type);

/* Empty if `section` is NULL, compressed or takes no room in the file. */
struct nsp_reader nsp_elf_image_contents(const struct nsp_elf_image *image,
                                         const struct nsp_section *section);

/* In hex, or ""; the caller frees it. */
char *nsp_elf_image_build_id(const struct nsp_elf_image *image);

/* A string table that is empty or ends with a NUL, so that a look-up need not search for one. */
struct nsp_string_table {
    const char *text;
    size_t size;
};

struct nsp_string_table nsp_string_table_over(struct nsp_reader bytes);

/* "" if `offset` is outside the table. */
static inline const char *nsp_string_table_at(struct nsp_string_table table, uint64_t offset)
{
    return offset < table.size ? table.text + offset : "";
}

/* Copies the next fixed-size record. False, with the record untouched, at the end. */
static inline bool nsp_read_record(struct nsp_reader *reader, void *record, size_t size)
{
    const uint8_t *bytes = nsp_read_bytes(reader, size);
    if (bytes)
        memcpy(record, bytes, size);
    return bytes != NULL;
}
