/* Two threads that never leave a loop, in which each run of the inner ones has 7 iterations. Build
 * it with -fno-tree-ch. It answers each line of its input with the rounds made so far. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define KEEP __attribute__((noipa))

static volatile long rounds;
static volatile long seven = 7;

KEEP long inner(void)
{
    long sum = 0, i = 0;
    do
        sum += seven;
    while (++i < seven);
    return sum;
}

KEEP void *forever(void *unused)
{
    for (;;) {
        long i = 0;
        while (++i < seven)
            __asm__ volatile("" : "+r"(i));
        if (inner() != 49)
            abort();
        rounds++;
        for (long pause = 0; pause < 20000; pause++) /* Or the recorder would drop events. */
            __asm__ volatile("");
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    for (int i = 0; i < 2; i++)
        pthread_create(&thread, NULL, forever, NULL);
    puts("ready");
    fflush(stdout);
    for (int c; (c = getchar()) != EOF; fflush(stdout))
        if (c == '\n')
            printf("%ld\n", rounds);
    return 0;
}
