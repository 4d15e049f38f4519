#include "testing.h"

#include "x86/registers.h"

#define USE(code) use_of((const uint8_t *)(code), sizeof(code) - 1)

static struct nsp_register_use use_of(const uint8_t *code, size_t size)
{
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    assert_int_equal(nsp_listing_append(&listing, code, 0, size), size);
    struct nsp_register_use use = {0};
    NSP_EACH (line, &listing)
        nsp_register_use_add(&use, line);
    use.written &= NSP_SCRATCH_REGISTERS;
    return use;
}

static void a_part_of_a_register_stands_for_all_of_it(void **state)
{
    (void)state;
    assert_int_equal(USE("\x88\xcc").written, NSP_RAX);                 /* mov %cl, %ah */
    assert_int_equal(USE("\x40\x88\xce").written, NSP_GENERAL(6));      /* mov %cl, %sil */
    assert_int_equal(USE("\xf2\x0f\x58\xc8").written, NSP_XMM1);        /* addsd %xmm0, %xmm1 */
    assert_int_equal(USE("\x4c\x0f\x44\xd8").written, NSP_GENERAL(11)); /* cmove %rax, %r11 */
    assert_int_equal(USE("\x48\x89\x07\x53\x5b").written, 0); /* mov %rax, (%rdi); push, pop %rbx */
}

static void unnamed_registers_count(void **state)
{
    (void)state;
    assert_int_equal(USE("\x48\xf7\xf1").written, NSP_RAX | NSP_RDX); /* div %rcx */
    assert_int_equal(USE("\x0f\x05").written, NSP_RAX | NSP_GENERAL(1) | NSP_GENERAL(11));
    /* rep movsb */
    assert_int_equal(USE("\xf3\xa4").written, NSP_GENERAL(1) | NSP_GENERAL(6) | NSP_GENERAL(7));
    assert_int_equal(USE("\xc5\xf8\x77").written, NSP_UPPER_HALVES); /* vzeroupper */
}

static void the_widest_vector_is_found(void **state)
{
    (void)state;
    assert_int_equal(USE("\x0f\x28\xc1").vector_bytes, 0);              /* movaps %xmm1, %xmm0 */
    assert_int_equal(USE("\xc5\xfc\x11\x07").vector_bytes, 32);         /* vmovups %ymm0, (%rdi) */
    assert_int_equal(USE("\x62\xe1\x7c\x08\x11\x07").vector_bytes, 64); /* vmovups %xmm16, (%rdi) */
    assert_int_equal(USE("\xc5\xf8\x93\xc1").vector_bytes, 64);         /* kmovw %k1, %eax */
}

static void pushing_needs_no_aligned_stack(void **state)
{
    (void)state;
    assert_false(USE("\x53\x5b\xc3").uses_stack);
    assert_true(USE("\x0f\x29\x44\x24\xe8").uses_stack); /* movaps %xmm0, -24(%rsp) */
    assert_true(USE("\x48\x89\xe5").uses_stack);         /* mov %rsp, %rbp */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_part_of_a_register_stands_for_all_of_it),
        cmocka_unit_test(unnamed_registers_count),
        cmocka_unit_test(the_widest_vector_is_found),
        cmocka_unit_test(pushing_needs_no_aligned_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
