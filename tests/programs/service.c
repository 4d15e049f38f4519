/* A service with a few slow requests and a bad end, for the flight recorder and for replay. */
#include "program.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

static sem_t waiting;
static int *volatile nowhere;

BUSY_FUNCTION(warm_up)
BUSY_FUNCTION(look_up)

TRACED void stall(long milliseconds)
{
    sleep_ms(milliseconds);
}

TRACED void handle(long milliseconds)
{
    look_up();
    if (milliseconds)
        stall(milliseconds);
    BARRIER();
}

TRACED void wait_for_work(void)
{
    sem_post(&waiting);
    pause();
    BARRIER();
}

TRACED void *idler(void *unused)
{
    wait_for_work();
    return unused;
}

TRACED void start_up(void)
{
    pthread_t thread;
    sem_init(&waiting, 0, 0);
    REQUIRE(pthread_create(&thread, NULL, idler, NULL) == 0);
    sem_wait(&waiting);
    warm_up();
    sleep_ms(500);
}

TRACED void slow_twice(void)
{
    start_up();
    REPEAT (2) {
        handle(0);
        handle(200);
        handle(0);
        sleep_ms(300);
    }
    puts("served");
}

/* Until its input ends. */
TRACED void on_demand(void)
{
    start_up();
    handle(0);
    puts("ready");
    while (getchar() != EOF)
        continue;
}

TRACED void poke(void)
{
    *nowhere = 1;
}

TRACED void corrupt(void)
{
    poke();
    BARRIER();
}

TRACED void crash(void)
{
    start_up();
    handle(0);
    corrupt();
    BARRIER();
}

/* As when a core is dumped, the end comes long after the last call. */
TRACED void slow_death(void)
{
    start_up();
    handle(0);
    sleep_ms(700);
    raise(SIGKILL);
}

/* Exits while its threads are still starting. */
TRACED void hasty(void)
{
    pthread_t thread;
    sem_init(&waiting, 0, 0);
    REPEAT (20000)
        look_up();
    REPEAT (6)
        REQUIRE(pthread_create(&thread, NULL, idler, NULL) == 0);
    _exit(0);
}

TRACED void child_crash(void)
{
    pid_t child = fork();
    if (!child)
        crash();
    printf("%d\n", reap(child));
    sleep_ms(700);
    handle(0);
}

/* Its threads vanish, but nothing crashed. */
TRACED void replace(void)
{
    start_up();
    execl("/bin/true", "true", NULL);
}

TRACED unsigned tick(unsigned value)
{
    BARRIER();
    return value + 1;
}

/* No hook reads the clock from its entry to its exit. */
TRACED void spin(void)
{
    unsigned value = 0;
    REPEAT (30000000)
        value = tick(value);
    BARRIER();
}

TRACED void naps(void)
{
    REPEAT (2000)
        usleep(1);
    BARRIER();
}

TRACED void busy(void)
{
    REPEAT (4000000)
        handle(0);
}

MAIN(SCENARIO(slow_twice), SCENARIO(on_demand), SCENARIO(crash), SCENARIO(child_crash),
     SCENARIO(replace), SCENARIO(busy), SCENARIO(spin), SCENARIO(naps), SCENARIO(slow_death),
     SCENARIO(hasty))
