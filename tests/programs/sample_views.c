/* Spends CPU time in inlined code, in a recursion deeper than a row of a viewer, and in a thread
 * that also sleeps. */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

enum {
    DEPTH = 300,
    CPU_MS = 40,
};

static volatile unsigned sink = 1;

__attribute__((always_inline)) static inline void mix(void)
{
    for (int i = 0; i < 100000; i++)
        sink = sink % 1000003 + 7;
}

__attribute__((noinline)) static long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

__attribute__((noinline)) static void spin(void)
{
    for (long end = cpu_ms() + CPU_MS; cpu_ms() < end;)
        mix();
}

/* Too large for a trace to keep. */
__attribute__((noinline)) static void bulky(void)
{
    for (long end = cpu_ms() + CPU_MS; cpu_ms() < end;)
        __asm__ volatile(".fill 400000, 1, 0x90");
}

__attribute__((noinline)) static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        spin();
    sink++;
}

static void *worker(void *unused)
{
    spin();
    usleep(30000);
    spin();
    return unused;
}

int main(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, worker, NULL))
        return 1;
    descend(DEPTH);
    bulky();
    spin();
    return pthread_join(thread, NULL);
}
