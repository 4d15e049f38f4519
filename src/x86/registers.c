#include "x86/registers.h"

#include <Zydis/Zydis.h>
#include <string.h>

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

/* False for one that does nothing. */
static bool decode(const struct nsp_line *line, ZydisDecodedInstruction *z,
                   ZydisDecodedOperand *operands)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return !(line->insn.traits & NSP_INSN_NOP) &&
           ZYAN_SUCCESS(
               ZydisDecoderDecodeFull(&decoder, line->code, line->insn.length, z, operands));
}

void nsp_register_use_add(struct nsp_register_use *use, const struct nsp_line *line)
{
    ZydisDecodedInstruction z;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!decode(line, &z, operands))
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

static uint64_t bit_of(ZydisRegister name)
{
    struct nsp_register_use use = {0};
    add_register(&use, name, true);
    return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_FLAGS ? NSP_STATUS_FLAGS : use.written;
}

static bool is_real(const ZydisDecodedOperand *operand)
{
    return operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
           operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64;
}

static void add_operand(struct nsp_data_flow *flow, const ZydisDecodedOperand *operand)
{
    bool reads = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
    bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        flow->read |= bit_of(operand->mem.base) | bit_of(operand->mem.index);
        flow->loads |= reads;
        flow->stores |= writes;
        bool is_literal = operand->mem.base == ZYDIS_REGISTER_RIP && !writes && is_real(operand);
        flow->is_slow |= (reads || writes) && !is_literal &&
                         (operand->mem.base != ZYDIS_REGISTER_RSP || operand->mem.index);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        uint64_t bit = bit_of(operand->reg.value);
        ZydisRegisterClass class = ZydisRegisterGetClass(operand->reg.value);
        bool keeps_some = operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE ||
                          class == ZYDIS_REGCLASS_GPR8 || class == ZYDIS_REGCLASS_GPR16;
        flow->read |= reads || keeps_some ? bit : 0;
        flow->written |= writes ? bit : 0;
        flow->is_slow |= class == ZYDIS_REGCLASS_X87;
    }
}

/* Instructions are told by their names, of which each kind has dozens. */
struct nsp_data_flow nsp_data_flow_of(const struct nsp_line *line)
{
    enum {
        DIVISION = 12,
        LOAD = 4,
        PRODUCT = 3,
        REAL = 2,
    };
    ZydisDecodedInstruction z;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct nsp_data_flow flow = {.is_slow = line->insn.traits & NSP_INSN_SLOW};
    if (!decode(line, &z, operands))
        return flow;
    for (size_t i = 0; i < z.operand_count; i++)
        add_operand(&flow, &operands[i]);
    const char *name = ZydisMnemonicGetString(z.mnemonic);
    const ZydisDecodedOperand *last = &operands[NSP_MAX(z.operand_count_visible, 2) - 1];
    if ((strstr(name, "xor") || z.mnemonic == ZYDIS_MNEMONIC_SUB) && !flow.loads &&
        last->type == ZYDIS_OPERAND_TYPE_REGISTER && last[-1].reg.value == last->reg.value) {
        flow.read = 0;
    } else if (strstr(name, "div") || strstr(name, "sqrt")) {
        flow.cycles = DIVISION;
        flow.is_slow = true;
    } else if (strstr(name, "mul") || strstr(name, "madd") || strstr(name, "msub") ||
               strstr(name, "cvt")) {
        flow.cycles = PRODUCT;
    } else if (z.meta.category != ZYDIS_CATEGORY_DATAXFER) {
        flow.cycles = is_real(operands) ? REAL : 1;
    }
    /* Any other instruction's load runs ahead of the registers that it computes with. */
    flow.cycles += flow.loads && z.meta.category == ZYDIS_CATEGORY_DATAXFER ? LOAD : 0;
    return flow;
}
