#include "jvm/tables.h"

#include <stdio.h>

#include "binary/lookup.h"

#define MOST_ENTRIES 10000

struct library {
    const struct nsp_elf *elf;
    uint64_t bias;
    int memory;
};

/* Names are constants, so the file has them. NULL for a pointer that leads elsewhere. */
static const char *name_at(const struct library *library, uint64_t pointer)
{
    struct nsp_reader reader = nsp_elf_reader_at(library->elf, pointer - library->bias);
    const char *name = nsp_read_string(&reader);
    return reader.failed ? NULL : name;
}

static uint64_t variable(const struct library *library, const char *name)
{
    uint64_t address = nsp_elf_find_export(library->elf, name);
    return address ? nsp_jvm_peek(library->memory, address + library->bias, 8) : 0;
}

static uint64_t column(const uint8_t *entry, uint64_t stride, uint64_t offset, size_t width)
{
    struct nsp_reader reader = nsp_reader_over(entry, stride);
    nsp_read_bytes(&reader, offset);
    return nsp_read_fixed(&reader, width);
}

/* Where a table's entries have each thing. Those of types have only the first two. */
struct columns {
    uint64_t type, value, field, is_static, address;
    bool has_fields;
};

static void read_table(struct nsp_jvm_tables *tables, const struct library *library, uint64_t start,
                       uint64_t stride, struct columns at)
{
    uint8_t entry[128];
    for (uint64_t i = 0; i < MOST_ENTRIES && stride <= sizeof entry; i++) {
        if (!nsp_jvm_copy(library->memory, start + i * stride, entry, stride))
            return;
        const char *type = name_at(library, column(entry, stride, at.type, 8));
        const char *field =
            at.has_fields ? name_at(library, column(entry, stride, at.field, 8)) : "";
        if (!type || !field)
            return;
        bool is_static = at.has_fields && column(entry, stride, at.is_static, 4);
        char name[256];
        snprintf(name, sizeof name, "%s%s%s", type, *field ? "::" : "", field);
        uint64_t value = column(entry, stride, is_static ? at.address : at.value, 8);
        if (value != UINT64_MAX)
            nsp_map_put(&tables->values, nsp_map_key_of(name), value + 1);
    }
}

struct nsp_error *nsp_jvm_tables_init(struct nsp_jvm_tables *tables, int memory,
                                      const struct nsp_elf *library, uint64_t bias)
{
    *tables = (struct nsp_jvm_tables){.memory = memory};
    const struct library in = {library, bias, memory};
    if (!nsp_elf_find_export(library, "gHotSpotVMStructs"))
        return nsp_error_create("it is not HotSpot");
    read_table(tables, &in, variable(&in, "gHotSpotVMStructs"),
               variable(&in, "gHotSpotVMStructEntryArrayStride"),
               (struct columns){.type = variable(&in, "gHotSpotVMStructEntryTypeNameOffset"),
                                .value = variable(&in, "gHotSpotVMStructEntryOffsetOffset"),
                                .field = variable(&in, "gHotSpotVMStructEntryFieldNameOffset"),
                                .is_static = variable(&in, "gHotSpotVMStructEntryIsStaticOffset"),
                                .address = variable(&in, "gHotSpotVMStructEntryAddressOffset"),
                                .has_fields = true});
    read_table(tables, &in, variable(&in, "gHotSpotVMTypes"),
               variable(&in, "gHotSpotVMTypeEntryArrayStride"),
               (struct columns){.type = variable(&in, "gHotSpotVMTypeEntryTypeNameOffset"),
                                .value = variable(&in, "gHotSpotVMTypeEntrySizeOffset")});
    return tables->values.count ? NULL : nsp_error_create("its tables cannot be read");
}

void nsp_jvm_tables_deinit(struct nsp_jvm_tables *tables)
{
    nsp_map_deinit(&tables->values);
}

bool nsp_jvm_tables_find(const struct nsp_jvm_tables *tables, const char *name, uint64_t *value)
{
    uint64_t found = nsp_map_get(&tables->values, nsp_map_key_of(name));
    if (found)
        *value = found - 1;
    return found;
}

uint64_t nsp_jvm_static(const struct nsp_jvm_tables *tables, const char *name, size_t width)
{
    uint64_t address = 0;
    return nsp_jvm_tables_find(tables, name, &address)
               ? nsp_jvm_peek(tables->memory, address, width)
               : 0;
}

struct nsp_error *nsp_jvm_option(const struct nsp_jvm_tables *tables, const char *name, bool *on)
{
    int memory = tables->memory;
    uint64_t stride = 0, name_offset = 0, value_offset = 0;
    uint64_t first = nsp_jvm_static(tables, "JVMFlag::flags", 8);
    uint64_t count = NSP_MIN(nsp_jvm_static(tables, "JVMFlag::numFlags", 8), MOST_ENTRIES);
    char text[64];
    size_t size = NSP_MIN(strlen(name) + 1, sizeof text);
    if (!nsp_jvm_tables_find(tables, "JVMFlag", &stride) ||
        !nsp_jvm_tables_find(tables, "JVMFlag::_name", &name_offset) ||
        !nsp_jvm_tables_find(tables, "JVMFlag::_addr", &value_offset))
        count = 0;
    for (uint64_t flag = first; count--; flag += stride) {
        if (nsp_jvm_copy(memory, nsp_jvm_peek(memory, flag + name_offset, 8), text, size) &&
            !memcmp(text, name, size)) {
            *on = nsp_jvm_peek(memory, nsp_jvm_peek(memory, flag + value_offset, 8), 1);
            return NULL;
        }
    }
    return nsp_error_create("its option %s cannot be read", name);
}
