/* DWARF, from the file itself or from its separate debug file. Not thread-safe, and all that are
 * opened on one ELF file count as one: they share its decompressed sections. */
#pragma once

#include "binary/elf.h"

struct nsp_debug_info;

/* NULL if there is none. `elf` must outlive the result. */
struct nsp_debug_info *nsp_debug_info_open(const struct nsp_elf *elf);

/* Whether there is any, at far less cost. */
bool nsp_debug_info_exists(const struct nsp_elf *elf);

/* The same as the first, but it can also say where variables are, which may take longer to open. */
struct nsp_debug_info *nsp_debug_info_open_with_locations(const struct nsp_elf *elf);

/* Accepts NULL. */
void nsp_debug_info_destroy(struct nsp_debug_info *info);

/* Where the function that starts at `address` is defined: never a line inlined into it. The file
 * name is borrowed until the next call. */
bool nsp_debug_info_locate(struct nsp_debug_info *info, uint64_t address, const char **file,
                           uint32_t *line);

/* The line of the instruction at `address`, inlined or not. The file name is borrowed likewise. */
bool nsp_debug_info_line(struct nsp_debug_info *info, uint64_t address, const char **file,
                         uint32_t *line);

/* Calls `found` for each inlined copy of a function that `wanted` accepts, with the name of that
 * function and of the out-of-line function that holds the copy. Names are mangled where DWARF has
 * the linkage name. `wanted` is asked once for each function. */
void nsp_debug_info_find_inlined(struct nsp_debug_info *info,
                                 bool (*wanted)(void *context, const char *name),
                                 void (*found)(void *context, const char *name, const char *host),
                                 void *context);
