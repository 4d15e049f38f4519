/* Drives the code that tests/e2e/random_instructions.py writes. */
#include "program.h"

#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum {
    SIGNALS = 3000,
    KEPT_REGISTERS = REG_RIP + 1,
};

/* Does the same in each round, while `*rounds` is above 0. Counts that down, and returns a hash of
 * the last round. Traps if two rounds' hashes differ. */
uint64_t run_rounds(volatile long *rounds);

static volatile long rounds;
static greg_t contexts[SIGNALS + 1][KEPT_REGISTERS];
static long caught;
static timer_t timers[2];

static void calm(void)
{
    rounds = 2;
    printf("%lx\n", run_rounds(&rounds));
}

/* Each handler always runs the same instructions. */
static void on_inner(int number)
{
    (void)number;
}

static void on_outer(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    memcpy(contexts[caught], ((ucontext_t *)context)->uc_mcontext.gregs, sizeof *contexts);
    long goes_on = ++caught < SIGNALS;
    rounds &= -goes_on;
    struct itimerspec soon = {.it_value.tv_nsec = goes_on * (2000 + caught * 7919 % 20000)};
    timer_settime(timers[0], 0, &soon, NULL);
}

static void start_timer(timer_t *timer, int number, struct itimerspec when)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, timer) == 0);
    REQUIRE(timer_settime(*timer, 0, &when, NULL) == 0);
}

/* Takes the numbers of two signals. Keeps each context of the first in a file. The second
 * interrupts that one's handler too. */
static void storm(void)
{
    struct sigaction outer = {.sa_sigaction = on_outer, .sa_flags = SA_SIGINFO};
    struct sigaction inner = {.sa_handler = on_inner};
    int first = (int)strtol(arguments[2], NULL, 10), second = (int)strtol(arguments[3], NULL, 10);
    sigfillset(&inner.sa_mask);
    REQUIRE(sigaction(first, &outer, NULL) == 0 && sigaction(second, &inner, NULL) == 0);
    rounds = INT64_MAX;
    start_timer(&timers[1], second, (struct itimerspec){{0, 151000}, {0, 151000}});
    start_timer(&timers[0], first, (struct itimerspec){.it_value.tv_nsec = 1000000});
    uint64_t hash = run_rounds(&rounds);
    REQUIRE(timer_delete(timers[1]) == 0);
    REQUIRE(sigaction(second, NULL, &inner) == 0 && !(inner.sa_flags & SA_SIGINFO));
    printf("%lx\n", hash);
    FILE *file = fopen("contexts", "w");
    REQUIRE(file && fwrite(contexts, sizeof *contexts, SIGNALS, file) == SIGNALS && !fclose(file));
}

MAIN(SCENARIO(calm), SCENARIO(storm))
