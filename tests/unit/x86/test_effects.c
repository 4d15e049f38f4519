#include "testing.h"

#include "x86/effects.h"

static void quick_test_misses_no_use_of_r11(void **state)
{
    (void)state;
    uint64_t seed = 11;
    size_t uses = 0;
    size_t spared = 0;
    for (int round = 0; round < 300000; round++) {
        uint64_t words[2] = {test_random(&seed), test_random(&seed)};
        uint8_t *code = (uint8_t *)words;
        if (round % 4)
            code[0] = 0x40 | (code[0] & 0xf); /* REX */
        if (round % 3 == 0)
            code[1] = 0x0f;
        struct nsp_line line = {.code = code};
        if (!nsp_insn_decode(code, sizeof words, &line.insn) || line.insn.flow == NSP_FLOW_FAR ||
            line.insn.traits & NSP_INSN_PRIVILEGED)
            continue;
        bool is_used = nsp_effects_of(&line).registers >> 11 & 1;
        if (is_used && !nsp_may_use_r11(&line))
            fail_msg("%016llx", (unsigned long long)__builtin_bswap64(words[0]));
        uses += is_used;
        spared += !nsp_may_use_r11(&line);
    }
    assert_true(uses > 5000 && spared > 100000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(quick_test_misses_no_use_of_r11)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
