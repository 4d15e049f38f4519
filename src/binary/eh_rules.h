/* Interprets call frame instructions: where a function has put its caller's registers. */
#pragma once

#include "binary/eh_frame.h"
#include "binary/eh_registers.h"

/* What a value is. The CFA is the stack pointer from before the call. */
enum nsp_rule_kind {
    NSP_RULE_SAME,
    NSP_RULE_UNDEFINED,
    NSP_RULE_REGISTER,  /* `base` plus `offset`. */
    NSP_RULE_OFFSET,    /* The CFA plus `offset`, */
    NSP_RULE_AT_OFFSET, /* or the word there. */
    NSP_RULE_EXPRESSION,
    NSP_RULE_AT_EXPRESSION,
};

struct nsp_rule {
    uint8_t kind;              /* enum nsp_rule_kind */
    uint8_t base;              /* NSP_DWARF_REGISTERS for any but a general register. */
    uint32_t size;             /* Of the expression, */
    const uint8_t *expression; /* which is borrowed from the section. */
    uint64_t offset;
};

struct nsp_frame_rules {
    struct nsp_rule cfa, registers[NSP_DWARF_REGISTERS];
    bool signal_frame;
};

/* As they are just before the instruction at `address` runs. False if they cannot be read. */
bool nsp_fde_rules(const struct nsp_eh_section *section, const struct nsp_fde *fde,
                   uint64_t address, struct nsp_frame_rules *rules);

/* The file's .debug_frame, or its separate debug file's, decompressed; empty if there is none. It
 * dies with `elf`, and counts as debug information where threads are concerned. */
struct nsp_eh_section nsp_elf_debug_frame(const struct nsp_elf *elf);
