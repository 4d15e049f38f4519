/* To be attached to. Told to `park`, it leaves a signal handler waiting at each instruction that a
 * traced call runs outside the program, with a thread for each. Told anything else, it lets them
 * return, and then each of those threads calls `second`. It answers with how many they are. */
#include "program.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <ucontext.h>

enum {
    TRAP_FLAG = 0x100,
    MOST_THREADS = 200,
    CALLS = 10,
};

extern const char __executable_start[], etext[];
static sem_t settled, released, finished;
static bool has_parked;
static __thread long steps_left;

BUSY_FUNCTION(first)
BUSY_FUNCTION(second)

static void take(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        continue;
}

static void on_step(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    const char *ip = (const char *)saved[REG_RIP];
    if ((ip >= __executable_start && ip < etext) || steps_left--)
        return;
    saved[REG_EFL] &= ~TRAP_FLAG;
    has_parked = true;
    sem_post(&settled);
    take(&released);
}

static void *run(void *steps)
{
    first(); /* So that the thread has its block. */
    steps_left = (long)steps;
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    first();
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~TRAP_FLAG);
    if (steps_left >= 0) {
        sem_post(&settled);
        return NULL;
    }
    REPEAT (CALLS)
        second();
    sem_post(&finished);
    for (;;)
        pause();
}

static long park(void)
{
    for (long count = 0;; count++) {
        has_parked = false;
        REQUIRE(count < MOST_THREADS && !pthread_create(&(pthread_t){0}, NULL, run, (void *)count));
        take(&settled);
        if (!has_parked)
            return count;
    }
}

static void release(long count)
{
    second();
    REPEAT (count)
        sem_post(&released);
    REPEAT (count)
        take(&finished);
    second();
}

int main(void)
{
    sem_init(&settled, 0, 0);
    sem_init(&released, 0, 0);
    sem_init(&finished, 0, 0);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    long count = 0;
    for (char line[16]; fgets(line, sizeof line, stdin); printf("%ld\n", count))
        if (!strcmp(line, "park\n"))
            count = park();
        else
            release(count);
    return 0;
}
