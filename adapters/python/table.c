#include "adapters/python/table.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

static uint32_t units_of(size_t size)
{
    return (uint32_t)((size + NSP_PYTHON_UNIT - 1) / NSP_PYTHON_UNIT);
}

struct nsp_python_table *nsp_python_table_map(int fd)
{
    struct nsp_python_table *table =
        mmap(NULL, NSP_PYTHON_TABLE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (table == MAP_FAILED)
        return NULL;
    madvise(table, NSP_PYTHON_TABLE_SIZE, MADV_DONTDUMP);
    table->used_units = units_of(sizeof *table);
    return table;
}

static struct nsp_python_function *function_at(struct nsp_python_table *table, uint32_t unit)
{
    return (void *)((char *)table + (size_t)unit * NSP_PYTHON_UNIT);
}

static uint32_t hash_text(uint32_t hash, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = hash * 31 + (uint8_t)text[i];
    return hash;
}

static uint32_t take_units(struct nsp_python_table *table, uint32_t count)
{
    uint32_t unit = __atomic_load_n(&table->used_units, __ATOMIC_RELAXED);
    do
        if (unit + count > NSP_PYTHON_UNITS)
            return 0;
    while (!__atomic_compare_exchange_n(&table->used_units, &unit, unit + count, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return unit;
}

/* It takes no lock, since any process may be killed. Two that race may each add the function. */
uint32_t nsp_python_table_add(struct nsp_python_table *table, const char *name, const char *file,
                              uint32_t line)
{
    uint16_t name_length = (uint16_t)strnlen(name, NSP_PYTHON_LONGEST_TEXT);
    uint16_t file_length = (uint16_t)strnlen(file, NSP_PYTHON_LONGEST_TEXT);
    uint32_t hash = hash_text(hash_text(line, name, name_length), file, file_length);
    uint32_t *bucket = &table->buckets[hash % NSP_PYTHON_BUCKETS];
    uint32_t first = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);
    for (uint32_t unit = first; unit; unit = function_at(table, unit)->next) {
        const struct nsp_python_function *known = function_at(table, unit);
        if (known->line == line && known->name_length == name_length &&
            known->file_length == file_length && !memcmp(known->text, name, name_length) &&
            !memcmp(known->text + name_length, file, file_length))
            return unit;
    }
    uint32_t unit =
        take_units(table, units_of(sizeof(struct nsp_python_function) + name_length + file_length));
    if (!unit)
        return 0;
    struct nsp_python_function *added = function_at(table, unit);
    *added = (struct nsp_python_function){first, line, name_length, file_length};
    memcpy(added->text, name, name_length);
    memcpy(added->text + name_length, file, file_length);
    while (!__atomic_compare_exchange_n(bucket, &added->next, unit, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    return unit;
}
