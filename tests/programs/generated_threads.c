/* Runs the functions that tests/e2e/generated_code.py writes on argv[1] threads, and in a signal
 * handler that often interrupts them, until its input ends. Each round must give the first's value.
 * The line `park` holds each thread in a handler until the next line. */
#include "program.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/time.h>

extern void (*const generated[])(void);
uint32_t enter(void (*function)(void), uint32_t value);

static uint32_t expected;
static uint64_t rounds;
static sem_t parked;
static _Atomic int lines;

TRACED uint32_t run_round(void)
{
    uint32_t value = 1;
    for (void (*const *function)(void) = generated; *function; function++)
        value = enter(*function, value * 1664525 + 1013904223);
    return value;
}

TRACED void check_round(int number)
{
    (void)number;
    REQUIRE(run_round() == expected);
    __atomic_fetch_add(&rounds, 1, __ATOMIC_RELAXED);
}

static void park(int number)
{
    (void)number;
    int before = lines;
    sem_post(&parked);
    while (lines == before)
        sleep_ms(1);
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
    pthread_t threads[64];
    long count = strtol(argv[1], NULL, 10);
    REQUIRE(count <= (long)LENGTH(threads) && !sem_init(&parked, 0, 0));
    REPEAT (count)
        REQUIRE(!pthread_create(&threads[repeat], NULL, run, NULL));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = park}, NULL);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = check_round, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        lines++;
        long held = strcmp(line, "park\n") == 0 ? count : 0;
        REPEAT (held)
            pthread_kill(threads[repeat], SIGUSR1);
        REPEAT (held)
            while (sem_wait(&parked))
                continue;
        printf("%llu\n", (unsigned long long)__atomic_load_n(&rounds, __ATOMIC_RELAXED));
    }
    _exit(0);
}
