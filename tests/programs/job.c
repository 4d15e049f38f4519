/* Signals that a job sends to itself and to its children. */
#include "program.h"

#include <signal.h>

static volatile sig_atomic_t received;

TRACED void count_signal(int number)
{
    (void)number;
    received++;
}

TRACED void signal_own_group(void)
{
    const int numbers[] = {SIGUSR1, SIGALRM, SIGRTMIN};
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        signal(numbers[i], count_signal);
        kill(0, numbers[i]);
    }
    sleep_ms(400);
    printf("received %d\n", received);
}

TRACED void suspend_self(void)
{
    raise(SIGTSTP);
    puts("resumed");
}

TRACED void nothing(void)
{
}

/* Some of the stops come while the recorder holds the child. One that stayed stopped would hang. */
TRACED void stop_and_continue_execs(void)
{
    REPEAT (100) {
        pid_t child = fork();
        if (!child)
            _exit(execl(arguments[0], arguments[0], "nothing", NULL));
        usleep(20 * repeat);
        kill(child, SIGSTOP);
        usleep(50);
        kill(child, SIGCONT);
        REQUIRE(reap(child) == 0);
    }
}

MAIN(SCENARIO(signal_own_group), SCENARIO(suspend_self), SCENARIO(nothing),
     SCENARIO(stop_and_continue_execs))
