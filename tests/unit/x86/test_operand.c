/* Operands, from their text to a load that Zydis reads back. */
#include "testing.h"

#include <Zydis/Zydis.h>
#include <stdio.h>

#include "x86/operand.h"

enum {
    ROUNDS = 20000,
    DEPTH = 136,
    TABLE = 0x4000
};

static uint64_t find(const void *context, const char *name)
{
    (void)context;
    return strcmp(name, "table") ? 0 : TABLE;
}

static const struct nsp_symbol_source fixed = {find, NULL, false}, movable = {find, NULL, true};

/* The first instruction of the load. */
static ZydisDisassembledInstruction load_of(const struct nsp_operand *operand)
{
    NSP_CLEANUP(nsp_code_deinit) struct nsp_code code = {0};
    nsp_emit_load_operand(&code, operand, DEPTH);
    ZydisDisassembledInstruction result;
    assert_true(ZYAN_SUCCESS(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, 0, code.bytes.items,
                                                   code.bytes.count, &result)));
    return result;
}

static void every_register_is_read_by_its_name(void **state)
{
    (void)state;
    for (ZydisRegister name = ZYDIS_REGISTER_AL; name <= ZYDIS_REGISTER_R15; name++) {
        NSP_AUTO_FREE char *text = nsp_format("%%%s", ZydisRegisterGetString(name));
        uint8_t size = (uint8_t)(ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name) / 8);
        struct nsp_operand operand;
        assert_true(nsp_operand_parse(text, size, &fixed, &operand));
        ZydisDisassembledInstruction load = load_of(&operand);
        if (ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) ==
            ZYDIS_REGISTER_RSP)
            assert_int_equal(load.operands[1].mem.disp.value, DEPTH);
        else
            assert_int_equal(load.operands[1].reg.value, name);
    }
}

static void random_addresses_are_loaded_as_written(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        ZydisRegister base = ZYDIS_REGISTER_RAX + test_random(&seed) % 16;
        ZydisRegister index = ZYDIS_REGISTER_RAX + test_random(&seed) % 16;
        bool has_index = index != ZYDIS_REGISTER_RSP;
        bool has_base = !has_index || test_random(&seed) % 4;
        int scale = 1 << test_random(&seed) % 4, offset = (int32_t)test_random(&seed) / 2;
        uint8_t size = (uint8_t)(1 << test_random(&seed) % 4);
        char text[64], rest[32] = "";
        if (has_index)
            snprintf(rest, sizeof rest, ",%%%s,%d", ZydisRegisterGetString(index), scale);
        snprintf(text, sizeof text, "%d(%s%s%s)", offset, has_base ? "%" : "",
                 has_base ? ZydisRegisterGetString(base) : "", rest);

        struct nsp_operand operand;
        assert_true(nsp_operand_parse(text, size, &fixed, &operand));
        ZydisDecodedOperand source = load_of(&operand).operands[1];
        assert_int_equal(source.size, 8 * size);
        assert_int_equal(source.mem.base, has_base ? base : ZYDIS_REGISTER_NONE);
        assert_int_equal(source.mem.index, has_index ? index : ZYDIS_REGISTER_NONE);
        assert_int_equal(source.mem.scale, has_index ? scale : 0);
        assert_int_equal(source.mem.disp.value,
                         offset + (has_base && base == ZYDIS_REGISTER_RSP ? DEPTH : 0));
    }
}

static void a_symbol_is_absolute_only_where_the_file_cannot_move(void **state)
{
    (void)state;
    static const char *const texts[] = {"table+8", "$table+8", "8+table(,%rax,4)"};
    for (size_t i = 0; i < NSP_LENGTH(texts); i++) {
        struct nsp_operand operand;
        assert_false(nsp_operand_parse(texts[i], 8, &movable, &operand));
        assert_true(nsp_operand_parse(texts[i], 8, &fixed, &operand));
        assert_int_equal(operand.number, TABLE + 8);
    }
}

static void malformed_operands_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",      "%",       "$",        "()",          "12",          "%rip",
        "%raxx", "8(%rip)", "(%eax)",   "(%rax,%rsp)", "(%rax",       "(%rax,%rbx,3)",
        "%ah",   "-table",  "$1(%rax)", "%fs:%rax",    "table+table", "4294967296(%rax)"};
    struct nsp_operand operand;
    for (size_t i = 0; i < NSP_LENGTH(texts); i++)
        if (nsp_operand_parse(texts[i], 8, &fixed, &operand))
            fail_msg("took '%s'", texts[i]);
}

static void whatever_is_accepted_becomes_an_instruction(void **state)
{
    (void)state;
    static const char *const pieces[] = {"%rax", "%r13", "%rsp", "%xmm8", "%rip",
                                         "%fs:", "(",    ")",    ",",     "$",
                                         "-",    "+",    "8",    "0x",    "table"};
    uint64_t seed = 2;
    for (int round = 0; round < ROUNDS; round++) {
        char text[64] = "", *end = text;
        for (uint64_t count = test_random(&seed) % 8; count; count--)
            end = stpcpy(end, pieces[test_random(&seed) % NSP_LENGTH(pieces)]);
        struct nsp_operand operand;
        if (nsp_operand_parse(text, 4, &fixed, &operand))
            load_of(&operand);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_register_is_read_by_its_name),
        cmocka_unit_test(random_addresses_are_loaded_as_written),
        cmocka_unit_test(a_symbol_is_absolute_only_where_the_file_cannot_move),
        cmocka_unit_test(malformed_operands_are_refused),
        cmocka_unit_test(whatever_is_accepted_becomes_an_instruction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
