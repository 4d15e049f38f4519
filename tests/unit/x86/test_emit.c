/* Relocation, checked against what Zydis makes of the original and of the copy. */
#include "testing.h"

#include <Zydis/Zydis.h>

#include "x86/emit.h"

enum {
    ROUNDS = 200000
};

#define ORIGINAL_AT UINT64_C(0x401234)
#define BIAS UINT64_C(0x555500000000)
#define REGION (BIAS - 0x1230000)

static ZydisDisassembledInstruction disassemble(const uint8_t *code, size_t size, uint64_t address)
{
    ZydisDisassembledInstruction result;
    assert_true(ZYAN_SUCCESS(
        ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, address, code, size, &result)));
    return result;
}

/* Reads the instruction at `position`, once the code is placed at REGION. */
static ZydisDisassembledInstruction placed(const struct nsp_code *code, uint32_t position)
{
    uint8_t copy[256];
    assert_true(code->bytes.count <= sizeof copy);
    memcpy(copy, code->bytes.items, code->bytes.count);
    nsp_code_shift(code, copy, (uint32_t)(BIAS - REGION));
    return disassemble(copy + position, code->bytes.count - position, REGION + position);
}

static bool random_line(uint64_t *seed, const uint8_t *prefix, size_t prefix_size, uint8_t *bytes,
                        struct nsp_line *line)
{
    uint64_t words[2] = {test_random(seed), test_random(seed)};
    memcpy(bytes, words, sizeof words);
    memcpy(bytes, prefix, prefix_size);
    *line = (struct nsp_line){.address = ORIGINAL_AT, .code = bytes};
    if (!nsp_insn_decode(bytes, sizeof words, &line->insn))
        return false;
    /* Operands stay within the module, as a real one's do. */
    if (line->insn.traits & NSP_INSN_RIP)
        bytes[line->insn.disp_at + 3] = 0;
    if (nsp_insn_is_relative(&line->insn) && line->insn.imm_size == 4)
        bytes[line->insn.imm_at + 3] = 0;
    return true;
}

static void a_copy_means_the_same_elsewhere(void **state)
{
    (void)state;
    uint64_t seed = 1;
    size_t relative = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t bytes[16];
        struct nsp_line line;
        if (!random_line(&seed, (const uint8_t[]){0x48}, round % 2, bytes, &line) ||
            nsp_insn_is_relative(&line.insn) || line.insn.flow == NSP_FLOW_FAR)
            continue;
        NSP_CLEANUP(nsp_code_deinit) struct nsp_code code = {0};
        nsp_emit_push(&code, 0);
        nsp_emit_copy(&code, &line);
        assert_string_equal(placed(&code, 5).text, disassemble(bytes, 16, BIAS + ORIGINAL_AT).text);
        relative += !!(line.insn.traits & NSP_INSN_RIP);
    }
    assert_true(relative > 1000);
}

static void a_widened_branch_keeps_its_condition_and_target(void **state)
{
    (void)state;
    uint64_t seed = 2;
    size_t checked = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t bytes[16];
        struct nsp_line line;
        if (!random_line(&seed, (const uint8_t[]){0x0f}, round % 2, bytes, &line) ||
            line.insn.flow < NSP_FLOW_BRANCH || line.insn.flow > NSP_FLOW_JUMP)
            continue;
        NSP_CLEANUP(nsp_code_deinit) struct nsp_code code = {0};
        uint32_t field = nsp_emit_branch(&code, &line);
        nsp_code_aim_out(&code, field, nsp_line_target(&line));

        ZydisDisassembledInstruction before = disassemble(bytes, 16, BIAS + ORIGINAL_AT);
        ZydisDisassembledInstruction first = placed(&code, 0);
        ZydisDisassembledInstruction last =
            line.insn.flow == NSP_FLOW_LOOP ? placed(&code, field - 1) : first;
        ZyanU64 wanted = 0;
        ZyanU64 reached = 0;
        ZydisCalcAbsoluteAddress(&before.info, before.operands, before.runtime_address, &wanted);
        ZydisCalcAbsoluteAddress(&last.info, last.operands, last.runtime_address, &reached);
        assert_int_equal(first.info.mnemonic, before.info.mnemonic);
        assert_int_equal(reached, wanted);
        checked++;
    }
    assert_true(checked > 1000);
}

static void assert_same_operand(const ZydisDisassembledInstruction *copy, size_t index,
                                const ZydisDisassembledInstruction *original, int64_t depth)
{
    const ZydisDecodedOperand *is = &copy->operands[index];
    const ZydisDecodedOperand *was = &original->operands[0];
    assert_int_equal(is->type, was->type);
    assert_int_equal(is->size, 64);
    if (was->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        assert_int_equal(is->reg.value, was->reg.value);
        return;
    }
    assert_true(is->mem.base == was->mem.base && is->mem.index == was->mem.index &&
                is->mem.scale == was->mem.scale);
    assert_int_equal(is->mem.segment == ZYDIS_REGISTER_FS, was->mem.segment == ZYDIS_REGISTER_FS);
    uint64_t shift = was->mem.base == ZYDIS_REGISTER_RSP ? (uint64_t)depth : 0;
    if (was->mem.base == ZYDIS_REGISTER_RIP)
        shift = original->runtime_address + original->info.length - REGION - copy->info.length;
    assert_int_equal((uint32_t)is->mem.disp.value,
                     (uint32_t)((uint64_t)was->mem.disp.value + shift));
}

static void an_indirect_target_is_read_from_the_same_place(void **state)
{
    (void)state;
    static const uint8_t heads[][3] = {
        {0x3e, 0x40, 0xff}, {0x64, 0x41, 0xff}, {0xf2, 0x42, 0xff}, {0x2e, 0x4b, 0xff}};
    uint64_t seed = 3;
    size_t checked = 0;
    for (int round = 0; round < ROUNDS / 4; round++) {
        uint8_t bytes[16];
        struct nsp_line line;
        if (!random_line(&seed, heads[round % 4], 3, bytes, &line) ||
            (line.insn.flow != NSP_FLOW_JUMP_INDIRECT && line.insn.flow != NSP_FLOW_CALL_INDIRECT))
            continue;
        ZydisDisassembledInstruction original = disassemble(bytes, 16, BIAS + ORIGINAL_AT);
        NSP_CLEANUP(nsp_code_deinit) struct nsp_code push = {0};
        nsp_emit_push_target(&push, &line, 128);
        ZydisDisassembledInstruction copy = placed(&push, 0);
        assert_int_equal(copy.info.mnemonic, ZYDIS_MNEMONIC_PUSH);
        assert_same_operand(&copy, 0, &original, 128);

        NSP_CLEANUP(nsp_code_deinit) struct nsp_code load = {0};
        nsp_emit_load_target(&load, &line);
        copy = placed(&load, 0);
        assert_int_equal(copy.operands[0].reg.value, ZYDIS_REGISTER_RAX);
        assert_same_operand(&copy, 1, &original, 0);
        checked++;
    }
    assert_true(checked > 1000);
}

static void an_absorbed_piece_still_reaches_its_targets(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_code_deinit) struct nsp_code whole = {0};
    struct nsp_code piece = {.borrowed = 5};
    for (int i = 0; i < 4; i++)
        nsp_emit_push(&whole, 0);
    nsp_emit_push(&piece, 0);
    nsp_code_aim(&piece, nsp_emit_jump(&piece), 0);
    nsp_code_aim(&piece, nsp_emit_jump(&piece), 5);
    nsp_code_aim_out(&piece, nsp_emit_jump(&piece), ORIGINAL_AT);
    assert_int_equal(nsp_code_absorb(&whole, &piece), 15);

    const uint64_t targets[] = {REGION, REGION + 20, BIAS + ORIGINAL_AT};
    for (uint32_t i = 0; i < NSP_LENGTH(targets); i++) {
        ZydisDisassembledInstruction jump = placed(&whole, 20 + 5 * i);
        assert_int_equal(jump.runtime_address + 5 + jump.operands[0].imm.value.u, targets[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_means_the_same_elsewhere),
        cmocka_unit_test(a_widened_branch_keeps_its_condition_and_target),
        cmocka_unit_test(an_indirect_target_is_read_from_the_same_place),
        cmocka_unit_test(an_absorbed_piece_still_reaches_its_targets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
