#include "x86/flags.h"

#include <Zydis/Zydis.h>

enum {
    CHANGED_BY_INC =
        ZYDIS_CPUFLAG_OF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_PF
};

/* Others may leave a flag as it was: a shift by zero does, and so may what is called undefined. */
static bool always_overwrites(ZydisMnemonic mnemonic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_ADC:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_SBB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_COMISD:
    case ZYDIS_MNEMONIC_COMISS:
    case ZYDIS_MNEMONIC_UCOMISD:
    case ZYDIS_MNEMONIC_UCOMISS:
    case ZYDIS_MNEMONIC_VCOMISD:
    case ZYDIS_MNEMONIC_VCOMISS:
    case ZYDIS_MNEMONIC_VUCOMISD:
    case ZYDIS_MNEMONIC_VUCOMISS:
        return true;
    default:
        return false;
    }
}

/* These two spare Zydis, which is slow, most instructions that compilers write. */
static bool plainly_ignores_flags(const struct nsp_insn *insn)
{
    unsigned opcode = insn->opcode;
    if (insn->map == NSP_MAP_0F) /* nop, movzx, movsx, and the moves and arithmetic of SSE. */
        return opcode == 0x1f || (opcode & 0xf6) == 0xb6 || (opcode & 0xf8) == 0x10 ||
               (opcode & 0xfe) == 0x28 || (opcode >= 0x50 && opcode < 0x80);
    return insn->map == NSP_MAP_PRIMARY && /* push, pop, movsxd, lea and mov. */
           ((opcode & 0xf0) == 0x50 || opcode == 0x63 || opcode == 0x8d ||
            (opcode & 0xfc) == 0x88 || (opcode & 0xf0) == 0xb0 || (opcode & 0xfe) == 0xc6);
}

static bool plainly_overwrites_flags(const struct nsp_line *line)
{
    enum {
        ADC = 2,
        SBB
    };
    unsigned opcode = line->insn.opcode;
    bool has_constant = (opcode & 0xfc) == 0x80;
    unsigned operation = (has_constant ? line->code[line->insn.modrm_at] : opcode) >> 3 & 7;
    bool is_arithmetic = has_constant || opcode < 0x40, is_test = (opcode & 0xfe) == 0x84;
    return line->insn.map == NSP_MAP_PRIMARY &&
           (is_test || (is_arithmetic && operation != ADC && operation != SBB));
}

static bool overwrite_unread(const struct nsp_line *lines, size_t count,
                             ZydisAccessedFlagsMask flags)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (const struct nsp_line *line = lines; flags && line < lines + count; line++) {
        if (line->insn.flow != NSP_FLOW_NEXT)
            return false;
        if (plainly_ignores_flags(&line->insn))
            continue;
        if (plainly_overwrites_flags(line))
            return true;
        ZydisDecodedInstruction z;
        if (!ZYAN_SUCCESS(
                ZydisDecoderDecodeInstruction(&decoder, NULL, line->code, line->insn.length, &z)) ||
            !z.cpu_flags || z.cpu_flags->tested & flags)
            return false;
        if (always_overwrites(z.mnemonic))
            flags &= z.mnemonic == ZYDIS_MNEMONIC_INC || z.mnemonic == ZYDIS_MNEMONIC_DEC
                         ? ZYDIS_CPUFLAG_CF
                         : 0;
    }
    return !flags;
}

bool nsp_lines_allow_inc(const struct nsp_line *lines, size_t count)
{
    return overwrite_unread(lines, count, CHANGED_BY_INC);
}

bool nsp_lines_overwrite_flags(const struct nsp_line *lines, size_t count)
{
    return overwrite_unread(lines, count, CHANGED_BY_INC | ZYDIS_CPUFLAG_CF);
}
