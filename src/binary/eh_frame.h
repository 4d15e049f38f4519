/* Unwind information, which even a stripped file has: where functions lie, where exceptions land,
 * and how deep the stack is at an instruction. */
#pragma once

#include "binary/elf.h"

/* Bytes that hold CIEs and FDEs. Borrowed. */
struct nsp_eh_section {
    struct nsp_reader bytes;
    uint64_t address;    /* Of the first byte. */
    bool is_debug_frame; /* Which is not loaded, and whose FDEs name their CIEs otherwise. */
};

/* The whole segment that holds `address`; empty if there is none. */
struct nsp_eh_section nsp_eh_section_at(const struct nsp_elf *elf, uint64_t address);

struct nsp_fde {
    struct nsp_range range;
    uint64_t entry;    /* The address of the FDE itself. */
    uint64_t lsda;     /* Its exception table, or 0. */
    bool signal_frame; /* It describes a signal trampoline. */
};
struct nsp_fdes NSP_VECTOR(struct nsp_fde);

/* The one of `fdes`, which are sorted, that covers `address`; NULL if none does. */
static inline const struct nsp_fde *nsp_fdes_find(const struct nsp_fdes *fdes, uint64_t address)
{
    size_t at = nsp_last_at_most(fdes->items, fdes->count, sizeof *fdes->items, address);
    return fdes->count && nsp_range_holds(fdes->items[at].range, address) ? &fdes->items[at] : NULL;
}

/* Appends the non-empty FDEs that lie within elf->code, sorted by start. */
void nsp_fdes_read(const struct nsp_elf *elf, struct nsp_fdes *fdes);

/* Likewise for all that are in `section`, and within the code of `elf` unless that is NULL. */
void nsp_fdes_read_section(const struct nsp_elf *elf, const struct nsp_eh_section *section,
                           struct nsp_fdes *fdes);

enum nsp_stack_top {
    NSP_STACK_UNKNOWN,        /* The rules cannot be read, or the return address is undefined. */
    NSP_STACK_RETURN_ADDRESS, /* CFA = rsp + 8, with the return address saved at rsp. */
    NSP_STACK_FRAME,          /* Anything else: the function has a frame here. */
};

/* What is on top of the stack just before the instruction at `address` runs. */
enum nsp_stack_top nsp_fde_stack_top(const struct nsp_elf *elf, const struct nsp_fde *fde,
                                     uint64_t address);

struct nsp_landing_pad {
    struct nsp_range calls; /* What these throw arrives at `address`. */
    uint64_t address;
};
struct nsp_landing_pads NSP_VECTOR(struct nsp_landing_pad);

/* Appends the landing pads of the FDE's exception table. False if that cannot be read. */
bool nsp_fde_landing_pads(const struct nsp_elf *elf, const struct nsp_fde *fde,
                          struct nsp_landing_pads *pads);
