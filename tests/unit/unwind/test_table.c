/* Unwinds a single-stepped child at every instruction, against the calls that it was seen to make.
 */
#include "testing.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <wchar.h>

#include "unwind/expression.h"
#include "unwind/table.h"
#include "x86/decode.h"

enum {
    MOST_STEPS = 30000,
    STACK_SIZE = 32768,
};

struct file {
    const struct link_map *loaded;
    struct nsp_elf *elf;
    struct nsp_unwind_table *table;
};
struct files NSP_VECTOR(struct file);

/* The child is a fork, so its files lie where ours do. */
static struct nsp_unwind_rule rule_at(struct files *files, uint64_t address)
{
    Dl_info info;
    struct link_map *loaded = NULL;
    if (!dladdr1((void *)address, &info, (void **)&loaded, RTLD_DL_LINKMAP))
        return (struct nsp_unwind_rule){0};
    NSP_EACH (file, files)
        if (file->loaded == loaded)
            return nsp_unwind_table_rule(file->table, address - loaded->l_addr);
    struct nsp_elf *elf = NULL;
    const Elf64_Ehdr *header = info.dli_fbase;
    NSP_AUTO_CLOSE int fd = open(*loaded->l_name ? loaded->l_name : "/proc/self/exe", O_RDONLY);
    assert_ok((uintptr_t)header == getauxval(AT_SYSINFO_EHDR)
                  ? nsp_elf_open_bytes(header,
                                       header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr),
                                       "vdso", &elf)
                  : nsp_elf_open(fd, loaded->l_name, &elf));
    NSP_PUSH(files, {loaded, elf, nsp_unwind_table_create(elf)});
    return nsp_unwind_table_rule(NSP_LAST(files).table, address - loaded->l_addr);
}

static volatile size_t sink = 40;

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): it interrupts only raise. */
static void on_signal(int number)
{
    _Alignas(128) char text[128];
    char *more = __builtin_alloca(sink);
    sink += (size_t)snprintf(text, sizeof text, "%g", number / 3.0) +
            (size_t)snprintf(more, 8, "%s", "x");
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

/* Nothing has called wcscspn, so the loader binds it on the way. */
static _Noreturn void be_stepped(void)
{
    static wchar_t *volatile text = L"text";
    signal(SIGUSR1, on_signal);
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    kill(getpid(), SIGSTOP);
    sink += wcscspn(text, text + 2);
    clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
    raise(SIGUSR1);
    _exit(0);
}

struct call {
    uint64_t slot, returns_to;
};

struct stepping {
    pid_t pid;
    int memory;
    struct user_regs_struct registers;
    struct NSP_VECTOR(struct call) calls;
    struct files files;
    size_t right, wrong, deepest;
};

static bool unwinds_rightly(struct stepping *stepping)
{
    static uint8_t bytes[STACK_SIZE];
    const struct user_regs_struct *r = &stepping->registers;
    ssize_t size =
        pread(stepping->memory, bytes,
              NSP_MIN(sizeof bytes, stepping->calls.items[0].slot + 8 - r->rsp), (off_t)r->rsp);
    struct nsp_stack_copy copy = {r->rsp, bytes, (size_t)NSP_MAX(size, 0), false};
    struct nsp_unwind_cursor cursor = {{r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp,
                                        r->rsp, r->r8, r->r9, r->r10, r->r11, r->r12, r->r13,
                                        r->r14, r->r15, r->rip},
                                       (1U << NSP_DWARF_REGISTERS) - 1,
                                       false,
                                       &copy};
    for (size_t i = stepping->calls.count; i-- > 0;) {
        struct nsp_unwind_rule rule = rule_at(&stepping->files, nsp_unwind_address(&cursor));
        if (nsp_unwind_by_rule(&cursor, &rule) != NSP_STEP_DONE ||
            cursor.registers[NSP_DWARF_RIP] != stepping->calls.items[i].returns_to)
            return false;
    }
    return true;
}

/* Returns the signal that has stopped it, or 0 if it has ended. */
static int step_once(struct stepping *stepping, int passed)
{
    const uint64_t before = stepping->registers.rip;
    uint8_t code[15] = {0};
    struct nsp_insn insn;
    bool calls = pread(stepping->memory, code, sizeof code, (off_t)before) > 0 &&
                 nsp_insn_decode(code, sizeof code, &insn) && nsp_insn_is_call(&insn);
    int status = 0;
    ptrace(PTRACE_SINGLESTEP, stepping->pid, 0, passed);
    if (waitpid(stepping->pid, &status, 0) < 0 || !WIFSTOPPED(status))
        return 0;
    ptrace(PTRACE_GETREGS, stepping->pid, 0, &stepping->registers);
    uint64_t top = stepping->registers.rsp, word = 0;
    while (stepping->calls.count && NSP_LAST(&stepping->calls).slot < top)
        stepping->calls.count--;
    if (passed)
        NSP_PUSH(&stepping->calls, {top + 8, before});
    if ((passed || (calls && stepping->registers.rip != before)) &&
        pread(stepping->memory, &word, sizeof word, (off_t)top) > 0)
        NSP_PUSH(&stepping->calls, {top, word});
    return WSTOPSIG(status);
}

static void every_instruction_unwinds_to_its_true_callers(void **state)
{
    (void)state;
    struct stepping stepping = {.pid = fork()};
    if (!stepping.pid)
        be_stepped();
    assert_int_equal(waitpid(stepping.pid, NULL, WUNTRACED), stepping.pid);
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/mem", stepping.pid);
    stepping.memory = open(path, O_RDONLY);
    ptrace(PTRACE_GETREGS, stepping.pid, 0, &stepping.registers);
    int stop = SIGTRAP;
    for (int steps = 0;
         steps < MOST_STEPS && (stop = step_once(&stepping, stop == SIGUSR1 ? stop : 0)); steps++) {
        if (stepping.calls.count)
            ++*(unwinds_rightly(&stepping) ? &stepping.right : &stepping.wrong);
        stepping.deepest = NSP_MAX(stepping.deepest, stepping.calls.count);
    }
    if (stop) {
        kill(stepping.pid, SIGKILL);
        waitpid(stepping.pid, NULL, 0);
    }
    print_message("%zu right, %zu wrong, up to %zu deep\n", stepping.right, stepping.wrong,
                  stepping.deepest);
    assert_true(stepping.right > 1000 && stepping.deepest >= 5);
    assert_true(stepping.wrong <=
                stepping.right / 200); /* The system's own rules may have flaws. */
    NSP_EACH (file, &stepping.files) {
        nsp_unwind_table_destroy(file->table);
        nsp_elf_destroy(file->elf);
    }
    NSP_RELEASE(&stepping.files);
    NSP_RELEASE(&stepping.calls);
    close(stepping.memory);
}

static const uint64_t words[4] = {11, 22, 0x1122334455667788, 44};

static struct nsp_unwind_cursor cursor_over(struct nsp_stack_copy *copy)
{
    *copy = (struct nsp_stack_copy){0x1000, (const uint8_t *)words, sizeof words, false};
    struct nsp_unwind_cursor cursor = {.stack = copy};
    nsp_unwind_set(&cursor, NSP_DWARF_RSP, 0x1000);
    nsp_unwind_set(&cursor, NSP_DWARF_RIP, 0x40b);
    return cursor;
}

#define FAILS UINT64_C(0xbad)
#define VALUE_OF(...)                                                                              \
    value_of((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static uint64_t value_of(const uint8_t *program, size_t size)
{
    struct nsp_stack_copy copy;
    struct nsp_unwind_cursor cursor = cursor_over(&copy);
    uint64_t value = 0;
    return nsp_unwind_evaluate(nsp_reader_over(program, size), &cursor, NULL, &value) ? value
                                                                                      : FAILS;
}

static void expressions_follow_the_standard(void **state)
{
    (void)state;
    /* ld's for a PLT entry, which has pushed a word from its eleventh byte on. */
    assert_int_equal(VALUE_OF(DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11,
                              DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
                     0x1010);
    assert_int_equal(VALUE_OF(DW_OP_breg7, 8, DW_OP_deref, DW_OP_plus_uconst, 8), 30);
    assert_int_equal(VALUE_OF(DW_OP_breg7, 16, DW_OP_deref_size, 2), 0x7788);
    assert_int_equal(VALUE_OF(DW_OP_const2s, 0xf0, 0xff, DW_OP_lit2, DW_OP_shra), -4);
    assert_int_equal(VALUE_OF(DW_OP_const1u, 0xf0, DW_OP_consts, 0x7e, DW_OP_div), -120);
    assert_int_equal(
        VALUE_OF(DW_OP_lit1, DW_OP_lit2, DW_OP_lit7, DW_OP_rot, DW_OP_minus, DW_OP_mul), -7);
    assert_int_equal(VALUE_OF(DW_OP_lit5, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_neg), 5);
    assert_int_equal(VALUE_OF(DW_OP_breg6, 0), FAILS);
    assert_int_equal(VALUE_OF(DW_OP_breg7, 32, DW_OP_deref), FAILS);
    assert_int_equal(VALUE_OF(DW_OP_lit1, DW_OP_lit0, DW_OP_div), FAILS);
    assert_int_equal(VALUE_OF(DW_OP_skip, 0xfd, 0xff), FAILS);
    assert_int_equal(VALUE_OF(DW_OP_plus), FAILS);
}

static void damaged_rules_and_expressions_do_no_harm(void **state)
{
    (void)state;
    enum {
        SIZE = 2048
    };
    NSP_AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY);
    struct nsp_elf *elf = NULL;
    struct nsp_range section;
    assert_ok(nsp_elf_open(fd, "self", &elf));
    assert_true(nsp_elf_section(elf, ".eh_frame", &section) && section.end - section.start > SIZE);
    NSP_AUTO_VECTOR struct nsp_fdes fdes = {0};
    struct nsp_reader whole = nsp_reader_over(nsp_elf_reader_at(elf, section.start).data, SIZE);
    nsp_fdes_read_section(elf, &(struct nsp_eh_section){whole, section.start, false}, &fdes);
    uint64_t seed = 1;
    size_t steps = 0;
    for (int round = 0; round < 2000; round++) {
        NSP_AUTO_FREE uint8_t *bytes = nsp_duplicate(whole.data, SIZE);
        for (int i = 0; i < 30; i++)
            bytes[test_random(&seed) % SIZE] = (uint8_t)test_random(&seed);
        struct nsp_unwind_table *table =
            nsp_unwind_table_over(nsp_reader_over(bytes, SIZE), section.start);
        NSP_EACH (fde, &fdes) {
            struct nsp_stack_copy copy;
            struct nsp_unwind_cursor cursor = cursor_over(&copy);
            struct nsp_unwind_rule rule = nsp_unwind_table_rule(table, fde->range.end - 1);
            bool moved = nsp_unwind_by_rule(&cursor, &rule) == NSP_STEP_DONE;
            assert_true(moved || cursor.registers[NSP_DWARF_RIP] == 0x40b);
            steps += moved;
        }
        nsp_unwind_table_destroy(table);
        for (int i = 0; i < 16; i++) /* Most of the operators lie below the registers'. */
            bytes[SIZE - 1 - i] = (uint8_t)(test_random(&seed) % DW_OP_reg0);
        value_of(bytes + SIZE - 16, 16);
    }
    assert_true(steps > 0);
    nsp_elf_destroy(elf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instruction_unwinds_to_its_true_callers),
        cmocka_unit_test(expressions_follow_the_standard),
        cmocka_unit_test(damaged_rules_and_expressions_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
