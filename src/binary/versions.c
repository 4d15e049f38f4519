#include "binary/versions.h"

/* Reads the record at `offset` of `table`. */
static bool read_at(struct nsp_reader table, uint64_t offset, void *record, size_t size)
{
    nsp_read_bytes(&table, offset);
    return nsp_read_record(&table, record, size);
}

static void add(const struct nsp_dynamic *dynamic, struct nsp_map *versions, uint16_t number,
                uint32_t name)
{
    nsp_map_put(versions, number & ~NSP_VERSION_HIDDEN,
                (uintptr_t)nsp_string_table_at(dynamic->strings, name));
}

static void read_defined(const struct nsp_dynamic *dynamic, struct nsp_map *versions)
{
    struct nsp_reader table = dynamic->defined_versions;
    Elf64_Verdef version;
    Elf64_Verdaux name;
    for (uint64_t at = 0; read_at(table, at, &version, sizeof version); at += version.vd_next) {
        if (!(version.vd_flags & VER_FLG_BASE) &&
            read_at(table, at + version.vd_aux, &name, sizeof name))
            add(dynamic, versions, version.vd_ndx, name.vda_name);
        if (!version.vd_next)
            break;
    }
}

static void read_needed(const struct nsp_dynamic *dynamic, struct nsp_map *versions)
{
    struct nsp_reader table = dynamic->needed_versions;
    Elf64_Verneed file;
    Elf64_Vernaux version;
    unsigned budget = NSP_VERSION_HIDDEN; /* In a damaged file, many lists may share one tail. */
    for (uint64_t at = 0; read_at(table, at, &file, sizeof file); at += file.vn_next) {
        for (uint64_t entry = at + file.vn_aux;
             budget && read_at(table, entry, &version, sizeof version); entry += version.vna_next) {
            add(dynamic, versions, version.vna_other, version.vna_name);
            budget--;
            if (!version.vna_next)
                break;
        }
        if (!file.vn_next)
            break;
    }
}

void nsp_versions_read(const struct nsp_elf *elf, struct nsp_map *versions)
{
    read_defined(&elf->files->dynamic, versions);
    read_needed(&elf->files->dynamic, versions);
}

const char *nsp_version_of(const struct nsp_elf *elf, const struct nsp_map *versions,
                           uint64_t index, bool *is_default)
{
    uint16_t number = 0;
    read_at(elf->files->dynamic.versions, index * sizeof number, &number, sizeof number);
    if (is_default)
        *is_default = !(number & NSP_VERSION_HIDDEN);
    const char *name = nsp_map_get_pointer(versions, number & ~NSP_VERSION_HIDDEN);
    return name ? name : "";
}
