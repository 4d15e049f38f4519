#include "x86/decode_general.h"

#include <Zydis/Zydis.h>

static enum nsp_flow branch_flow(const ZydisDecodedInstruction *z)
{
    bool relative = z->raw.imm[0].is_relative;
    switch (z->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return relative ? NSP_FLOW_JUMP : NSP_FLOW_JUMP_INDIRECT;
    case ZYDIS_MNEMONIC_CALL:
        return relative ? NSP_FLOW_CALL : NSP_FLOW_CALL_INDIRECT;
    case ZYDIS_MNEMONIC_RET:
        return NSP_FLOW_RETURN;
    case ZYDIS_MNEMONIC_XBEGIN:
        return NSP_FLOW_TRANSACTION;
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE:
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
        return NSP_FLOW_LOOP;
    default:
        return relative ? NSP_FLOW_BRANCH : NSP_FLOW_NEXT;
    }
}

static bool has_prefix(const ZydisDecodedInstruction *z, uint8_t prefix)
{
    for (unsigned i = 0; i < z->raw.prefix_count; i++)
        if (z->raw.prefixes[i].value == prefix)
            return true;
    return false;
}

static enum nsp_flow flow_of(const ZydisDecodedInstruction *z)
{
    switch (z->mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        return NSP_FLOW_SYSCALL;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return NSP_FLOW_TRAP;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UIRET:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_SYSEXIT:
    case ZYDIS_MNEMONIC_SYSRET:
        return NSP_FLOW_FAR;
    default:
        break;
    }
    if (z->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
        return NSP_FLOW_FAR;
    enum nsp_flow flow = branch_flow(z);
    /* Intel ignores an operand-size prefix on a branch and AMD obeys it, unless REX.W overrides. */
    return flow != NSP_FLOW_NEXT && has_prefix(z, 0x66) && !z->raw.rex.W ? NSP_FLOW_FAR : flow;
}

static bool is_slow(const ZydisDecodedInstruction *z)
{
    if (z->attributes & (ZYDIS_ATTRIB_HAS_LOCK | ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE |
                         ZYDIS_ATTRIB_HAS_REPNE))
        return true;
    switch (z->meta.category) {
    case ZYDIS_CATEGORY_STRINGOP: /* Processors repeat under F2 too, though no manual says so. */
        return has_prefix(z, 0xf2);
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_CLZERO:
    case ZYDIS_CATEGORY_IO:
    case ZYDIS_CATEGORY_IOSTRINGOP:
    case ZYDIS_CATEGORY_PADLOCK:
    case ZYDIS_CATEGORY_RDPRU:
    case ZYDIS_CATEGORY_RDRAND:
    case ZYDIS_CATEGORY_RDSEED:
    case ZYDIS_CATEGORY_SERIALIZE:
    case ZYDIS_CATEGORY_SGX:
    case ZYDIS_CATEGORY_VTX:
    case ZYDIS_CATEGORY_WAITPKG:
    case ZYDIS_CATEGORY_XSAVE:
    case ZYDIS_CATEGORY_XSAVEOPT:
        return true;
    default:
        break;
    }
    switch (z->mnemonic) {
    case ZYDIS_MNEMONIC_XCHG:
        return (z->attributes & ZYDIS_ATTRIB_HAS_MODRM) && z->raw.modrm.mod != 3;
    case ZYDIS_MNEMONIC_LFENCE:
    case ZYDIS_MNEMONIC_MFENCE:
    case ZYDIS_MNEMONIC_SFENCE:
    case ZYDIS_MNEMONIC_PAUSE:
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
    case ZYDIS_MNEMONIC_RDPMC:
    case ZYDIS_MNEMONIC_CLFLUSH:
    case ZYDIS_MNEMONIC_MWAIT:
    case ZYDIS_MNEMONIC_MWAITX:
    case ZYDIS_MNEMONIC_FXSAVE:
    case ZYDIS_MNEMONIC_FXSAVE64:
    case ZYDIS_MNEMONIC_FXRSTOR:
    case ZYDIS_MNEMONIC_FXRSTOR64:
    case ZYDIS_MNEMONIC_FNSAVE:
    case ZYDIS_MNEMONIC_FRSTOR:
    case ZYDIS_MNEMONIC_FNSTENV:
    case ZYDIS_MNEMONIC_FLDENV:
    case ZYDIS_MNEMONIC_F2XM1:
    case ZYDIS_MNEMONIC_FCOS:
    case ZYDIS_MNEMONIC_FPATAN:
    case ZYDIS_MNEMONIC_FPTAN:
    case ZYDIS_MNEMONIC_FSIN:
    case ZYDIS_MNEMONIC_FSINCOS:
    case ZYDIS_MNEMONIC_FYL2X:
    case ZYDIS_MNEMONIC_FYL2XP1:
        return true;
    default:
        return false;
    }
}

static bool is_privileged(const ZydisDecodedInstruction *z)
{
    switch (z->mnemonic) {
    case ZYDIS_MNEMONIC_HLT:   /* _start ends with one. */
    case ZYDIS_MNEMONIC_RDPMC: /* Linux can grant it. */
        return false;
    case ZYDIS_MNEMONIC_CLI:
    case ZYDIS_MNEMONIC_STI:
        return true;
    default:
        return (z->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) ||
               z->meta.category == ZYDIS_CATEGORY_IO ||
               z->meta.category == ZYDIS_CATEGORY_IOSTRINGOP;
    }
}

static uint8_t traits_of(const ZydisDecodedInstruction *z)
{
    uint8_t traits = 0;
    /* The other no-ops, 0F 18 to 0F 1E, are hints that later processors give a meaning. */
    if (z->mnemonic == ZYDIS_MNEMONIC_NOP && (z->opcode == 0x90 || z->opcode == 0x1f))
        traits |= NSP_INSN_NOP;
    if (z->mnemonic == ZYDIS_MNEMONIC_ENDBR64)
        traits |= NSP_INSN_ENDBR;
    if (z->raw.modrm.mod == 0 && z->raw.modrm.rm == 5 && z->raw.disp.size)
        traits |= NSP_INSN_RIP;
    if (is_slow(z))
        traits |= NSP_INSN_SLOW;
    if (has_prefix(z, 0x65) || z->mnemonic == ZYDIS_MNEMONIC_RDGSBASE ||
        z->mnemonic == ZYDIS_MNEMONIC_WRGSBASE)
        traits |= NSP_INSN_GS;
    if (is_privileged(z))
        traits |= NSP_INSN_PRIVILEGED;
    return traits;
}

/* Knights Corner's encodings, which no x86-64 processor runs. */
static bool is_xeon_phi(const ZydisDecodedInstruction *z)
{
    return z->encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX || z->meta.isa_ext == ZYDIS_ISA_EXT_KNC ||
           z->meta.isa_ext == ZYDIS_ISA_EXT_KNCE || z->meta.isa_ext == ZYDIS_ISA_EXT_KNCV;
}

bool nsp_insn_decode_general(const uint8_t *code, size_t size, struct nsp_insn *insn)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction z;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &z)) ||
        is_xeon_phi(&z))
        return false;

    *insn = (struct nsp_insn){
        .length = z.length,
        .flow = flow_of(&z),
        .traits = traits_of(&z),
        .map = NSP_MAP_OTHER,
        .disp_at = z.raw.disp.offset,
        .disp_size = z.raw.disp.size / 8,
        .imm_at = z.raw.imm[0].offset,
        .imm_size = z.raw.imm[0].size / 8,
    };
    if (z.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
        (z.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT || z.opcode_map == ZYDIS_OPCODE_MAP_0F)) {
        insn->map = z.opcode_map == ZYDIS_OPCODE_MAP_0F ? NSP_MAP_0F : NSP_MAP_PRIMARY;
        insn->opcode = z.opcode;
        insn->rex = z.attributes & ZYDIS_ATTRIB_HAS_REX ? code[z.raw.rex.offset] : 0;
        insn->modrm_at = z.raw.modrm.offset;
    }
    return true;
}
