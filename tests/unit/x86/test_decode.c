#include "testing.h"

#include <Zydis/Zydis.h>
#include <link.h>
#include <stdio.h>

#include "x86/decode_general.h"

static void expect(bool holds, const char *what, const uint8_t *code, size_t size)
{
    if (holds)
        return;
    char hex[15 * 3 + 1] = "";
    for (size_t i = 0; i < NSP_MIN(size, 15); i++)
        snprintf(hex + 3 * i, 4, " %02x", code[i]);
    fail_msg("wrong %s for%s", what, hex);
}

#define EXPECT(condition) expect(condition, #condition, code, size)

/* Checks against the operands, which the product never asks Zydis for. */
static void check_operands(const struct nsp_insn *insn, const ZydisDecodedInstruction *z,
                           const ZydisDecodedOperand *operands, const uint8_t *code, size_t size)
{
    bool rip = false, relative = false, jumps = false;
    for (const ZydisDecodedOperand *op = operands; op < operands + z->operand_count; op++) {
        if (op->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            (op->mem.base == ZYDIS_REGISTER_RIP || op->mem.base == ZYDIS_REGISTER_EIP)) {
            rip = true;
            EXPECT(insn->disp_size == 4 && nsp_insn_disp(insn, code) == op->mem.disp.value);
        } else if (op->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && op->imm.is_relative) {
            relative = true;
            EXPECT(nsp_insn_imm(insn, code) == op->imm.value.s);
        } else if (op->type == ZYDIS_OPERAND_TYPE_REGISTER && op->reg.value == ZYDIS_REGISTER_RIP) {
            jumps |= (op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
        }
    }
    EXPECT(rip == !!(insn->traits & NSP_INSN_RIP));
    EXPECT(insn->flow == NSP_FLOW_FAR || relative == nsp_insn_is_relative(insn));
    if (z->meta.category == ZYDIS_CATEGORY_CALL || z->meta.category == ZYDIS_CATEGORY_RET)
        EXPECT(jumps && insn->flow != NSP_FLOW_NEXT);
}

/* Returns the length, or 0 if the bytes are no instruction. */
static size_t check(const uint8_t *code, size_t size)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction z;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    bool known = ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &z, operands));

    struct nsp_insn insn, general;
    bool valid = nsp_insn_decode(code, size, &insn);
    EXPECT(valid == nsp_insn_decode_general(code, size, &general));
    if (!valid) {
        EXPECT(!known || !strncmp(ZydisISAExtGetString(z.meta.isa_ext), "KNC", 3));
        return 0;
    }
    EXPECT(known && insn.length == z.length);
    EXPECT(!memcmp(&insn, &general, sizeof insn));
    check_operands(&insn, &z, operands, code, size);
    return insn.length;
}

static void fill(uint8_t *bytes, size_t size, uint64_t *seed)
{
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = test_random(seed);
        memcpy(bytes + at, &word, NSP_MIN(size - at, 8));
    }
}

static void every_opcode_and_modrm_matches_zydis(void **state)
{
    (void)state;
    static const char *const prefixes[] = {
        "",     "\x40",     "\x41", "\x48",     "\x4f", "\x66",     "\x66\x41", "\x66\x48",
        "\xf2", "\xf2\x48", "\xf3", "\xf3\x49", "\x3e", "\x64\x48", "\x66\x2e", "\x66\xf3",
    };
    uint64_t seed = 1;
    for (size_t i = 0; i < NSP_LENGTH(prefixes); i++) {
        for (unsigned rest = 0; rest < 2 << 16; rest++) {
            uint8_t code[16];
            fill(code, sizeof code, &seed);
            size_t at = strlen(prefixes[i]);
            memcpy(code, prefixes[i], at);
            if (rest >> 16)
                code[at++] = 0x0f;
            code[at++] = (uint8_t)(rest >> 8);
            code[at] = (uint8_t)rest;
            check(code, sizeof code);
        }
    }
}

static void every_sib_matches_zydis(void **state)
{
    (void)state;
    for (unsigned rest = 0; rest < 1 << 16; rest++) {
        uint8_t code[16] = {0x4b, 0x69, (uint8_t)(rest >> 8), (uint8_t)rest, 1, 2, 3, 4, 5, 6,
                            7,    8};
        assert_int_equal(check(code, sizeof code), check(code + 1, sizeof code - 1) + 1);
    }
}

static void random_bytes_match_zydis_and_are_not_overread(void **state)
{
    (void)state;
    static const uint8_t prefixes[] = {0x66, 0x2e, 0x66, 0x3e, 0x64, 0xf2, 0xf3,
                                       0x67, 0x65, 0xf0, 0x26, 0x48, 0x41, 0x0f};
    uint64_t seed = 2;
    for (int round = 0; round < 500000; round++) {
        size_t size = 1 + test_random(&seed) % 20;
        NSP_AUTO_FREE uint8_t *code = nsp_alloc(size, 1); /* Exact, for the sanitizer. */
        fill(code, size, &seed);
        size_t count = test_random(&seed) % (round % 4 ? 3 : 15);
        size_t kinds = 1 + test_random(&seed) % sizeof prefixes;
        for (size_t i = 0; i < NSP_MIN(count, size); i++)
            code[i] = prefixes[test_random(&seed) % kinds];
        check(code, size);
    }
}

static int check_libc(struct dl_phdr_info *module, size_t info_size, void *instructions)
{
    (void)info_size;
    for (int i = 0; strstr(module->dlpi_name, "/libc.so") && i < module->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &module->dlpi_phdr[i];
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers. */
        const uint8_t *code = (const uint8_t *)(module->dlpi_addr + header->p_vaddr);
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_X))
            continue;
        for (size_t at = 0; at < header->p_filesz; ++*(size_t *)instructions) {
            size_t length = check(code + at, header->p_filesz - at);
            at += length ? length : 1;
        }
    }
    return 0;
}

static void libc_matches_zydis(void **state)
{
    (void)state;
    size_t instructions = 0;
    dl_iterate_phdr(check_libc, &instructions);
    assert_true(instructions > 100000);
}

#define CASE(bytes, flow, traits)                                                                  \
    {                                                                                              \
        bytes, sizeof(bytes) - 1, NSP_FLOW_##flow, traits                                          \
    }

static void flows_and_traits_are_as_documented(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
        uint8_t flow, traits;
    } cases[] = {
        CASE("\x66\x66\x48\xe8\1\0\0\0", CALL, 0),                      /* The TLS call. */
        CASE("\x66\x48\xff\x15\1\0\0\0", CALL_INDIRECT, NSP_INSN_RIP),  /* With -fno-plt. */
        CASE("\x67\xe8\1\0\0\0", CALL, 0),                              /* addr32 call */
        CASE("\x3e\xff\xe0", JUMP_INDIRECT, 0),                         /* notrack jmp */
        CASE("\xf2\xe9\1\0\0\0", JUMP, 0),                              /* bnd jmp */
        CASE("\xf3\xc3", RETURN, 0),                                    /* rep ret */
        CASE("\xc2\x08\0", RETURN, 0),                                  /* ret $8 */
        CASE("\x0f\x84\1\0\0\0", BRANCH, 0),                            /* je */
        CASE("\xe2\xfe", LOOP, 0),                                      /* loop */
        CASE("\x67\xe3\xfe", LOOP, 0),                                  /* jecxz */
        CASE("\xc7\xf8\1\0\0\0", TRANSACTION, 0),                       /* xbegin */
        CASE("\xc6\xf8\1", NEXT, 0),                                    /* xabort */
        CASE("\x0f\x01\xd5", NEXT, 0),                                  /* xend */
        CASE("\x0f\x05", SYSCALL, 0),                                   /* syscall */
        CASE("\xcd\x80", TRAP, 0),                                      /* int $0x80 */
        CASE("\xf4", TRAP, 0),                                          /* hlt */
        CASE("\x67\x0f\xb9\x40\1", TRAP, 0),                            /* ud1 */
        CASE("\x66\xc3", FAR, 0),                                       /* retw */
        CASE("\x66\xeb\0", FAR, 0),                                     /* data16 jmp */
        CASE("\xcb", FAR, 0),                                           /* lret */
        CASE("\xff\x28", FAR, 0),                                       /* ljmp */
        CASE("\x48\xcf", FAR, 0),                                       /* iretq */
        CASE("\x66\x90", NEXT, NSP_INSN_NOP),                           /* xchg %ax, %ax */
        CASE("\x66\x66\x2e\x0f\x1f\x84\0\0\0\0\0", NEXT, NSP_INSN_NOP), /* nopw */
        CASE("\x41\x90", NEXT, 0),                                      /* xchg %eax, %r8d */
        CASE("\xf3\x0f\x1e\xfa", NEXT, NSP_INSN_ENDBR),                 /* endbr64 */
        CASE("\xf3\x48\x0f\x1e\xc8", NEXT, 0),                          /* rdsspq */
        CASE("\xc5\xfd\x6f\x05\1\0\0\0", NEXT, NSP_INSN_RIP),           /* vmovdqa */
        CASE("\x62\xf1\xfe\x48\x6f\x05\1\0\0\0", NEXT, NSP_INSN_RIP),   /* vmovdqu64 */
        CASE("\xf3\x90", NEXT, NSP_INSN_SLOW),                          /* pause */
        CASE("\xf3\xa4", NEXT, NSP_INSN_SLOW),                          /* rep movsb */
        CASE("\xf0\xff\x00", NEXT, NSP_INSN_SLOW),                      /* lock incl */
        CASE("\x87\x07", NEXT, NSP_INSN_SLOW),                          /* xchg with memory */
        CASE("\x0f\xae\xf0", NEXT, NSP_INSN_SLOW),                      /* mfence */
        CASE("\x0f\x31", NEXT, NSP_INSN_SLOW),                          /* rdtsc */
        CASE("\x0f\x33", NEXT, NSP_INSN_SLOW),                          /* rdpmc */
        CASE("\x0f\xc7\x20", NEXT, NSP_INSN_SLOW),                      /* xsavec */
        CASE("\x0f\x01\xd0", NEXT, NSP_INSN_SLOW),                      /* xgetbv */
        CASE("\xd9\xfe", NEXT, NSP_INSN_SLOW),                          /* fsin */
        CASE("\x0f\x01\xef", NEXT, 0),                                  /* wrpkru */
        CASE("\xf3\x48\x0f\xae\xe8", NEXT, 0),                          /* incsspq */
        CASE("\xf3\x0f\x01\xea", NEXT, 0),                              /* saveprevssp */
        CASE("\xf3\x0f\x01\x28", NEXT, 0),                              /* rstorssp */
        CASE("\x65\x8b\x00", NEXT, NSP_INSN_GS),                        /* mov %gs:(%rax) */
        CASE("\xf3\x48\x0f\xae\xd8", NEXT, NSP_INSN_GS),                /* wrgsbase */
        CASE("\xec", NEXT, NSP_INSN_SLOW | NSP_INSN_PRIVILEGED),        /* in */
        CASE("\xfa", NEXT, NSP_INSN_PRIVILEGED),                        /* cli */
        CASE("\x0f\x30", NEXT, NSP_INSN_PRIVILEGED),                    /* wrmsr */
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        uint8_t code[16] = {0};
        size_t size = cases[i].size;
        memcpy(code, cases[i].bytes, size);
        struct nsp_insn insn;
        for (size_t cut = 0; cut < size; cut++)
            EXPECT(!nsp_insn_decode(code, cut, &insn));
        EXPECT(check(code, size) == size && nsp_insn_decode(code, sizeof code, &insn));
        EXPECT(insn.length == size);
        EXPECT(insn.flow == cases[i].flow);
        EXPECT(insn.traits == cases[i].traits);
    }
}

static void fields_are_located(void **state)
{
    (void)state;
    /* movq $-2, %fs:-8(%rsp) */
    static const uint8_t code[] = {0x64, 0x48, 0xc7, 0x44, 0x24, 0xf8, 0xfe, 0xff, 0xff, 0xff};
    struct nsp_insn insn;
    assert_true(nsp_insn_decode(code, sizeof code, &insn));
    assert_int_equal(insn.map, NSP_MAP_PRIMARY);
    assert_int_equal(insn.rex, 0x48);
    assert_int_equal(insn.opcode, 0xc7);
    assert_int_equal(insn.modrm_at, 3);
    assert_int_equal(nsp_insn_disp(&insn, code), -8);
    assert_int_equal(nsp_insn_imm(&insn, code), -2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flows_and_traits_are_as_documented),
        cmocka_unit_test(fields_are_located),
        cmocka_unit_test(every_opcode_and_modrm_matches_zydis),
        cmocka_unit_test(every_sib_matches_zydis),
        cmocka_unit_test(random_bytes_match_zydis_and_are_not_overread),
        cmocka_unit_test(libc_matches_zydis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
