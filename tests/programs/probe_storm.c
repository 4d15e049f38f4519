/* Data probes in three threads, which a timer's handler interrupts with its own. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

#include <nanospan/probe.h>

static long signals;

static void on_signal(int number)
{
    (void)number;
    long n = __atomic_add_fetch(&signals, 1, __ATOMIC_RELAXED);
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it takes a builtin for a call. */
    NSP_PROBE_DATA(signalled, n, -n, 7);
}

static void *work(void *unused)
{
    for (long n = 0; n < 20000; n++)
        NSP_PROBE_DATA(worked, n, n + 1, n + 2);
    return unused;
}

int main(void)
{
    pthread_t threads[2];
    signal(SIGALRM, on_signal);
    on_signal(0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 30}, {0, 30}}, NULL);
    work(NULL);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", signals);
    return 0;
}
