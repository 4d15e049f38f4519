/* Works, and then dies or waits for the test to do something to it or to the recorder. */
#include "signals.h"

#include <pthread.h>

BUSY_FUNCTION(early)
BUSY_FUNCTION(late)
BUSY_FUNCTION(tidy_up)

TRACED void *work_early(void *unused)
{
    REPEAT (12345)
        early();
    return unused;
}

TRACED void meet_end(const char *how)
{
    static int *volatile nowhere;
    sleep_ms(50);
    if (!strcmp(how, "segv"))
        *nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference)
    if (!strcmp(how, "illegal"))
        __builtin_trap();
    if (!strcmp(how, "breakpoint"))
        __asm__ volatile("int3");
    if (!strcmp(how, "abort"))
        abort();
    if (!strcmp(how, "kill"))
        raise(SIGKILL);
    _exit(42);
}

static pthread_barrier_t worked;

TRACED void *work_and_block(void *unused)
{
    work_early(NULL);
    pthread_barrier_wait(&worked);
    pause();
    return unused;
}

TRACED void die(void)
{
    pthread_t thread;
    pthread_barrier_init(&worked, NULL, 2);
    REQUIRE(!pthread_create(&thread, NULL, work_and_block, NULL));
    work_early(NULL);
    pthread_barrier_wait(&worked);
    meet_end(arguments[2]);
    BARRIER();
}

TRACED void announce(void)
{
    work_early(NULL);
    printf("ready %d\n", getpid());
}

TRACED void *work_late(void *unused)
{
    REPEAT (3000000)
        late();
    return unused;
}

TRACED void farewell(void)
{
    puts("finished");
}

/* After a line of input, does everything that involves the recorder. */
TRACED void serve(void)
{
    pthread_t thread;
    announce();
    REQUIRE(getchar() == '\n');
    REQUIRE(!pthread_create(&thread, NULL, work_late, NULL));
    pthread_join(thread, NULL);
    work_late(NULL);
    pid_t child = fork();
    if (!child)
        execl(arguments[0], arguments[0], "farewell", NULL);
    REQUIRE(reap(child) == 0);
}

static volatile sig_atomic_t interrupts;

TRACED void note_interrupt(int number)
{
    interrupts += number == SIGINT;
}

/* Many programs take a second interrupt as an order to stop tidying up. */
TRACED void shut_down_slowly(void)
{
    on_signal(SIGINT, note_interrupt, 0);
    announce();
    while (!interrupts)
        sleep_ms(5);
    sleep_ms(500);
    tidy_up();
    printf("interrupts %d\n", interrupts);
}

TRACED void leave_daemon(void)
{
    REQUIRE(!daemon(1, 1));
    announce();
    REQUIRE(getchar() == '\n');
    work_late(NULL);
    farewell();
}

MAIN(SCENARIO(die), SCENARIO(serve), SCENARIO(farewell), SCENARIO(shut_down_slowly),
     SCENARIO(leave_daemon))
