/* Handlers that judge a fault by where it happened. */
#include "program.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum {
    PAGE = 4096,
    STACK_SIZE = 4 * PAGE,
    ROUNDS = 200,
};

typedef void handler(int number, siginfo_t *info, void *context);

static void handle(int number, handler *function)
{
    static char spare[1 << 16];
    struct sigaction action = {.sa_sigaction = function, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL) == 0);
    REQUIRE(sigaction(number, &action, NULL) == 0);
}

static greg_t *registers_of(void *context)
{
    return ((ucontext_t *)context)->uc_mcontext.gregs;
}

static char *guard;
static sigjmp_buf caught;
static volatile long entries, sum;

TRACED long leaf(long a, long b, long c, long d)
{
    return a + 2 * b + 3 * c + 4 * d;
}

/* It passes values in each register that a hook saves. */
TRACED long descend(long left, long b, long c, long d)
{
    entries = entries + 1;
    for (volatile int turn = 0; turn < 2; turn = turn + 1)
        sum = sum + leaf(left, b, c, d);
    long result = left ? descend(left - 1, c + 1, d + 2, b + 3) : 0;
    BARRIER();
    return result + b;
}

static long depth_wanted;

static void start_descent(void)
{
    sum = sum + descend(depth_wanted, 1, 2, 3);
}

/* Each round's stack has another size, so that every instruction gets to be the one that faults. */
static void descend_on_small_stack(long round)
{
    static ucontext_t home, away;
    REQUIRE(getcontext(&away) == 0);
    away.uc_stack = (stack_t){.ss_sp = guard + PAGE, .ss_size = STACK_SIZE - 16 * (size_t)round};
    away.uc_link = &home;
    makecontext(&away, start_descent, 0);
    REQUIRE(swapcontext(&home, &away) == 0);
}

static void make_stack(void)
{
    guard =
        mmap(NULL, PAGE + STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(guard != MAP_FAILED && mprotect(guard, PAGE, PROT_NONE) == 0);
}

/* The linker defines them. */
extern const char __executable_start[], etext[]; /* NOLINT(bugprone-reserved-identifier,cert-*) */

static unsigned long faults, places;

static void note_place(void *context)
{
    const char *place = (const char *)registers_of(context)[REG_RIP];
    REQUIRE(place >= __executable_start && place < etext);
    faults++;
    places = places * 31 + (unsigned long)(place - __executable_start);
}

static void print_outcome(void)
{
    printf("%lu %ld %ld %lx\n", faults, entries, sum, places);
}

/* As OCaml 4's does. */
static void raise_overflow(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    const greg_t *registers = registers_of(context);
    REQUIRE(registers[REG_CR2] >= registers[REG_RSP] - 256);
    note_place(context);
    siglongjmp(caught, 1);
}

static void overflow(void)
{
    make_stack();
    handle(SIGSEGV, raise_overflow);
    depth_wanted = STACK_SIZE;
    for (volatile long round = 0; round < ROUNDS; round = round + 1)
        if (!sigsetjmp(caught, true))
            descend_on_small_stack(round);
    print_outcome();
}

static void grow_stack(int number, siginfo_t *info, void *context)
{
    (void)number;
    note_place(context);
    REQUIRE(mprotect((char *)((uintptr_t)info->si_addr & -(uintptr_t)PAGE), PAGE,
                     PROT_READ | PROT_WRITE) == 0);
}

static void growing_stack(void)
{
    make_stack();
    handle(SIGSEGV, grow_stack);
    depth_wanted = 99;
    REPEAT (ROUNDS) {
        REQUIRE(mprotect(guard, STACK_SIZE, PROT_NONE) == 0);
        descend_on_small_stack(repeat);
    }
    print_outcome();
}

static _Atomic long undelivered;
static _Atomic bool on_small_stack;

static void count_undelivered(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    REQUIRE(info->si_code == SI_KERNEL);
    undelivered++;
}

static void call_leaves(void)
{
    on_small_stack = true;
    while (undelivered < ROUNDS)
        sum = sum + leaf(sum, 1, 2, 3);
}

static void *send_signals(void *receiver)
{
    while (!on_small_stack)
        sched_yield();
    REPEAT (ROUNDS) {
        REQUIRE(pthread_kill(*(pthread_t *)receiver, SIGUSR1) == 0);
        while (undelivered <= repeat)
            usleep(100);
    }
    return NULL;
}

/* The kernel sends SIGSEGV for a signal whose frame does not fit, wherever the thread is. */
static void no_room_for_signals(void)
{
    static ucontext_t home, away;
    pthread_t self = pthread_self(), sender;
    make_stack();
    handle(SIGSEGV, count_undelivered);
    REQUIRE(signal(SIGUSR1, _exit) != SIG_ERR && getcontext(&away) == 0);
    away.uc_stack = (stack_t){.ss_sp = guard + PAGE, .ss_size = 900};
    away.uc_link = &home;
    makecontext(&away, call_leaves, 0);
    REQUIRE(pthread_create(&sender, NULL, send_signals, &self) == 0);
    REQUIRE(swapcontext(&home, &away) == 0 && pthread_join(sender, NULL) == 0);
}

/* The jump to each one's hook covers its second instruction, which is two bytes long. */
int load_twice(int **pointer), divide(int dividend, int divisor);
__asm__(".text; .globl load_twice, divide\n"
        ".type load_twice, @function; .p2align 4; load_twice: .cfi_startproc\n"
        "mov (%rdi), %rax; mov (%rax), %eax; inc %eax; ret\n"
        ".cfi_endproc; .size load_twice, . - load_twice\n"
        ".type divide, @function; .p2align 4; divide: .cfi_startproc\n"
        "mov %edi, %eax; cltd; idiv %esi; inc %eax; ret\n"
        ".cfi_endproc; .size divide, . - divide\n");

static void retry(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    static int stand_in = 20;
    REQUIRE(registers_of(context)[REG_RIP] == (greg_t)load_twice + 3);
    registers_of(context)[REG_RAX] = (greg_t)&stand_in;
}

static void step_over(int number, siginfo_t *info, void *context)
{
    greg_t *registers = registers_of(context);
    REQUIRE(registers[REG_RIP] == (number == SIGFPE ? (greg_t)divide : (greg_t)load_twice) + 3);
    REQUIRE(number != SIGFPE || (greg_t)info->si_addr == registers[REG_RIP]);
    registers[REG_RIP] += 2;
    registers[REG_RAX] = 30;
}

static void return_to_caller(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = registers_of(context);
    registers[REG_RIP] = *(greg_t *)registers[REG_RSP];
    registers[REG_RSP] += 8;
    registers[REG_RAX] = 40;
}

static void moved_instructions(void)
{
    int *nowhere = NULL;
    handle(SIGSEGV, retry);
    REQUIRE(load_twice(&nowhere) == 21);
    handle(SIGSEGV, step_over);
    handle(SIGFPE, step_over);
    REQUIRE(load_twice(&nowhere) == 31 && divide(1, 0) == 31);
    handle(SIGSEGV, return_to_caller);
    REQUIRE(load_twice(&nowhere) == 40);
}

static void check_caller(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    struct sigaction now;
    REQUIRE(sigaction(number, NULL, &now) == 0);
    REQUIRE(__builtin_return_address(0) == (void *)now.sa_restorer);
}

static void own_actions(void)
{
    struct sigaction now;
    handle(SIGSEGV, check_caller);
    REQUIRE(raise(SIGSEGV) == 0);
    REQUIRE(sigaction(SIGSEGV, NULL, &now) == 0 && now.sa_sigaction == check_caller);
    handler *raw[4];
    REQUIRE(syscall(SYS_rt_sigaction, SIGSEGV, NULL, raw, 8) == 0 && raw[0] == check_caller);
    REQUIRE(syscall(SYS_rt_sigaction, SIGSEGV, 8, NULL, 8) < 0 && errno == EFAULT);
    REPEAT (100) { /* More handlers than the runtime has room for. */
        handle(SIGBUS, (handler *)(PAGE + repeat));
        REQUIRE(sigaction(SIGBUS, NULL, &now) == 0 && (long)now.sa_sigaction == PAGE + repeat);
    }
    REQUIRE(raise(SIGSEGV) == 0);
}

MAIN(SCENARIO(overflow), SCENARIO(growing_stack), SCENARIO(moved_instructions),
     SCENARIO(own_actions), SCENARIO(no_room_for_signals))
