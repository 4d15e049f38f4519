/* The tables in which HotSpot describes its own structures to debuggers (gHotSpotVMStructs and
 * gHotSpotVMTypes), read from a running JVM. */
#pragma once

#include "base/map.h"
#include "binary/elf.h"

struct nsp_jvm_tables {
    int memory; /* Borrowed. */
    struct nsp_map values;
};

/* `library` is libjvm.so, which the process has loaded at `bias`. The caller deinits `tables`. */
struct nsp_error *nsp_jvm_tables_init(struct nsp_jvm_tables *tables, int memory,
                                      const struct nsp_elf *library, uint64_t bias);
void nsp_jvm_tables_deinit(struct nsp_jvm_tables *tables);

/* For "Type::field", its offset, or its address if it is static. For "Type", its size. */
bool nsp_jvm_tables_find(const struct nsp_jvm_tables *tables, const char *name, uint64_t *value);

/* What a static field of `width` bytes holds; 0 if there is none. */
uint64_t nsp_jvm_static(const struct nsp_jvm_tables *tables, const char *name, size_t width);

/* Whether a boolean -XX option is on. */
struct nsp_error *nsp_jvm_option(const struct nsp_jvm_tables *tables, const char *name, bool *on);

/* An unsigned integer of up to 8 bytes in the process; 0 if it cannot be read. */
static inline uint64_t nsp_jvm_peek(int memory, uint64_t address, size_t width)
{
    uint64_t value = 0;
    return pread(memory, &value, width, (off_t)address) == (ssize_t)width ? value : 0;
}

static inline bool nsp_jvm_copy(int memory, uint64_t address, void *data, size_t size)
{
    return pread(memory, data, size, (off_t)address) == (ssize_t)size;
}
