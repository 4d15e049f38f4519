#include "binary/lookup.h"

#include "binary/elf_files.h"

/* 0 if there is none of that name, or more than one, as there may be of a static variable. */
static uint64_t find_in_table(struct nsp_reader table, struct nsp_string_table names,
                              const char *name)
{
    uint64_t address = 0;
    for (Elf64_Sym symbol; nsp_read_record(&table, &symbol, sizeof symbol);) {
        if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) == STT_TLS ||
            strcmp(nsp_string_table_at(names, symbol.st_name), name) != 0)
            continue;
        if (address && address != symbol.st_value)
            return 0;
        address = symbol.st_value;
    }
    return address;
}

uint64_t nsp_elf_find_symbol(const struct nsp_elf *elf, const char *name)
{
    struct nsp_reader table;
    struct nsp_string_table names;
    return nsp_elf_full_symbols(elf, &table, &names) ? find_in_table(table, names, name)
                                                     : nsp_elf_find_export(elf, name);
}

uint64_t nsp_elf_find_export(const struct nsp_elf *elf, const char *name)
{
    return find_in_table(nsp_elf_dynamic_symbols(elf), elf->files->dynamic.strings, name);
}

uint64_t nsp_elf_find_string(const struct nsp_elf *elf, const char *section, const char *ending)
{
    struct nsp_range data = {0};
    nsp_elf_section(elf, section, &data);
    struct nsp_reader bytes = nsp_elf_reader_at(elf, data.start);
    size_t size = NSP_MIN(bytes.size, data.end - data.start);
    const uint8_t *found = size ? memmem(bytes.data, size, ending, strlen(ending) + 1) : NULL;
    return found ? data.start + (size_t)(found - bytes.data) : 0;
}
