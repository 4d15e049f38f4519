#include "binary/exports.h"

#include "binary/versions.h"

void nsp_exports_init(struct nsp_exports *exports, const struct nsp_elf *elf)
{
    *exports = (struct nsp_exports){0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map versions = {0};
    nsp_versions_read(elf, &versions);
    struct nsp_reader table = nsp_elf_dynamic_symbols(elf);
    Elf64_Sym symbol;
    for (uint64_t index = 0; nsp_read_record(&table, &symbol, sizeof symbol); index++) {
        if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ||
            !nsp_ranges_find(&elf->code, symbol.st_value))
            continue;
        struct nsp_export export = {
            .symbol = {.address = symbol.st_value,
                       .name = nsp_string_table_at(elf->files->dynamic.strings, symbol.st_name),
                       .is_function = true,
                       .is_resolver = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC,
                       .is_global = true}};
        export.version = nsp_version_of(elf, &versions, index, &export.is_default);
        uint64_t key = nsp_map_key_of(export.symbol.name);
        export.namesake = nsp_map_get(&exports->by_name, key);
        NSP_PUSH(exports, export);
        nsp_map_put(&exports->by_name, key, exports->count);
    }
}

void nsp_exports_deinit(struct nsp_exports *exports)
{
    nsp_map_deinit(&exports->by_name);
    NSP_RELEASE(exports);
}

const struct nsp_symbol *nsp_exports_find(const struct nsp_exports *exports, const char *name,
                                          const char *version)
{
    for (size_t next = nsp_map_get(&exports->by_name, nsp_map_key_of(name)); next;) {
        const struct nsp_export *export = &exports->items[next - 1];
        if (*version && *export->version ? !strcmp(version, export->version) : export->is_default)
            return &export->symbol;
        next = export->namesake;
    }
    return NULL;
}
