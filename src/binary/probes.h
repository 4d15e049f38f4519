/* A file's USDT probes, with what <nanospan/probe.h> adds to its own. */
#pragma once

#include "base/signature.h"
#include "binary/elf.h"
#include "x86/operand.h"

enum {
    NSP_MOST_DATA = 12 /* As USDT allows. */
};

/* One copy in the code. Owns its strings. */
struct nsp_probe {
    uint64_t address;   /* Of its NOP. */
    uint64_t semaphore; /* A 16-bit count of tracers that the program tests first, or 0. */
    char *name;         /* `parsed` or `order:begin`; for another header's, `provider:label`. */
    char *provider, *label;
    char *file;    /* "" if unknown. */
    uint32_t line; /* 0 if unknown. */
    uint8_t role;  /* An enum nsp_role, as the file has it; 0 for another header's. */
    struct nsp_signature signature;
    struct nsp_operands operands; /* Of the data whose type is known. */
};
struct nsp_probes NSP_VECTOR(struct nsp_probe);

/* By address. Leaves out those that are damaged, or whose code the linker discarded. */
void nsp_probes_read(const struct nsp_elf *elf, struct nsp_probes *probes);

void nsp_probes_release(struct nsp_probes *probes);

/* As the source has it, with no provider and no `:begin`. The caller frees it. */
char *nsp_probe_bare_name(const struct nsp_probe *probe);

/* Whether they stand for one place in the source, and have data of the same types. */
bool nsp_probe_is_copy(const struct nsp_probe *a, const struct nsp_probe *b);
