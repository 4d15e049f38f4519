#include "testing.h"

#include "x86/prologue.h"

#define TRACE(code, base, offset)                                                                  \
    nsp_prologue_trace_slot((const uint8_t *)(code), sizeof(code) - 1, base, offset)

#define FRAME "\x55\x48\x89\xe5"    /* push %rbp; mov %rsp, %rbp */
#define STORE_AL "\x88\x45\xff"     /* mov %al, -1(%rbp) */
#define DL_TO_AL "\x88\xd0\x24\x01" /* mov %dl, %al; and $1, %al */

static void assert_arrival(struct nsp_incoming arrival, int kind, uint32_t number, uint32_t width)
{
    assert_int_equal(arrival.kind, kind);
    assert_int_equal(arrival.number, number);
    assert_int_equal(arrival.width, width);
}

static void values_are_followed_through_registers_and_spills(void **state)
{
    (void)state;
    assert_arrival(TRACE(FRAME DL_TO_AL STORE_AL, NSP_REG_RBP, -1), NSP_ARRIVED_IN_REGISTER, 2, 1);
    /* mov 24(%rbp), %al */
    assert_arrival(TRACE(FRAME "\x8a\x45\x18" STORE_AL, NSP_REG_RBP, -1), NSP_ARRIVED_ON_STACK, 16,
                   1);
    /* sub $24, %rsp; movsd %xmm1, (%rsp); movsd (%rsp), %xmm0; movsd %xmm0, 8(%rsp) */
    assert_arrival(
        TRACE("\x48\x83\xec\x18\xf2\x0f\x11\x0c\x24\xf2\x0f\x10\x04\x24\xf2\x0f\x11\x44\x24\x08",
              NSP_REG_RSP, 8),
        NSP_ARRIVED_IN_VECTOR, 1, 8);
}

static void store_over_a_stack_argument_is_an_assignment(void **state)
{
    (void)state;
    /* push %rax; mov %esi, 16(%rsp) */
    assert_arrival(TRACE("\x50\x89\x74\x24\x10", NSP_REG_RSP, 16), NSP_ARRIVED_ON_STACK, 8, 8);
}

static void anything_in_doubt_is_nowhere(void **state)
{
    (void)state;
    assert_false(TRACE(FRAME DL_TO_AL "\xfe\xc0" STORE_AL, NSP_REG_RBP, -1).kind); /* inc %al */
    assert_false(TRACE(FRAME DL_TO_AL "\x74\x00" STORE_AL, NSP_REG_RBP, -1).kind); /* je */
    assert_false(TRACE(FRAME "\x88\xf0" STORE_AL, NSP_REG_RBP, -1).kind); /* mov %dh, %al */
    assert_false(TRACE(FRAME "\x8a\x07" STORE_AL, NSP_REG_RBP, -1).kind); /* mov (%rdi), %al */
    assert_false(TRACE(FRAME "\xc6\x45\xff\x05" STORE_AL, NSP_REG_RBP, -1).kind); /* movb $5 */
    assert_false(TRACE(DL_TO_AL STORE_AL, NSP_REG_RBP, -1).kind);
}

static void any_bytes_are_safe(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 100000; round++) {
        uint64_t code[] = {test_random(&seed) << 32 | 0xe5894855, test_random(&seed)};
        struct nsp_incoming arrival =
            nsp_prologue_trace_slot((const uint8_t *)code, sizeof code, NSP_REG_RBP, -8);
        assert_true(arrival.kind == NSP_ARRIVED_ON_STACK || arrival.number < 16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_followed_through_registers_and_spills),
        cmocka_unit_test(store_over_a_stack_argument_is_an_assignment),
        cmocka_unit_test(anything_in_doubt_is_nowhere),
        cmocka_unit_test(any_bytes_are_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
