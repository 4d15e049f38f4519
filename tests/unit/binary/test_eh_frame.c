#include "samples.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "binary/eh_frame.h"
#include "binary/elf_files.h"

/* Labels mark the instructions of interest and the landing pads. */
static const char assembly[] =
    ".text\n"
    ".globl main\n"
    "main: .cfi_startproc; .cfi_lsda 0x1b, lsda\n"
    "  push %rbp; .cfi_adjust_cfa_offset 8\n"
    "pushed: mov %rsp, %rbp; .cfi_def_cfa_register rbp\n"
    "  .skip 300, 0x90; .cfi_remember_state\n"
    "  pop %rbp; .cfi_def_cfa rsp, 8\n"
    "leaving: ret; .cfi_restore_state\n"
    "pad: .skip 70000, 0x90; .cfi_def_cfa rsp, 8; .cfi_register rip, rdi\n"
    "moved: nop; .cfi_restore rip\n"
    "other_pad: nop; .cfi_undefined rip\n"
    "outermost: nop; .cfi_endproc\n"
    "handler: .cfi_startproc; .cfi_signal_frame; nop; .cfi_endproc\n"
    ".section .gcc_except_table, \"a\"\n"
    "lsda: .byte 0xff, 0xff, 1; .uleb128 2f - 1f\n"
    "1: .uleb128 0, 1, pad - main, 0,  1, 1, 0, 0,  2, 1, other_pad - main, 0\n"
    "2: .section .note.GNU-stack\n";

static const char cxx[] = "struct Guard { ~Guard(); }; void risky();\n"
                          "int guarded() { Guard g; try { risky(); } catch (int n) { return n; }\n"
                          "                return 0; }\n";

static int set_up(void **state)
{
    if (scratch_enter(state))
        return -1;
    sample_write("a.s", assembly);
    sample_write("b.cc", cxx);
    sample_run("gcc a.s -o a && gcc -static a.s -o static && g++ -O2 -shared -fPIC b.cc -o b.so");
    return 0;
}

static struct nsp_fde fde_at(const struct nsp_elf *elf, uint64_t address)
{
    NSP_AUTO_VECTOR struct nsp_fdes fdes = {0};
    nsp_fdes_read(elf, &fdes);
    NSP_EACH (fde, &fdes)
        if (nsp_range_holds(fde->range, address))
            return *fde;
    fail_msg("no FDE covers %#lx", address);
    return (struct nsp_fde){0};
}

static void stack_top_follows_the_rules(void **state)
{
    (void)state;
    static const struct {
        const char *label;
        enum nsp_stack_top top;
    } cases[] = {
        {"main", NSP_STACK_RETURN_ADDRESS},
        {"pushed", NSP_STACK_FRAME},
        {"leaving", NSP_STACK_RETURN_ADDRESS},
        {"pad", NSP_STACK_FRAME},
        {"moved", NSP_STACK_FRAME},
        {"other_pad", NSP_STACK_RETURN_ADDRESS},
        {"outermost", NSP_STACK_UNKNOWN},
        {"handler", NSP_STACK_UNKNOWN},
    };
    AUTO_ELF *elf = sample_open("a");
    struct nsp_fde fde = fde_at(elf, sample_address(elf, "main"));
    for (size_t i = 0; i < NSP_LENGTH(cases); i++)
        assert_int_equal(nsp_fde_stack_top(elf, &fde, sample_address(elf, cases[i].label)),
                         cases[i].top);
    assert_true(!fde.signal_frame && fde_at(elf, sample_address(elf, "handler")).signal_frame);
}

static enum nsp_stack_top top_by_libdw(Dwarf_Frame *frame)
{
    enum {
        RSP = 7,
        RETURN_ADDRESS = 16
    };
    Dwarf_Op room[3], *cfa = NULL, *saved = NULL;
    size_t cfa_count = 0, saved_count = 0;
    assert_int_equal(dwarf_frame_cfa(frame, &cfa, &cfa_count), 0);
    assert_int_equal(dwarf_frame_register(frame, RETURN_ADDRESS, room, &saved, &saved_count), 0);
    if (!saved_count && saved)
        return NSP_STACK_UNKNOWN;
    bool bare = cfa_count == 1 && cfa->atom == DW_OP_bregx && cfa->number == RSP &&
                cfa->number2 == 8 && saved_count == 2 && saved[0].atom == DW_OP_call_frame_cfa &&
                saved[1].atom == DW_OP_plus_uconst && saved[1].number == (Dwarf_Word)-8;
    return bare ? NSP_STACK_RETURN_ADDRESS : NSP_STACK_FRAME;
}

static void stack_top_matches_libdw_throughout_libc(void **state)
{
    (void)state;
    AUTO_ELF *libc = sample_open_libc();
    NSP_AUTO_VECTOR struct nsp_fdes fdes = {0};
    nsp_fdes_read(libc, &fdes);
    assert_true(fdes.count > 1000);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(libc->files->main.handle);
    NSP_EACH (fde, &fdes) {
        for (Dwarf_Addr at = fde->range.start, end = 0; at < fde->range.end; at = end) {
            NSP_AUTO_FREE Dwarf_Frame *frame = NULL;
            bool signal_frame = false;
            assert_int_equal(dwarf_cfi_addrframe(cfi, at, &frame), 0);
            dwarf_frame_info(frame, NULL, &end, &signal_frame);
            assert_in_range(end, at + 1, fde->range.end);
            assert_int_equal(fde->signal_frame, signal_frame);
            assert_int_equal(nsp_fde_stack_top(libc, fde, at), top_by_libdw(frame));
            assert_int_equal(nsp_fde_stack_top(libc, fde, end - 1), top_by_libdw(frame));
        }
    }
    dwarf_cfi_end(cfi);
}

static void fdes_are_found_without_header_or_sections(void **state)
{
    (void)state;
    for (int is_static = 0; is_static < 2; is_static++) {
        const char *path = is_static ? "static" : "a";
        AUTO_ELF *whole = sample_open(path);
        AUTO_ELF *bare = sample_open_without_sections(path);
        if (is_static)
            whole->eh_frame_header = bare->eh_frame_header = 0; /* Some toolchains add one. */
        NSP_AUTO_VECTOR struct nsp_fdes fdes = {0};
        nsp_fdes_read(whole, &fdes);
        assert_true(fdes.count >= 3);
        NSP_EACH (fde, &fdes)
            assert_int_equal(fde_at(bare, fde->range.start).entry, fde->entry);
    }
}

static void landing_pads_are_listed(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("a");
    NSP_AUTO_VECTOR struct nsp_landing_pads pads = {0};
    struct nsp_fde fde = fde_at(elf, elf->entry);
    assert_true(nsp_fde_landing_pads(elf, &fde, &pads));
    fde = fde_at(elf, sample_address(elf, "main"));
    assert_true(nsp_fde_landing_pads(elf, &fde, &pads));
    assert_int_equal(pads.count, 2);
    NSP_EACH (pad, &pads)
        assert_int_equal(pad->address,
                         sample_address(elf, pad == pads.items ? "pad" : "other_pad"));
    fde.lsda = elf->extent.end;
    assert_false(nsp_fde_landing_pads(elf, &fde, &pads));
}

static void compiled_landing_pads_lie_in_their_function(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("b.so");
    NSP_AUTO_VECTOR struct nsp_landing_pads pads = {0};
    struct nsp_fde fde = fde_at(elf, sample_address(elf, "_Z7guardedv"));
    assert_true(nsp_fde_landing_pads(elf, &fde, &pads) && pads.count);
    NSP_EACH (pad, &pads)
        assert_true(nsp_range_holds(fde.range, pad->address) &&
                    nsp_range_holds(fde.range, pad->calls.start));
}

static void check_invariants(const struct nsp_elf *elf)
{
    NSP_AUTO_VECTOR struct nsp_fdes fdes = {0};
    NSP_AUTO_VECTOR struct nsp_landing_pads pads = {0};
    nsp_fdes_read(elf, &fdes);
    NSP_EACH (fde, &fdes) {
        const struct nsp_range *code = nsp_ranges_find(&elf->code, fde->range.start);
        assert_true(code && fde->range.start < fde->range.end && fde->range.end <= code->end);
        assert_true(fde == fdes.items || fde[-1].range.start <= fde->range.start);
        assert_in_range(nsp_fde_stack_top(elf, fde, fde->range.end - 1), 0, NSP_STACK_FRAME);
        nsp_fde_landing_pads(elf, fde, &pads);
    }
    NSP_EACH (pad, &pads)
        assert_non_null(nsp_ranges_find(&elf->code, pad->address));
}

static void damage_keeps_the_invariants(void **state)
{
    (void)state;
    sample_damage("b.so", NULL, check_invariants);
    sample_damage("b.so", ".eh_frame", check_invariants);
    sample_damage("b.so", ".gcc_except_table", check_invariants);
    sample_damage("a", ".eh_frame", check_invariants);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stack_top_follows_the_rules),
        cmocka_unit_test(stack_top_matches_libdw_throughout_libc),
        cmocka_unit_test(fdes_are_found_without_header_or_sections),
        cmocka_unit_test(landing_pads_are_listed),
        cmocka_unit_test(compiled_landing_pads_lie_in_their_function),
        cmocka_unit_test(damage_keeps_the_invariants),
    };
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
