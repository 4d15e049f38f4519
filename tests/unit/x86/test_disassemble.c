#include "testing.h"
#include "x86/disassemble.h"

#define CASE(bytes, ...)                                                                           \
    {                                                                                              \
        bytes, sizeof(bytes) - 1, __VA_ARGS__                                                      \
    }

/* The mnemonics are those of llvm-objdump, and the kinds those of LLDB. */
static void instructions_read_as_in_llvm(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
        const char *mnemonic, *operands, *control;
        uint64_t target;
    } cases[] = {
        CASE("\x89\x45\xf4", "movl", "%eax, -0xc(%rbp)", "other", 0),
        CASE("\x48\xb8\1\0\0\0\2\0\0\0", "movabsq", "$0x200000001, %rax", "other", 0),
        CASE("\x0f\xb6\x07", "movzbl", "(%rdi), %eax", "other", 0),
        CASE("\x48\x63\xc7", "movslq", "%edi, %rax", "other", 0),
        CASE("\x48\x98", "cltq", "", "other", 0),
        CASE("\x48\x0f\x43\xc1", "cmovaeq", "%rcx, %rax", "other", 0),
        CASE("\x0f\x1f\x40\x08", "nopl", "0x8(%rax)", "other", 0),
        CASE("\xf0\xff\x07", "lock incl", "(%rdi)", "other", 0),
        CASE("\xf3\x48\xab", "rep stosq", "", "other", 0),
        CASE("\xde\xe1", "fsubp", "%st(0), %st(1)", "other", 0),
        CASE("\xd8\xe1", "fsub", "%st(1), %st(0)", "other", 0),
        CASE("\x62\xf1\x7c\x49\x58\xc1", "vaddps", "%zmm1, %zmm0, %zmm0 {%k1}", "other", 0),
        CASE("\x0f\x0b", "ud2", "", "other", 0),
        CASE("\x74\xfe", "je", "0x1000", "cond jump", 0x1000),
        CASE("\xe2\x02", "loop", "0x1004", "cond jump", 0x1004),
        CASE("\xeb\x10", "jmp", "0x1012", "jump", 0x1012),
        CASE("\xff\x25\x10\0\0\0", "jmpq", "*0x10(%rip)", "jump", 0x1016),
        CASE("\x3e\xff\xe0", "jmpq", "*%rax", "jump", 0),
        CASE("\xe8\0\0\0\0", "callq", "0x1005", "call", 0x1005),
        CASE("\xc3", "retq", "", "return", 0),
        CASE("\x0f\x05", "syscall", "", "far call", 0),
        CASE("\xcc", "int3", "", "far call", 0),
        CASE("\x48\xcf", "iretq", "", "far return", 0),
        CASE("\xff\x28", "ljmpl", "*(%rax)", "far jump", 0),
        CASE("\x06", "(bad)", "", "unknown", 0),
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        struct nsp_disassembly text;
        nsp_disassemble((const uint8_t *)cases[i].bytes, cases[i].size, 0x1000, &text);
        assert_string_equal(text.mnemonic, cases[i].mnemonic);
        assert_string_equal(text.operands, cases[i].operands);
        assert_string_equal(text.control, cases[i].control);
        assert_int_equal(text.target, cases[i].target);
    }
}

static void any_bytes_give_whole_text(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < 20000; i++) {
        uint64_t bytes[] = {test_random(&seed), test_random(&seed)};
        struct nsp_disassembly text;
        nsp_disassemble((const uint8_t *)bytes, sizeof bytes, test_random(&seed), &text);
        assert_in_range(strlen(text.mnemonic), 2, sizeof text.mnemonic - 2);
        assert_in_range(strlen(text.operands), 0, sizeof text.operands - 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_read_as_in_llvm),
        cmocka_unit_test(any_bytes_give_whole_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
