/* ELF files for tests: compiled on the spot in a temporary folder, and damaged on purpose. */
#pragma once

#include "scratch.h"

#include "base/bytes.h"
#include "binary/elf.h"

void sample_write(const char *path, const char *text);

/* Runs a shell command, which must succeed. */
void sample_run(const char *format, ...) NSP_PRINTF(1, 2);

/* Skips the test if `program` is not installed. */
void sample_require(const char *program);

struct nsp_error *sample_open_bytes(const void *data, size_t size, struct nsp_elf **out);

/* These must succeed. */
struct nsp_elf *sample_open(const char *path);
struct nsp_elf *sample_open_without_sections(const char *path);
struct nsp_elf *sample_open_libc(void);
uint64_t sample_address(const struct nsp_elf *elf, const char *symbol);

/* Calls `check` on each copy of the file that still opens after being cut short, or after some
 * bytes were overwritten in the sections whose names start with `prefix` (NULL: in the headers). */
void sample_damage(const char *path, const char *prefix, void (*check)(const struct nsp_elf *elf));

static inline void sample_close(struct nsp_elf **elf)
{
    nsp_elf_destroy(*elf);
}
#define AUTO_ELF NSP_CLEANUP(sample_close) struct nsp_elf
