/* Signal handlers that are themselves traced, and interrupt traced code. */
#include "signals.h"
#include "tally.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>

enum {
    SIGNAL_STACK_SIZE = 128 * 1024
};

static volatile long handled, burst;
static sigjmp_buf escape;

BUSY_FUNCTION(in_handler)
BUSY_FUNCTION(inner)
BUSY_FUNCTION(resumed)

TRACED void short_leaf(void)
{
    BARRIER();
}

TRACED void outer(void)
{
    CALL(inner)();
    CALL(short_leaf)();
    CALL(inner)();
}

TRACED void handler(int number)
{
    ENTERED();
    REPEAT (burst)
        CALL(in_handler)();
    handled++;
    if (number == SIGALRM)
        alarm_in(100);
}

TRACED void raise_here(void)
{
    raise(SIGUSR1);
    CALL(resumed)();
    BARRIER();
}

INLINED void use_signal_stack(void *memory)
{
    stack_t stack = {.ss_sp = memory, .ss_size = SIGNAL_STACK_SIZE};
    REQUIRE(!sigaltstack(&stack, NULL));
}

INLINED void raise_often(void *stack)
{
    burst = 2;
    if (stack)
        use_signal_stack(stack);
    on_signal(SIGUSR1, handler, SA_ONSTACK);
    REPEAT (100)
        raise_here();
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

static char static_stack[SIGNAL_STACK_SIZE];

TRACED void same_stack(void)
{
    raise_often(NULL);
}

TRACED void stack_in_data(void)
{
    raise_often(static_stack);
}

TRACED void stack_in_frame(void)
{
    char stack[SIGNAL_STACK_SIZE];
    raise_often(stack);
}

TRACED void *raise_in_thread(void *stack)
{
    raise_often(stack);
    return NULL;
}

TRACED void stack_above_thread(void)
{
    char stack[SIGNAL_STACK_SIZE];
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, raise_in_thread, stack));
    pthread_join(thread, NULL);
}

INLINED void run_under_timer(long calls_each, long signals)
{
    burst = calls_each;
    on_signal(SIGALRM, handler, SA_ONSTACK);
    alarm_in(100);
    while (handled < signals)
        outer();
    signal(SIGALRM, SIG_IGN);
}

TRACED void timer(void)
{
    run_under_timer(1, 500);
}

TRACED void timer_on_signal_stack(void)
{
    use_signal_stack(static_stack);
    run_under_timer(1, 500);
}

/* Each handler fills many blocks, perhaps while a record before them is half written. */
TRACED void timer_with_long_handler(void)
{
    run_under_timer(5000, 100);
}

INLINED void step_through(long calls_each, long rounds)
{
    burst = calls_each;
    on_signal(SIGTRAP, handler, SA_ONSTACK);
    START_STEPPING();
    REPEAT (rounds)
        outer();
    STOP_STEPPING();
}

TRACED void every_instruction(void)
{
    step_through(1, 100);
}

TRACED void every_instruction_on_signal_stack(void)
{
    use_signal_stack(static_stack);
    step_through(1, 100);
}

TRACED void every_instruction_with_long_handler(void)
{
    step_through(700, 2);
}

/* These are left in mid-call, where a tally and a trace may rightly differ by one. */
BUSY_FUNCTION(doomed_inner)

TRACED void doomed_outer(void)
{
    doomed_inner();
    doomed_inner();
}

TRACED void jump_out(int number)
{
    ENTERED();
    if (number != SIGTRAP || --burst < 0)
        siglongjmp(escape, 1);
}

/* Enough calls to go through the buffers, which an abandoned record must not block. */
INLINED void carry_on(void)
{
    REPEAT (700000)
        outer();
}

TRACED void jump_out_of_hot_loop(void)
{
    on_signal(SIGALRM, jump_out, 0);
    for (volatile int round = 0; round < 1500; round++) {
        if (!sigsetjmp(escape, 1))
            for (alarm_in(30);;)
                doomed_outer();
        CALL(resumed)();
    }
    carry_on();
}

TRACED void jump_out_of_every_instruction(void)
{
    on_signal(SIGTRAP, jump_out, 0);
    for (volatile int steps = 0; steps < 200; steps++) {
        burst = steps;
        if (!sigsetjmp(escape, 1)) {
            START_STEPPING();
            for (;;)
                doomed_outer();
        }
        CALL(resumed)();
    }
    carry_on();
}

TRACED long overflow(const volatile char *previous)
{
    volatile char room[200];
    room[0] = *previous;
    return room[0] ? 0 : overflow(room) + room[0];
}

/* The fault comes in a hook, which reaches further down the stack than the function does. */
TRACED void survive_stack_overflow(void)
{
    use_signal_stack(static_stack);
    on_signal(SIGSEGV, jump_out, SA_ONSTACK);
    for (volatile int round = 0; round < 3; round++) {
        if (!sigsetjmp(escape, 1))
            overflow("");
        CALL(resumed)();
    }
}

static int *guarded_page;

TRACED void unprotect(int number)
{
    ENTERED();
    REQUIRE(number == SIGSEGV && !mprotect(guarded_page, 4096, PROT_READ));
}

TRACED int load(const volatile int *address)
{
    return *address;
}

/* A function's first instruction faults and is run again, which is not another call. */
TRACED void restart_after_fault(void)
{
    guarded_page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    on_signal(SIGSEGV, unprotect, 0);
    REPEAT (50) {
        mprotect(guarded_page, 4096, PROT_NONE);
        REQUIRE(CALL(load)(guarded_page) == 0);
    }
}

MAIN(SCENARIO(same_stack), SCENARIO(stack_in_data), SCENARIO(stack_in_frame),
     SCENARIO(stack_above_thread), SCENARIO(timer), SCENARIO(timer_on_signal_stack),
     SCENARIO(timer_with_long_handler), SCENARIO(every_instruction),
     SCENARIO(every_instruction_on_signal_stack), SCENARIO(every_instruction_with_long_handler),
     SCENARIO(jump_out_of_hot_loop), SCENARIO(jump_out_of_every_instruction),
     SCENARIO(survive_stack_overflow), SCENARIO(restart_after_fault))
