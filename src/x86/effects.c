#include "x86/effects.h"

#include <Zydis/Zydis.h>

static uint16_t bit_of(ZydisRegister reg)
{
    reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15
               ? (uint16_t)(1U << (reg - ZYDIS_REGISTER_RAX))
               : 0;
}

static void find_extension(const ZydisDecodedInstruction *z, struct nsp_effects *effects)
{
    enum {
        REX_B = 1,
        INVERTED_B = 0x20
    };
    unsigned prefix_at = 0;
    if (z->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX)
        prefix_at = z->raw.evex.offset;
    else if (z->encoding == ZYDIS_INSTRUCTION_ENCODING_XOP)
        prefix_at = z->raw.xop.offset;
    else if (z->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX && z->raw.vex.size == 3)
        prefix_at = z->raw.vex.offset;
    else if (z->attributes & ZYDIS_ATTRIB_HAS_REX)
        *effects = (struct nsp_effects){.extension_at = z->raw.rex.offset, .extension_bit = REX_B};
    else
        return;
    if (!effects->extension_bit)
        *effects = (struct nsp_effects){.extension_at = (uint8_t)(prefix_at + 1),
                                        .extension_bit = INVERTED_B,
                                        .is_extension_inverted = true};
}

struct nsp_effects nsp_effects_of(const struct nsp_line *line)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction z;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct nsp_effects effects = {0};
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, line->code, line->insn.length, &z, operands)))
        return effects;
    find_extension(&z, &effects);
    effects.modrm_at = z.raw.modrm.offset;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + z.operand_count;
         operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            effects.registers |= bit_of(operand->reg.value);
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        effects.registers |= bit_of(operand->mem.base) | bit_of(operand->mem.index);
        effects.stores |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
                          operand->mem.base != ZYDIS_REGISTER_RSP;
    }
    return effects;
}

bool nsp_may_use_r11(const struct nsp_line *line)
{
    enum {
        LOW_BITS = 3,
        HAS_SIB = 4
    };
    const struct nsp_insn *insn = &line->insn;
    if (insn->map == NSP_MAP_OTHER || insn->flow == NSP_FLOW_SYSCALL)
        return true;
    uint8_t modrm = insn->modrm_at ? line->code[insn->modrm_at] : insn->opcode & 7;
    bool has_sib = insn->modrm_at && modrm < 0xc0 && (modrm & 7) == HAS_SIB;
    uint8_t last = has_sib ? line->code[insn->modrm_at + 1] : modrm;
    return (insn->rex & 4 && (modrm >> 3 & 7) == LOW_BITS) ||
           (insn->rex & 2 && (last >> 3 & 7) == LOW_BITS) ||
           (insn->rex & 1 && (last & 7) == LOW_BITS);
}

void nsp_rebase_operand(uint8_t *copy, const struct nsp_line *line,
                        const struct nsp_effects *effects, unsigned base)
{
    copy[effects->modrm_at] = (uint8_t)(0x80 | (copy[effects->modrm_at] & 0x38) | base);
    memset(copy + line->insn.disp_at, 0, sizeof(int32_t));
    copy[effects->extension_at] &= (uint8_t)~effects->extension_bit;
    copy[effects->extension_at] |= effects->is_extension_inverted ? effects->extension_bit : 0;
}
