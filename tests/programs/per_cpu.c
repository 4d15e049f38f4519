/* Threads share one CPU's data through restartable sequences, and lose nothing. */
#include "program.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/rseq.h>
#include <sys/time.h>

enum {
    THREADS = 3,
    EACH = 60000,
};

static long count __attribute__((used));
static long items[2 * THREADS * EACH] __attribute__((used));
static long total;

/* Stores the item past the top, and then commits it by moving the top. */
TRACED void push(long item)
{
    __asm__ volatile(".pushsection .data; .balign 32; 1: .long 0, 0; .quad 2f, 3f - 2f, 4f;"
                     ".popsection; jmp 4f; .long %c[signature];"
                     "4: lea 1b(%%rip), %%rax; mov %%rax, %%fs:8(%[area]);"
                     "2: mov count(%%rip), %%r11; lea items(%%rip), %%rax;"
                     "pause; mov %[item], (%%rax,%%r11,8); inc %%r11; mov %%r11, count(%%rip); 3:"
                     :
                     : [area] "r"(__rseq_offset), [item] "r"(item), [signature] "i"(RSEQ_SIG)
                     : "rax", "r11", "memory", "cc");
    __atomic_fetch_add(&total, item, __ATOMIC_RELAXED);
}

static void on_alarm(int number)
{
    if (count < (long)LENGTH(items) / 2)
        push(number);
}

static void *fill(void *item)
{
    REPEAT (EACH)
        push((long)item);
    return NULL;
}

int main(void)
{
    if (!__rseq_size)
        return 77;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    REQUIRE(signal(SIGALRM, on_alarm) != SIG_ERR);
    REQUIRE(setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL) == 0);
    pthread_t threads[THREADS];
    REPEAT (THREADS)
        REQUIRE(!pthread_create(&threads[repeat], NULL, fill, (void *)(1000 + repeat)));
    fill((void *)1);
    REPEAT (THREADS)
        pthread_join(threads[repeat], NULL);
    REQUIRE(signal(SIGALRM, SIG_IGN) != SIG_ERR);
    REPEAT (count)
        total -= items[repeat];
    REQUIRE(count >= (THREADS + 1L) * EACH && total == 0);
    return 0;
}
