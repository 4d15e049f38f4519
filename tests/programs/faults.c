/* Instructions that fault, with handlers that look at the context and change it, or with none. */
#include "program.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
    PAGE = 4096,
    CARRY = 1,
};

static _Alignas(PAGE) char guarded[PAGE] __attribute__((used));

/* What the handler is to find, and where it goes on. */
static const char *faulting __attribute__((used)), *recovery __attribute__((used));
static greg_t stack __attribute__((used));

/* Runs `instruction` with known registers and the carry flag set, and returns r11. */
#define ATTEMPT(instruction)                                                                       \
    ({                                                                                             \
        long result = 0;                                                                           \
        __asm__ volatile("lea 1f(%%rip), %%rax; mov %%rax, faulting(%%rip);"                       \
                         "lea 2f(%%rip), %%rax; mov %%rax, recovery(%%rip);"                       \
                         "mov %%rsp, stack(%%rip); mov $1, %%eax; mov $2, %%ecx; mov $3, %%edx;"   \
                         "mov $4, %%r11d; stc; 1: " instruction "; 2: adc %%rax, %%r11;"           \
                         "add %%rcx, %%r11; mov %%r11, %0"                                         \
                         : "=m"(result)                                                            \
                         :                                                                         \
                         : "rax", "rcx", "rdx", "r11", "memory", "cc");                            \
        result;                                                                                    \
    })

static void handle(int number, void (*handler)(int, siginfo_t *, void *), unsigned flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = (int)(SA_SIGINFO | flags)};
    struct sigaction now;
    REQUIRE(sigaction(number, &action, NULL) == 0 && sigaction(number, NULL, &now) == 0);
    REQUIRE(now.sa_sigaction == handler);
}

static void skip(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    REQUIRE(registers[REG_RIP] == (greg_t)faulting && registers[REG_RSP] == stack);
    REQUIRE(registers[REG_RAX] == 1 && registers[REG_RCX] == 2 && registers[REG_RDX] == 3);
    REQUIRE(registers[REG_R11] == 4 && registers[REG_EFL] & CARRY);
    REQUIRE(number == SIGSEGV || info->si_addr == faulting);
    registers[REG_RIP] = (greg_t)recovery;
    registers[REG_RAX] = 100;
    registers[REG_RCX] = 20;
    registers[REG_R11] = 3;
    registers[REG_EFL] &= ~CARRY;
}

static void skipped(void)
{
    handle(SIGSEGV, skip, 0);
    handle(SIGILL, skip, 0);
    handle(SIGFPE, skip, 0);
    REQUIRE(mprotect(guarded, PAGE, PROT_NONE) == 0);
    REPEAT (2) {
        REQUIRE(ATTEMPT("mov (%%rax), %%rcx") == 123);
        REQUIRE(ATTEMPT("add %%r11, (%%r11)") == 123);
        REQUIRE(ATTEMPT("add guarded(%%rip), %%r11") == 123);
        REQUIRE(ATTEMPT("jmp *(%%r11)") == 123);
        REQUIRE(ATTEMPT("call *(%%rcx)") == 123);
        REQUIRE(ATTEMPT("call *guarded(%%rip)") == 123);
        REQUIRE(ATTEMPT("div %%rax") == 123);
        REQUIRE(ATTEMPT("ud2") == 123);
        REQUIRE(ATTEMPT("hlt") == 123);
    }
}

static void allow(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    REQUIRE(info->si_addr == guarded);
    REQUIRE(mprotect(guarded, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
}

static void retried(void)
{
    handle(SIGSEGV, allow, 0);
    REPEAT (2) {
        REQUIRE(mprotect(guarded, PAGE, PROT_NONE) == 0);
        REQUIRE(ATTEMPT("movb $0xc3, guarded(%%rip)") == 8);
    }
}

static void return_to_caller(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    REQUIRE(number == SIGSEGV && registers[REG_RIP] == (greg_t)info->si_addr);
    registers[REG_RIP] = *(greg_t *)registers[REG_RSP];
    registers[REG_RSP] += 8;
}

static void calls_to_nowhere(void)
{
    handle(SIGSEGV, return_to_caller, 0);
    REPEAT (2)
        REQUIRE(ATTEMPT("call *%%rax") == 8 && ATTEMPT("call guarded") == 8);
}

static void ignore(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
}

static void check_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    REQUIRE(((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] == (greg_t)recovery);
}

static void breakpoints(void)
{
    handle(SIGTRAP, check_trap, 0);
    REPEAT (2)
        REQUIRE(ATTEMPT("int3") == 8);
}

/* Each of the rest dies at the label of its name with `at_` before it. */
#define DIE(name, instruction) __asm__ volatile("nop; nop; at_" #name ": " instruction "; nop; nop")

static void bad_store(void)
{
    DIE(bad_store, "movl $0, 0");
}

static void bad_instruction(void)
{
    DIE(bad_instruction, "ud2");
}

static void bad_call(void)
{
    DIE(bad_call, "call guarded");
}

static void smashed_stack(void)
{
    __asm__ volatile("movabs $0x4141414141414141, %rax; push %rax");
    DIE(smashed_stack, "ret");
}

static void breakpoint(void)
{
    DIE(breakpoint, "int3");
}

static void after_one_shot_handler(void)
{
    handle(SIGSEGV, ignore, SA_RESETHAND);
    DIE(after_one_shot_handler, "movl $0, 0");
}

static void after_default_is_restored(void)
{
    handle(SIGSEGV, ignore, 0);
    REQUIRE(signal(SIGSEGV, SIG_DFL) != SIG_ERR && signal(SIGSEGV, SIG_DFL) == SIG_DFL);
    DIE(after_default_is_restored, "movl $0, 0");
}

static void while_ignored(void)
{
    REQUIRE(signal(SIGSEGV, SIG_IGN) == SIG_DFL);
    DIE(while_ignored, "movl $0, 0");
}

static void without_stack(void)
{
    __asm__ volatile("mov $8, %esp");
    DIE(without_stack, "push %rax");
}

MAIN(SCENARIO(skipped), SCENARIO(retried), SCENARIO(calls_to_nowhere), SCENARIO(breakpoints),
     SCENARIO(bad_store), SCENARIO(bad_instruction), SCENARIO(bad_call), SCENARIO(smashed_stack),
     SCENARIO(breakpoint), SCENARIO(after_one_shot_handler), SCENARIO(after_default_is_restored),
     SCENARIO(while_ignored), SCENARIO(without_stack))
