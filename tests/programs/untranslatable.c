/* Instructions after which a process has to run natively, while a second thread is at work. */
#include "program.h"

#include <pthread.h>
#include <signal.h>

static volatile long turns;
static volatile bool is_done;

static void *work(void *unused)
{
    while (!is_done)
        turns++;
    return unused;
}

static void on_signal(int number)
{
    is_done = number == SIGUSR1;
}

static void beside_a_thread(void (*action)(void))
{
    pthread_t thread;
    REQUIRE(signal(SIGUSR1, on_signal) == SIG_DFL && !pthread_create(&thread, NULL, work, NULL));
    while (!turns)
        sched_yield();
    action();
    REQUIRE(!pthread_kill(thread, SIGUSR1));
    pthread_join(thread, NULL);
    REQUIRE(signal(SIGUSR1, SIG_DFL) == on_signal && signal(SIGSEGV, SIG_DFL) == SIG_DFL);
}

#define ACTION(name, ...)                                                                          \
    static void do_##name(void)                                                                    \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
    }                                                                                              \
    static void name(void)                                                                         \
    {                                                                                              \
        beside_a_thread(do_##name);                                                                \
    }

#define BELOW_RED_ZONE(text)                                                                       \
    __asm__ volatile("sub $128, %%rsp;" text "; add $128, %%rsp" ::: "rax", "cc", "memory")

ACTION(gs_base, long value = 0; __asm__ volatile("wrgsbase %1; mov %%gs:0, %0"
                                                 : "=r"(value)
                                                 : "r"(&arguments));
       REQUIRE(value == (long)arguments))

ACTION(far_return,
       BELOW_RED_ZONE("mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax; push %%rax; lretq; 1:"))

#define TOGGLE_ALIGNMENT_CHECK "pushf; xorl $0x40000, (%%rsp); popf;"

ACTION(alignment_check,
       BELOW_RED_ZONE(TOGGLE_ALIGNMENT_CHECK ".rept 4; lea 1f(%%rip), %%rax; jmp *%%rax; 1: jz 2f;"
                                             "2: jnz 3f; 3:;.endr;" TOGGLE_ALIGNMENT_CHECK "nop"))

MAIN(SCENARIO(gs_base), SCENARIO(far_return), SCENARIO(alignment_check))
