#include "x86/registers.h"

#include <Zydis/Zydis.h>

static void add_register(struct nsp_register_use *use, ZydisRegister name, bool written)
{
    ZydisRegisterClass class = ZydisRegisterGetClass(name);
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    uint64_t bit = 0;
    if (class == ZYDIS_REGCLASS_MASK) {
        bit = NSP_MASK_REGISTER(name - ZYDIS_REGISTER_K0);
        use->vector_bytes = 64;
    } else if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64) {
        bit = NSP_GENERAL(whole - ZYDIS_REGISTER_RAX);
    } else if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_ZMM) {
        bit = NSP_VECTOR_REGISTER(whole - ZYDIS_REGISTER_ZMM0);
        if (class == ZYDIS_REGCLASS_ZMM || whole >= ZYDIS_REGISTER_ZMM16)
            use->vector_bytes = 64;
        else if (class == ZYDIS_REGCLASS_YMM)
            use->vector_bytes = NSP_MAX(use->vector_bytes, 32U);
    }
    use->written |= written ? bit : 0;
}

/* What Zydis lists no operand for. */
static uint64_t unlisted_writes(ZydisMnemonic mnemonic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        return NSP_RAX;
    case ZYDIS_MNEMONIC_VZEROUPPER:
        return NSP_UPPER_HALVES;
    case ZYDIS_MNEMONIC_VZEROALL:
        return NSP_VECTOR_REGISTER(16) - NSP_VECTOR_REGISTER(0);
    default:
        return 0;
    }
}

void nsp_register_use_add(struct nsp_register_use *use, const struct nsp_line *line)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction z;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (line->insn.traits & NSP_INSN_NOP ||
        !ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, line->code, line->insn.length, &z, operands)))
        return;
    use->written |= unlisted_writes(z.mnemonic);
    for (const ZydisDecodedOperand *operand = operands; operand < operands + z.operand_count;
         operand++) {
        bool is_register = operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
        if (is_register)
            add_register(use, operand->reg.value,
                         operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
        if (operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN)
            use->uses_stack |= is_register ? operand->reg.value == ZYDIS_REGISTER_RSP
                                           : operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                                                 operand->mem.base == ZYDIS_REGISTER_RSP;
    }
}
