/* Steps through random functions, and holds each instruction's prediction against what the
 * processor then does. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/bytes.h"
#include "testing.h"
#include "unwind/run_ahead.h"

#define CODE_SIZE 16384
#define TRAP_FLAG 0x100
#define MOST_STOPS 2048
#define STACK_COPY 2048

struct stop {
    greg_t registers[NGREG];
    uint8_t stack[STACK_COPY];
};

/* For the signal handler. */
static struct {
    struct nsp_range code;
    struct stop stops[MOST_STOPS]; /* The last is at the caller. */
    size_t count;
} run;

static void on_trap(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    bool is_inside = nsp_range_holds(run.code, (uint64_t)registers[REG_RIP]);
    bool has_returned = !is_inside && run.count;
    registers[REG_EFL] =
        has_returned ? registers[REG_EFL] & ~TRAP_FLAG : registers[REG_EFL] | TRAP_FLAG;
    if ((!is_inside && !has_returned) || run.count == MOST_STOPS)
        return;
    struct stop *stop = &run.stops[run.count++];
    memcpy(stop->registers, registers, sizeof stop->registers);
    /* A sanitizer's memcpy would object to the callers' red zones. */
    void *to = stop->stack, *from = (void *)registers[REG_RSP];
    size_t size = sizeof stop->stack;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

#define PUT(code, text) nsp_put_bytes(code, text, sizeof(text) - 1)

/* Each pair leaves the stack pointer, rbp, rbx and r13 as it found them. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void put_body(struct nsp_bytes *code, uint64_t *seed, int depth)
{
    static const struct {
        const char *before, *after;
    } pairs[] = {
        /* push %rbp; mov %rsp,%rbp; and $-32,%rsp ... leave */
        {"\x55\x48\x89\xe5\x48\x83\xe4\xe0", "\xc9"},
        /* sub $24,%rsp; mov %rbp,16(%rsp); xor %ebp,%ebp ... mov 16(%rsp),%rbp; add $24,%rsp */
        {"\x48\x83\xec\x18\x48\x89\x6c\x24\x10\x31\xed", "\x48\x8b\x6c\x24\x10\x48\x83\xc4\x18"},
        /* push %r13; mov %rsp,%r13; push $1; pushf ... mov %r13,%rsp; pop %r13 */
        {"\x41\x55\x49\x89\xe5\x6a\x01\x9c", "\x4c\x89\xec\x41\x5d"},
        /* push %rbx; lea -8(%rsp),%rbx; add $-40,%rsp ... lea 8(%rbx),%rsp; pop %rbx */
        {"\x53\x48\x8d\x5c\x24\xf8\x48\x83\xc4\xd8", "\x48\x8d\x63\x08\x5b"},
        /* pop %rax; push %rax ... imul %rcx,%rax */
        {"\x58\x50", "\x48\x0f\xaf\xc1"},
    };
    for (uint64_t count = depth ? 1 + test_random(seed) % 2 : 0; count; count--) {
        uint64_t choice = test_random(seed) % (NSP_LENGTH(pairs) + 1);
        if (choice < NSP_LENGTH(pairs)) {
            nsp_put_bytes(code, pairs[choice].before, strlen(pairs[choice].before));
            put_body(code, seed, depth - 1);
            nsp_put_bytes(code, pairs[choice].after, strlen(pairs[choice].after));
            continue;
        }
        nsp_put_fixed(code, test_random(seed) % 2 ? 0xf9 : 0xf8, 1); /* stc or clc */
        PUT(code, "\x0f\x82\0\0\0\0");                               /* jc */
        size_t from = code->count;
        put_body(code, seed, depth - 1);
        uint32_t distance = (uint32_t)(code->count - from);
        memcpy(code->items + from - sizeof distance, &distance, sizeof distance);
    }
}

static const struct {
    unsigned dwarf, saved;
} checked[] = {{NSP_DWARF_RIP, REG_RIP},
               {NSP_DWARF_RSP, REG_RSP},
               {NSP_DWARF_RBP, REG_RBP},
               {NSP_DWARF_RBX, REG_RBX},
               {13, REG_R13}};

static void check_prediction(int memory, const struct stop *stop, const struct stop *caller)
{
    struct nsp_stack_copy stack = {(uint64_t)stop->registers[REG_RSP], stop->stack, STACK_COPY,
                                   false};
    struct nsp_unwind_cursor cursor = {.stack = &stack};
    for (size_t i = 0; i < NSP_LENGTH(checked); i++)
        nsp_unwind_set(&cursor, checked[i].dwarf, (uint64_t)stop->registers[checked[i].saved]);
    nsp_unwind_set(&cursor, NSP_DWARF_RAX, (uint64_t)stop->registers[REG_RAX]);
    const struct nsp_way_search search = {
        .memory = memory, .code = run.code, .most_instructions = 1000};
    struct nsp_way way = nsp_way_find(&search, cursor.registers[NSP_DWARF_RIP]);
    assert_int_equal(way.end, NSP_WAY_RETURN);
    struct nsp_future future;
    nsp_future_init(&future, &cursor);
    nsp_future_play(&future, &way);
    free(way.moves);
    assert_true(nsp_future_return(&future, 0));
    for (size_t i = 0; i < NSP_LENGTH(checked); i++) {
        assert_true(nsp_unwind_knows(&future.cursor, checked[i].dwarf));
        assert_int_equal(future.cursor.registers[checked[i].dwarf],
                         caller->registers[checked[i].saved]);
    }
}

static void every_instruction_leads_to_the_true_caller(void **state)
{
    (void)state;
    NSP_AUTO_CLOSE int memory = open("/proc/self/mem", O_RDONLY);
    uint8_t *page = mmap(NULL, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(page, MAP_FAILED);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    volatile uint8_t room_above[STACK_COPY] = {0};
    for (uint64_t round = 1; round <= 100; round++) {
        uint64_t seed = round;
        NSP_AUTO_VECTOR struct nsp_bytes code = {0};
        put_body(&code, &seed, 3);
        PUT(&code, "\xc3");
        memcpy(page, code.items, code.count);
        run.code = (struct nsp_range){(uintptr_t)page, (uintptr_t)page + code.count};
        run.count = room_above[0];
        __asm__ volatile("sub $128, %%rsp; int3; call *%0; add $128, %%rsp"
                         :
                         : "d"(page)
                         : "rax", "memory", "cc");
        assert_in_range(run.count, 3, MOST_STOPS - 1);
        for (size_t i = 0; i + 1 < run.count; i++)
            check_prediction(memory, &run.stops[i], &run.stops[run.count - 1]);
    }
    munmap(page, CODE_SIZE);
}

static void a_frame_that_cannot_be_followed_gives_no_caller(void **state)
{
    (void)state;
    static const uint8_t lost[] = {0x48, 0x29, 0xc4, 0xc3}; /* sub %rax,%rsp; ret */
    static const uint8_t endless[] = {0xeb, 0xfe};
    NSP_AUTO_CLOSE int memory = open("/proc/self/mem", O_RDONLY);
    struct nsp_way_search search = {.memory = memory, .most_instructions = 100};
    search.code = (struct nsp_range){(uintptr_t)endless, (uintptr_t)endless + sizeof endless};
    assert_int_equal(nsp_way_find(&search, search.code.start).end, NSP_WAY_NONE);

    search.code = (struct nsp_range){(uintptr_t)lost, (uintptr_t)lost + sizeof lost};
    struct nsp_way way = nsp_way_find(&search, search.code.start);
    const uint8_t words[16] = {0};
    struct nsp_stack_copy stack = {0x1000, words, sizeof words, false};
    struct nsp_unwind_cursor cursor = {.stack = &stack};
    nsp_unwind_set(&cursor, NSP_DWARF_RSP, stack.start);
    struct nsp_future future;
    nsp_future_init(&future, &cursor);
    nsp_future_play(&future, &way);
    free(way.moves);
    assert_false(nsp_future_return(&future, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instruction_leads_to_the_true_caller),
        cmocka_unit_test(a_frame_that_cannot_be_followed_gives_no_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
