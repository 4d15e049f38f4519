// Unwinds from signal handlers that interrupt trampolines. Build with -fnon-call-exceptions.
#include "signals.h"
#include "tally.h"

#include <execinfo.h>
#include <pthread.h>

static volatile long steps_left, cleanups;
static void *volatile expected_caller;
static void (*volatile indirectly)(void);

BUSY_FUNCTION(busy)
BUSY_FUNCTION(resumed)

TRACED void leaf(void)
{
    BARRIER();
}

TRACED void forward(void)
{
    busy();
}

TRACED int to_library(void)
{
    static unsigned seed;
    return rand_r(&seed);
}

// Has every kind of hook, and no table of call sites that would forbid a throw between calls.
TRACED void varied(void)
{
    leaf();
    forward();
    indirectly = forward;
    indirectly();
    to_library();
    BARRIER();
}

TRACED void look_back(int)
{
    void *frames[64];
    int count = backtrace(frames, LENGTH(frames));
    while (count && frames[count - 1] != expected_caller)
        count--;
    REQUIRE(count || !expected_caller);
}

TRACED void backtrace_at_every_instruction(void)
{
    expected_caller = __builtin_return_address(0);
    look_back(0); // Loads the unwinder, which a handler may not.
    CALL(varied)();
    on_signal(SIGTRAP, look_back, 0);
    START_STEPPING();
    REPEAT (60) // Far enough to see a block fill up.
        CALL(varied)();
    on_signal(SIGUSR1, SIG_IGN, 0);
    expected_caller = NULL; // No unwind table describes what comes next.
    STOP_STEPPING();
}

static void look_back_and_count(int number)
{
    look_back(number);
    steps_left = steps_left - 1;
    alarm_in(steps_left > 0 ? 30 : 0);
}

// For tracers that stop at the trap flag.
TRACED void backtrace_from_timer(void)
{
    expected_caller = __builtin_return_address(0);
    look_back(0);
    on_signal(SIGALRM, look_back_and_count, 0);
    steps_left = 1000;
    alarm_in(30);
    while (steps_left > 0) {
        varied();
        on_signal(SIGUSR1, SIG_IGN, 0);
    }
}

struct Cleanup {
    ~Cleanup()
    {
        cleanups = cleanups + 1;
    }
};

TRACED void step_for_ever(void)
{
    START_STEPPING();
    for (;;)
        varied();
}

// The pointer hides from the compiler that nothing in the callee throws.
TRACED void guarded(void (*volatile body)(void))
{
    Cleanup cleanup;
    body();
}

INLINED bool is_last_step(void)
{
    steps_left = steps_left - 1;
    return steps_left < 0;
}

TRACED void throw_out(int)
{
    if (is_last_step())
        throw 1;
}

enum {
    STEPS = 300
};

TRACED void throw_at_every_instruction(void)
{
    varied();
    on_signal(SIGTRAP, throw_out, SA_NODEFER);
    REPEAT (STEPS) {
        steps_left = repeat;
        try {
            CALL(guarded)(step_for_ever);
        } catch (int) {
            CALL(resumed)();
        }
    }
    REQUIRE(cleanups == STEPS);
}

TRACED void exit_thread(int)
{
    if (is_last_step())
        pthread_exit(NULL);
}

TRACED void *stepping_thread(void *)
{
    CALL(guarded)(step_for_ever);
    return NULL;
}

TRACED void thread_exit_at_every_instruction(void)
{
    varied();
    on_signal(SIGTRAP, exit_thread, 0);
    REPEAT (STEPS) {
        pthread_t thread;
        steps_left = repeat;
        REQUIRE(!pthread_create(&thread, NULL, stepping_thread, NULL));
        pthread_join(thread, NULL);
    }
    REQUIRE(cleanups == STEPS);
}

static volatile bool spinning;

TRACED void spin_cancellably(void)
{
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (spinning = true;;)
        varied();
}

TRACED void *cancellable_thread(void *)
{
    CALL(guarded)(spin_cancellably);
    return NULL;
}

TRACED void asynchronous_cancel(void)
{
    varied();
    REPEAT (40) {
        pthread_t thread;
        void *result = NULL;
        spinning = false;
        REQUIRE(!pthread_create(&thread, NULL, cancellable_thread, NULL));
        while (!spinning)
            usleep(50);
        pthread_cancel(thread);
        pthread_join(thread, &result);
        REQUIRE(result == PTHREAD_CANCELED && cleanups == repeat + 1);
    }
}

TRACED void throw_fault(int)
{
    throw 2;
}

// The faulting instruction is one that moves, and has a landing pad in its own function.
TRACED int load_or_default(const volatile int *address)
{
    try {
        return *address; // NOLINT(clang-analyzer-core.NullDereference)
    } catch (int fallback) {
        CALL(resumed)();
        return fallback;
    }
}

TRACED void throw_from_fault(void)
{
    on_signal(SIGSEGV, throw_fault, SA_NODEFER);
    REPEAT (20)
        REQUIRE(CALL(load_or_default)(NULL) == 2);
}

MAIN(SCENARIO(backtrace_at_every_instruction), SCENARIO(throw_at_every_instruction),
     SCENARIO(thread_exit_at_every_instruction), SCENARIO(asynchronous_cancel),
     SCENARIO(throw_from_fault), SCENARIO(backtrace_from_timer))
