#include "binary/dynamic_symbols.h"

#include "binary/versions.h"

static uint64_t address_of(const struct nsp_elf *elf, const uint8_t *data)
{
    NSP_EACH (segment, &elf->segments)
        if ((uintptr_t)data - (uintptr_t)segment->data < segment->file_size)
            return segment->address + (uint64_t)(data - segment->data);
    return 0;
}

void nsp_dynamic_symbols_read(const struct nsp_elf *elf, struct nsp_dynamic_symbols *symbols)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map versions = {0};
    nsp_versions_read(elf, &versions);
    struct nsp_reader table = nsp_elf_dynamic_symbols(elf);
    uint64_t start = address_of(elf, table.data);
    Elf64_Sym entry;
    for (uint64_t index = 0; start && nsp_read_record(&table, &entry, sizeof entry); index++) {
        if (ELF64_ST_BIND(entry.st_info) == STB_LOCAL)
            continue;
        struct nsp_dynamic_symbol symbol = {
            .name = nsp_string_table_at(elf->files->dynamic.strings, entry.st_name),
            .value = entry.st_shndx == SHN_UNDEF ? 0 : entry.st_value,
            .value_at = start + index * sizeof entry + offsetof(Elf64_Sym, st_value),
            .is_function = ELF64_ST_TYPE(entry.st_info) == STT_FUNC};
        nsp_version_of(elf, &versions, index, &symbol.is_default);
        NSP_PUSH(symbols, symbol);
    }
}

uint64_t nsp_dynamic_entry(const struct nsp_elf *elf, uint64_t tag)
{
    struct nsp_range section = {0};
    if (!nsp_elf_section(elf, ".dynamic", &section) || !section.start)
        return 0;
    struct nsp_reader entries = nsp_elf_reader_at(elf, section.start);
    Elf64_Dyn entry;
    for (uint64_t at = section.start;
         nsp_read_record(&entries, &entry, sizeof entry) && entry.d_tag != DT_NULL;
         at += sizeof entry)
        if ((uint64_t)entry.d_tag == tag)
            return at + offsetof(Elf64_Dyn, d_un);
    return 0;
}
