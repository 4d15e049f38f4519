/* Runs the functions that tests/e2e/generated_code.py writes on argv[1] threads, and in a signal
 * handler that often interrupts them, until its input ends. Each round must give the first's value.
 */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

extern void (*const generated[])(void);
uint32_t enter(void (*function)(void), uint32_t value);

static uint32_t expected;
static uint64_t rounds;

TRACED uint32_t run_round(void)
{
    uint32_t value = 1;
    for (void (*const *function)(void) = generated; *function; function++)
        value = enter(*function, value * 1664525 + 1013904223);
    return value;
}

TRACED void check_round(int unused)
{
    REQUIRE(run_round() == expected || !unused);
    __atomic_fetch_add(&rounds, 1, __ATOMIC_RELAXED);
}

static void *run(void *unused)
{
    for (;;)
        check_round(1);
    return unused;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    expected = run_round();
    pthread_t thread;
    REPEAT (strtol(argv[1], NULL, 10))
        REQUIRE(!pthread_create(&thread, NULL, run, NULL));
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = check_round, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin);)
        printf("%llu\n", (unsigned long long)__atomic_load_n(&rounds, __ATOMIC_RELAXED));
    _exit(0);
}
