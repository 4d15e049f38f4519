#include "testing.h"

#include <Zydis/Zydis.h>

#include "x86/flags.h"

static bool allows_inc(const char *code, size_t size)
{
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    assert_int_equal(nsp_listing_append(&listing, (const uint8_t *)code, 0, size), size);
    return nsp_lines_allow_inc(listing.items, listing.count);
}
#define ALLOWS_INC(code) allows_inc(code, sizeof(code) - 1)

#define CMP "\x48\x39\xc8"

static void flags_that_are_overwritten_are_dead(void **state)
{
    (void)state;
    assert_true(ALLOWS_INC(CMP));
    assert_true(ALLOWS_INC("\x48\x8b\x07\xc5\xfc\x58\xc1" CMP)); /* mov; vaddps */
    assert_true(ALLOWS_INC("\x48\x11\xc8"));                     /* adc reads only the carry. */
    assert_true(ALLOWS_INC("\x0f\x92\xc0" CMP));                 /* setc */
}

static void flags_that_may_be_read_are_live(void **state)
{
    (void)state;
    assert_false(ALLOWS_INC("\x0f\x94\xc0" CMP));             /* sete */
    assert_false(ALLOWS_INC("\x48\x0f\x4c\xc1" CMP));         /* cmovl */
    assert_false(ALLOWS_INC("\x9f" CMP));                     /* lahf */
    assert_false(ALLOWS_INC("\x9c" CMP));                     /* pushf */
    assert_false(ALLOWS_INC("\xf3\x48\x0f\x38\xf6\xc1" CMP)); /* adox */
    assert_false(ALLOWS_INC("\x48\xd3\xe0\x74\x01"));         /* shl %cl may change none; je */
    assert_false(ALLOWS_INC("\xeb\x01" CMP));                 /* jmp */
    assert_false(ALLOWS_INC("\x48\x8b\x07"));                 /* The next block may read them. */
}

/* The commonest instructions are judged without Zydis, so it can be the judge of that. */
static void no_instruction_hides_a_flag_that_zydis_sees(void **state)
{
    (void)state;
    const ZydisAccessedFlagsMask arithmetic = ZYDIS_CPUFLAG_OF | ZYDIS_CPUFLAG_SF |
                                              ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_AF |
                                              ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_CF;
    static const char *const leads[] = {"",         "\x48",     "\x66",    "\x0f",
                                        "\x66\x0f", "\xf2\x0f", "\xf3\x0f"};
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct nsp_line lines[2] = {{0}, {.code = (const uint8_t *)CMP}};
    assert_true(nsp_insn_decode(lines[1].code, strlen(CMP), &lines[1].insn));
    for (size_t i = 0; i < NSP_LENGTH(leads) << 16; i++) {
        uint8_t code[16] = {0};
        size_t lead = strlen(leads[i >> 16]);
        memcpy(code, leads[i >> 16], lead);
        code[lead] = (uint8_t)(i >> 8);
        code[lead + 1] = (uint8_t)i;
        lines->code = code;
        ZydisDecodedInstruction z;
        if (!nsp_insn_decode(code, sizeof code, &lines->insn) || lines->insn.flow != NSP_FLOW_NEXT)
            continue;
        assert_true(
            ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, sizeof code, &z)));
        const ZydisAccessedFlags *flags = z.cpu_flags;
        assert_int_equal(nsp_lines_overwrite_flags(lines, 2), !(flags->tested & arithmetic));
        if (nsp_lines_overwrite_flags(lines, 1))
            assert_false(arithmetic & ~(flags->modified | flags->set_0 | flags->undefined));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_that_are_overwritten_are_dead),
        cmocka_unit_test(flags_that_may_be_read_are_live),
        cmocka_unit_test(no_instruction_hides_a_flag_that_zydis_sees)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
