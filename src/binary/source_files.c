#include "binary/source_files.h"

#include <dwarf.h>

#include "binary/elf_image.h"

struct header {
    struct nsp_reader bytes;
    size_t offset_size;
    Dwarf *dwarf;
    struct nsp_string_table line_strings;
};

/* The section `.debug_NAME`, which libdw has decompressed if need be. */
static struct nsp_reader debug_section(Dwarf *dwarf, const char *name)
{
    Elf *elf = dwarf_getelf(dwarf);
    size_t names = 0;
    if (elf_getshdrstrndx(elf, &names))
        return nsp_reader_over(NULL, 0);
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section)) {
        GElf_Shdr header;
        const char *own =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (!own || (strncmp(own, ".debug_", 7) != 0 && strncmp(own, ".zdebug_", 8) != 0) ||
            strcmp(strchr(own, '_') + 1, name) != 0)
            continue;
        Elf_Data *data = header.sh_flags & SHF_COMPRESSED ? NULL : elf_getdata(section, NULL);
        if (data && data->d_buf)
            return nsp_reader_over(data->d_buf, data->d_size);
    }
    return nsp_reader_over(NULL, 0);
}

static const char *shared_string(Dwarf *dwarf, uint64_t offset)
{
    return nsp_string_table_at(nsp_string_table_over(debug_section(dwarf, "str")), offset);
}

/* Reads one value: a string into `name`, or a number into `folder`. */
static struct nsp_source_file read_value(struct header *header, uint64_t form)
{
    struct nsp_reader *bytes = &header->bytes;
    struct nsp_source_file value = {0};
    switch (form) {
    case DW_FORM_string:
        value.name = nsp_read_string(bytes);
        break;
    case DW_FORM_line_strp:
        value.name =
            nsp_string_table_at(header->line_strings, nsp_read_fixed(bytes, header->offset_size));
        break;
    case DW_FORM_strp:
        value.name = shared_string(header->dwarf, nsp_read_fixed(bytes, header->offset_size));
        break;
    case DW_FORM_udata:
        value.folder = nsp_read_uleb(bytes);
        break;
    case DW_FORM_data1:
        value.folder = nsp_read_fixed(bytes, 1);
        break;
    case DW_FORM_data2:
        value.folder = nsp_read_fixed(bytes, 2);
        break;
    case DW_FORM_data4:
        nsp_read_bytes(bytes, 4);
        break;
    case DW_FORM_data8:
        nsp_read_bytes(bytes, 8);
        break;
    case DW_FORM_data16:
        nsp_read_bytes(bytes, 16);
        break;
    case DW_FORM_block:
        nsp_read_bytes(bytes, nsp_read_uleb(bytes));
        break;
    default:
        bytes->failed = true;
    }
    return value;
}

/* DWARF 5: a description of the columns, then the rows. */
static void read_described_list(struct header *header, struct nsp_source_list *list)
{
    struct nsp_reader *bytes = &header->bytes;
    uint64_t columns = nsp_read_fixed(bytes, 1);
    struct nsp_reader description = *bytes;
    for (uint64_t i = 0; i < 2 * columns; i++)
        nsp_read_uleb(bytes);
    for (uint64_t rows = nsp_read_uleb(bytes); rows && columns && !bytes->failed; rows--) {
        struct nsp_reader column = description;
        struct nsp_source_file entry = {0};
        for (uint64_t i = 0; i < columns; i++) {
            uint64_t content = nsp_read_uleb(&column);
            struct nsp_source_file value = read_value(header, nsp_read_uleb(&column));
            if (content == DW_LNCT_path)
                entry.name = value.name;
            else if (content == DW_LNCT_directory_index)
                entry.folder = value.folder;
        }
        if (!bytes->failed)
            NSP_PUSH(list, entry);
    }
}

/* Before DWARF 5: lists that end with an empty name and are numbered from 1. */
static void read_fixed_lists(struct nsp_reader *bytes, Dwarf_Die *unit,
                             struct nsp_source_files *table)
{
    Dwarf_Attribute attribute;
    NSP_PUSH(&table->folders,
             {.name = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute))});
    for (const char *name = nsp_read_string(bytes); *name; name = nsp_read_string(bytes))
        NSP_PUSH(&table->folders, {.name = name});
    NSP_PUSH(&table->files, {0});
    for (const char *name = nsp_read_string(bytes); *name; name = nsp_read_string(bytes)) {
        NSP_PUSH(&table->files, {name, nsp_read_uleb(bytes)});
        nsp_read_uleb(bytes); /* When it was changed, */
        nsp_read_uleb(bytes); /* and its size. */
    }
}

void nsp_source_files_init(struct nsp_source_files *table, Dwarf_Die *unit)
{
    *table = (struct nsp_source_files){0};
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset))
        return;
    Dwarf *dwarf = dwarf_cu_getdwarf(unit->cu);
    struct header header = {
        .bytes = debug_section(dwarf, "line"), .offset_size = 4, .dwarf = dwarf};
    struct nsp_reader *bytes = &header.bytes;
    nsp_read_bytes(bytes, offset);
    if (nsp_read_fixed(bytes, 4) == UINT32_MAX) {
        header.offset_size = 8;
        nsp_read_bytes(bytes, 8);
    }
    uint64_t version = nsp_read_fixed(bytes, 2);
    nsp_read_bytes(bytes, version >= 5 ? 2 : 0); /* The sizes of addresses and segment selectors. */
    uint64_t size = nsp_read_fixed(bytes, header.offset_size);
    if (version < 2 || version > 5 || size > nsp_reader_left(bytes))
        return;
    bytes->size = bytes->offset + size;
    nsp_read_bytes(bytes, version >= 4 ? 5 : 4);         /* The line program's parameters, */
    nsp_read_bytes(bytes, nsp_read_fixed(bytes, 1) - 1); /* and its opcodes' lengths. */
    if (version < 5) {
        read_fixed_lists(bytes, unit, table);
        return;
    }
    header.line_strings = nsp_string_table_over(debug_section(dwarf, "line_str"));
    read_described_list(&header, &table->folders);
    read_described_list(&header, &table->files);
}

void nsp_source_files_deinit(struct nsp_source_files *table)
{
    NSP_RELEASE(&table->folders);
    NSP_RELEASE(&table->files);
}

/* Consumes `path`, and returns it resolved against a folder. */
static char *resolve(const struct nsp_source_files *table, uint64_t number, char *path)
{
    const char *folder = number < table->folders.count ? table->folders.items[number].name : NULL;
    if (*path == '/' || !folder || !*folder)
        return path;
    char *joined = nsp_format("%s/%s", folder, strncmp(path, "./", 2) != 0 ? path : path + 2);
    free(path);
    return joined;
}

char *nsp_source_files_path(const struct nsp_source_files *table, uint64_t number)
{
    const struct nsp_source_file *file =
        number < table->files.count ? &table->files.items[number] : NULL;
    if (!file || !file->name || !*file->name)
        return NULL;
    char *path = resolve(table, file->folder, nsp_strdup(file->name));
    /* The other folders are relative to the first, where the compiler ran. */
    return file->folder ? resolve(table, 0, path) : path;
}
