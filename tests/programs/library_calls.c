/* Calls into the C library in every way that a hook on such a call could break. Compile with
 * -fno-builtin, so that each call in the source is made. */
#include "signals.h"
#include "tally.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <ucontext.h>

TRACED void plain(void)
{
    char text[64];
    REPEAT (100) {
        CALL(snprintf)
        (text, sizeof text, "%ld %.2f %s %.1Lf", repeat, (double)repeat / 4, "x", 2.5L);
        CALL(memmove)(text + 1, text, 20);
        CALL(memcpy)(text + 32, text, 20);
        text[0] = '-';
        errno = 0;
        REQUIRE(CALL(strtol)(text, NULL, 10) == -repeat && !errno);
    }
    printf("%s %zu %f\n", text, CALL(strlen)(text), CALL(cbrt)(27));
}

/* With no tally in between, one call returns straight to the next. */
TRACED void back_to_back(void)
{
    REPEAT (50) {
        TALLY(__func__, "getpgrp");
        TALLY(__func__, "getuid");
        TALLY(__func__, "getgid");
        getpgrp();
        getuid();
        getgid();
    }
}

TRACED int nap(unsigned microseconds)
{
    TALLY("*", "usleep");
    return usleep(microseconds);
}

TRACED void tail_jump(void)
{
    REPEAT (3) {
        CALL(nap)(2000);
        BARRIER();
    }
    sleep_ms(5);
}

TRACED int compare(const void *left, const void *right)
{
    TALLY("qsort", "compare");
    return CALL(strcoll)(*(char *const *)left, *(char *const *)right);
}

TRACED void initialise(void)
{
    TALLY("pthread_once", "initialise");
    CALL(getuid)();
    BARRIER();
}

TRACED void callbacks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *words[] = {"pear", "fig", "apple", "quince", "lime", "date", "plum"};
    CALL(qsort)((void *)words, LENGTH(words), sizeof *words, compare);
    REPEAT (3)
        CALL(pthread_once)(&once, initialise);
    puts(words[0]);
}

static jmp_buf landing;

TRACED void leap(void)
{
    CALL(longjmp)(landing, 1);
}

TRACED void long_jumps(void)
{
    for (volatile int round = 0; round < 20; round = round + 1) {
        if (!CALL(_setjmp)(landing))
            CALL(leap)();
        CALL(getuid)();
    }
}

TRACED void children(void)
{
    REPEAT (3) {
        TALLY(__func__, "vfork");
        pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        if (!child)
            _exit(3);
        REQUIRE(reap(child) == 3);
        TALLY(__func__, "getgid");
        child = CALL(fork)();
        if (!child)
            _exit(getgid() == (gid_t)-1);
        REQUIRE(reap(child) == 0);
    }
    CALL(exit)(0);
}

/* dlsym's RTLD_NEXT starts from its caller's module. */
TRACED void identity(void)
{
    void *(*volatile allocate)(size_t) = malloc;
    REQUIRE((void *)allocate == CALL(dlsym)(RTLD_DEFAULT, "malloc"));
    REQUIRE(CALL(dlsym)(RTLD_NEXT, "getuid"));
    void *library = CALL(dlopen)("libm.so.6", RTLD_NOW);
    REQUIRE(library && !CALL(dlclose)(library));
}

static ucontext_t scheduler, task;

TRACED void run_task(void)
{
    for (;;) {
        CALL(getgid)();
        CALL(swapcontext)(&task, &scheduler);
    }
}

TRACED void coroutine(void)
{
    static char stack[1 << 16];
    getcontext(&task);
    task.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&task, run_task, 0);
    REPEAT (10) {
        CALL(swapcontext)(&scheduler, &task);
        CALL(getuid)();
    }
}

static volatile int alarms;

TRACED void on_alarm(int number)
{
    alarms = alarms + (CALL(sigismember)(&(sigset_t){0}, number) == 0);
}

TRACED void interrupted(void)
{
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    while (alarms < 500)
        REQUIRE(CALL(rand_r)(&(unsigned){1}));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void *volatile expected_caller;

TRACED void look_back(int number)
{
    void *frames[64];
    int count = backtrace(frames, LENGTH(frames));
    while (count && frames[count - 1] != expected_caller)
        count--;
    REQUIRE(count || !expected_caller || !number);
}

TRACED void call_variously(void)
{
    unsigned seed = 1;
    REQUIRE(CALL(rand_r)(&seed));
    TALLY(__func__, "localeconv");
    TALLY(__func__, "pthread_testcancel");
    localeconv();
    pthread_testcancel();
    CALL(srand48)(1);
}

TRACED void backtrace_at_every_instruction(void)
{
    look_back(0); /* Loads the unwinder, which a handler may not. */
    call_variously();
    expected_caller = __builtin_return_address(0);
    on_signal(SIGTRAP, look_back, 0);
    START_STEPPING();
    REPEAT (5)
        call_variously();
    expected_caller = NULL; /* No unwind table describes what comes next. */
    STOP_STEPPING();
}

MAIN(SCENARIO(backtrace_at_every_instruction), SCENARIO(plain), SCENARIO(back_to_back),
     SCENARIO(tail_jump), SCENARIO(callbacks), SCENARIO(long_jumps), SCENARIO(children),
     SCENARIO(identity), SCENARIO(coroutine), SCENARIO(interrupted))
