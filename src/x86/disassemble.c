#include "x86/disassemble.h"

#include <Zydis/Zydis.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

struct decoded {
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    const char *name; /* Intel's. */
};

/* Whether `word` is among `words`, each of which has a space on either side. */
static bool is_among(const char *word, const char *words)
{
    char wanted[32];
    snprintf(wanted, sizeof wanted, " %s ", word);
    return strstr(words, wanted);
}

static const char *control_of(const struct decoded *d)
{
    bool far = d->insn.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
    if (is_among(d->name, " syscall sysenter int int1 int3 "))
        return "far call";
    if (is_among(d->name, " sysret sysexit iret iretd iretq "))
        return "far return";
    if (d->insn.mnemonic == ZYDIS_MNEMONIC_CALL)
        return far ? "far call" : "call";
    if (d->insn.mnemonic == ZYDIS_MNEMONIC_RET)
        return far ? "far return" : "return";
    if (d->insn.mnemonic == ZYDIS_MNEMONIC_JMP)
        return far ? "far jump" : "jump";
    return *d->name == 'j' || nsp_starts_with(d->name, "loop") ? "cond jump" : "other";
}

static const char *suffix_of(unsigned bits)
{
    return bits == 8 ? "b" : bits == 16 ? "w" : bits == 32 ? "l" : bits == 64 ? "q" : "";
}

/* NULL if the instruction takes no condition, or Intel's name for it is the usual one. */
static const char *usual_condition(const char *name, int *stem)
{
    static const char *const pairs[][2] = {{"z", "e"},   {"nz", "ne"}, {"nb", "ae"},
                                           {"nbe", "a"}, {"nl", "ge"}, {"nle", "g"}};
    *stem = *name == 'j'                    ? 1
            : nsp_starts_with(name, "set")  ? 3
            : nsp_starts_with(name, "cmov") ? 4
                                            : 0;
    for (size_t i = 0; *stem && i < NSP_LENGTH(pairs); i++)
        if (!strcmp(name + *stem, pairs[i][0]))
            return pairs[i][1];
    return NULL;
}

static const char *other_name(const struct decoded *d)
{
    static const char *const pairs[][2] = {
        {"cbw", "cbtw"},      {"cwde", "cwtl"},       {"cdqe", "cltq"},   {"cwd", "cwtd"},
        {"cdq", "cltd"},      {"cqo", "cqto"},        {"iretd", "iretl"}, {"iret", "iretw"},
        {"fcomip", "fcompi"}, {"fucomip", "fucompi"}, {"fwait", "wait"}};
    /* AT&T syntax swaps these where the result goes to %st(i). */
    static const char *const swapped[][2] = {
        {"fsub", "fsubr"}, {"fsubp", "fsubrp"}, {"fdiv", "fdivr"}, {"fdivp", "fdivrp"}};
    for (size_t i = 0; i < 2 * NSP_LENGTH(swapped); i++)
        if (!strcmp(d->name, swapped[i / 2][i % 2]) && d->insn.raw.modrm.mod == 3 &&
            d->insn.opcode != 0xd8)
            return swapped[i / 2][1 - i % 2];
    for (size_t i = 0; i < NSP_LENGTH(pairs); i++)
        if (!strcmp(d->name, pairs[i][0]))
            return pairs[i][1];
    return NULL;
}

static const ZydisDecodedOperand *memory_operand(const struct decoded *d)
{
    for (size_t i = 0; i < d->insn.operand_count_visible; i++)
        if (d->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            return &d->operands[i];
    return NULL;
}

static const char *size_suffix(const struct decoded *d)
{
    const ZydisDecodedOperand *memory = memory_operand(d);
    unsigned bits = memory ? memory->size : 0;
    if (is_among(d->name, " fld fst fstp fadd fsub fsubr fmul fdiv fdivr fcom fcomp "))
        return bits == 32 ? "s" : bits == 64 ? "l" : bits ? "t" : "";
    if (nsp_starts_with(d->name, "fi"))
        return bits == 16 ? "s" : bits == 32 ? "l" : bits ? "ll" : "";
    if (is_among(d->name, " cvtsi2sd cvtsi2ss vcvtsi2sd vcvtsi2ss vcvtusi2sd vcvtusi2ss nop "))
        return suffix_of(bits);
    if (is_among(d->name, " call ret push pop ") ||
        (d->insn.mnemonic == ZYDIS_MNEMONIC_JMP && !d->insn.raw.imm[0].is_relative))
        return suffix_of(d->insn.operand_width);
    if (d->insn.mnemonic == ZYDIS_MNEMONIC_CRC32)
        return suffix_of(d->operands[1].size);
    bool sized =
        nsp_starts_with(d->name, "cmov") ||
        is_among(d->name,
                 " mov lea add adc sub sbb and or xor cmp test inc dec neg not mul imul div idiv"
                 " shl shr sar rol ror rcl rcr shld shrd bt bts btr btc bsf bsr bswap xchg xadd"
                 " cmpxchg popcnt lzcnt tzcnt andn bextr blsi blsr blsmsk bzhi mulx pdep pext rorx"
                 " sarx shlx shrx adcx adox movbe movnti rdrand rdseed ");
    return sized ? suffix_of(d->operands[0].size) : "";
}

static const char *prefix_of(const struct decoded *d)
{
    ZydisInstructionAttributes has = d->insn.attributes;
    if (has & ZYDIS_ATTRIB_HAS_LOCK)
        return "lock ";
    if (has & ZYDIS_ATTRIB_HAS_REPNE)
        return "repne ";
    return has & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE) ? "rep " : "";
}

static void write_mnemonic(const struct decoded *d, char *out, size_t size)
{
    const char *prefix = prefix_of(d), *name = d->name;
    int stem = 0;
    const char *condition = usual_condition(name, &stem);
    bool is_wide = d->insn.raw.imm[0].size == 64 || d->insn.raw.disp.size == 64;
    if (condition)
        snprintf(out, size, "%.*s%s%s", stem, name, condition, size_suffix(d));
    else if (other_name(d))
        snprintf(out, size, "%s", other_name(d));
    else if (is_among(name, " movzx movsx movsxd "))
        snprintf(out, size, "%.4s%s%s", name, suffix_of(d->operands[1].size),
                 suffix_of(d->operands[0].size));
    else if (d->insn.meta.category == ZYDIS_CATEGORY_STRINGOP)
        snprintf(out, size, "%s%.4s%s", prefix, name, suffix_of(d->insn.operand_width));
    else
        snprintf(out, size, "%s%s%s%s%s", prefix,
                 d->insn.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ? "l" : "", name,
                 is_wide ? "abs" : "", size_suffix(d));
}

static void init_formatter(ZydisFormatter *formatter)
{
    static const struct {
        ZydisFormatterProperty name;
        ZyanUPointer value;
    } properties[] = {
        {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
        {ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE},
        {ZYDIS_FORMATTER_PROP_IMM_SIGNEDNESS, ZYDIS_SIGNEDNESS_AUTO},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_RELATIVE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
    };
    ZydisFormatterInit(formatter, ZYDIS_FORMATTER_STYLE_ATT);
    for (size_t i = 0; i < NSP_LENGTH(properties); i++)
        ZydisFormatterSetProperty(formatter, properties[i].name, properties[i].value);
}

/* Zydis sets them apart from the mnemonic by the first space after any prefixes, so they are taken
 * from its tokens. */
static void write_operands(const struct decoded *d, uint64_t address, char *out, size_t size)
{
    ZydisFormatter formatter;
    init_formatter(&formatter);
    char buffer[1024];
    ZydisFormatterTokenConst *token = NULL;
    /* Zydis gives a long nop a register that no assembler does. */
    ZydisDecodedInstruction insn = d->insn;
    if (insn.mnemonic == ZYDIS_MNEMONIC_NOP)
        insn.operand_count_visible = NSP_MIN(insn.operand_count_visible, 1);
    if (!ZYAN_SUCCESS(ZydisFormatterTokenizeInstruction(&formatter, &insn, d->operands,
                                                        insn.operand_count_visible, buffer,
                                                        sizeof buffer, address, &token, NULL)))
        return;
    bool is_branch =
        d->insn.mnemonic == ZYDIS_MNEMONIC_JMP || d->insn.mnemonic == ZYDIS_MNEMONIC_CALL;
    size_t used =
        (size_t)snprintf(out, size, "%s", is_branch && !d->insn.raw.imm[0].is_relative ? "*" : "");
    bool started = false, named = false;
    do {
        ZydisTokenType type = ZYDIS_TOKEN_INVALID;
        ZyanConstCharPointer text = "";
        ZydisFormatterTokenGetValue(token, &type, &text);
        bool is_x87 = type == ZYDIS_TOKEN_REGISTER && nsp_starts_with(text, "%st");
        if (started && used < size && *text != '*')
            used += (size_t)snprintf(out + used, size - used, is_x87 ? "%%st(%s)" : "%s",
                                     is_x87 ? text + 3 : text);
        named |= type == ZYDIS_TOKEN_MNEMONIC;
        started |= named && type == ZYDIS_TOKEN_WHITESPACE;
    } while (ZYAN_SUCCESS(ZydisFormatterTokenNext(&token)));
}

static uint64_t target_of(const struct decoded *d, uint64_t address)
{
    const ZydisDecodedOperand *memory = memory_operand(d);
    if (memory && memory->mem.base == ZYDIS_REGISTER_RIP)
        return address + d->insn.length + (uint64_t)memory->mem.disp.value;
    return d->insn.raw.imm[0].is_relative ? address + d->insn.length + d->insn.raw.imm[0].value.u
                                          : 0;
}

void nsp_disassemble(const uint8_t *code, size_t size, uint64_t address,
                     struct nsp_disassembly *out)
{
    *out = (struct nsp_disassembly){.mnemonic = "(bad)", .control = "unknown"};
    ZydisDecoder decoder;
    struct decoded d;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &d.insn, d.operands)))
        return;
    d.name = ZydisMnemonicGetString(d.insn.mnemonic);
    out->control = control_of(&d);
    out->target = target_of(&d, address);
    write_mnemonic(&d, out->mnemonic, sizeof out->mnemonic);
    write_operands(&d, address, out->operands, sizeof out->operands);
}
