/* Calls whose parent, or whose end, is easily mistaken. Each scenario spends 30 ms in `rest`. */
#include "signals.h"

#include <ucontext.h>

TRACED void rest(void)
{
    sleep_ms(30);
}

static volatile size_t array_size = 3000;

/* In a loop, the compiler frees such an array by loading rsp. */
#define WITH_ARRAY(name, callee)                                                                   \
    TRACED void name(void)                                                                         \
    {                                                                                              \
        for (size_t size = array_size; size <= array_size; size++) {                               \
            char array[size];                                                                      \
            __asm__ volatile("" : : "r"(array) : "memory");                                        \
            callee();                                                                              \
        }                                                                                          \
    }

WITH_ARRAY(inner_array, rest)
WITH_ARRAY(outer_array, inner_array)

TRACED void relay(void)
{
    rest();
}

TRACED void hand_over(void)
{
    relay();
}

static ucontext_t scheduler, coroutine;

TRACED void on_user_signal(int number)
{
    (void)number;
    rest();
    BARRIER();
}

TRACED void signalled_then_yields(void)
{
    raise(SIGUSR1);
    swapcontext(&coroutine, &scheduler);
    BARRIER();
}

TRACED void signal_in_coroutine(void)
{
    static char stack[1 << 16];
    on_signal(SIGUSR1, on_user_signal, 0);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&coroutine, signalled_then_yields, 0);
    swapcontext(&scheduler, &coroutine);
    BARRIER();
}

TRACED pid_t ends_in_fork(void)
{
    return fork();
}

/* The child's time after the fork is this function's own. */
TRACED void fork_by_jump(void)
{
    pid_t child = ends_in_fork();
    if (!child) {
        sleep_ms(600);
        _exit(0);
    }
    rest();
    reap(child);
}

TRACED void crash_after_rest(void)
{
    rest();
    abort();
}

TRACED void reaped_late(void)
{
    pid_t child = fork();
    if (!child)
        crash_after_rest();
    sleep_ms(1500);
    reap(child);
}

BUSY_FUNCTION(tick)

TRACED void await(pid_t child)
{
    reap(child);
}

TRACED void wait_for_busy_child(void)
{
    pid_t child = fork();
    if (!child) {
        REPEAT (5000000)
            tick();
        _exit(0);
    }
    await(child);
}

MAIN(SCENARIO(wait_for_busy_child), SCENARIO(outer_array), SCENARIO(hand_over),
     SCENARIO(signal_in_coroutine), SCENARIO(fork_by_jump), SCENARIO(reaped_late))
