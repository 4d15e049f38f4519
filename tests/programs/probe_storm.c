/* Data probes in three threads, which a timer's handler interrupts with its own. Now and then it
 * hits enough of them to leave the block that the interrupted one has its records in. */
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include <nanospan/probe.h>

static long signals, hits;
static __thread void *volatile caller_of_work;

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): backtrace is safe after its first call. */
static void check_unwinding(void)
{
    void *frames[16];
    int count = backtrace(frames, 16);
    while (count && frames[count - 1] != caller_of_work)
        count--;
    if (caller_of_work && !count)
        abort();
}

static void on_signal(int number)
{
    (void)number;
    long n = __atomic_add_fetch(&signals, 1, __ATOMIC_RELAXED);
    for (long i = n % 8 ? 1 : 300; i; i--) {
        __atomic_add_fetch(&hits, 1, __ATOMIC_RELAXED);
        NSP_PROBE_DATA(signalled, n, -n, 7);
    }
    check_unwinding();
}

/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

__attribute__((noinline)) static void *work(void *unused)
{
    caller_of_work = __builtin_return_address(0);
    for (long n = 0; n < 20000; n++) {
        NSP_PROBE_DATA(worked, n, n + 1, n + 2);
        if (n % 7 == 0) /* So that blocks end with any amount of room. */
            NSP_PROBE(rested);
    }
    caller_of_work = NULL;
    return unused;
}

int main(void)
{
    pthread_t threads[2];
    signal(SIGALRM, on_signal);
    on_signal(0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    work(NULL);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", hits);
    return 0;
}
