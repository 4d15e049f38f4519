/* What a translator must know of an instruction that it copies. Far slower than nsp_insn_decode. */
#pragma once

#include "x86/listing.h"

struct nsp_effects {
    uint16_t registers; /* A bit for each general one that it reads or writes. */
    bool stores;        /* To memory other than the top of the stack. */
    /* For a rip-relative operand: the bit that would extend its base register, if it has one. */
    uint8_t modrm_at, extension_at, extension_bit;
    bool is_extension_inverted;
};

struct nsp_effects nsp_effects_of(const struct nsp_line *line);

/* Quick, and true for each instruction that has r11 among its registers. */
bool nsp_may_use_r11(const struct nsp_line *line);

/* Changes a copy of the instruction to address `0(%base)` in place of its rip-relative operand.
 * `base` is one of the first eight registers, but not rsp. */
void nsp_rebase_operand(uint8_t *copy, const struct nsp_line *line,
                        const struct nsp_effects *effects, unsigned base);
