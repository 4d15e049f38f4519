/* Short runs and crashes, for `dump`. */
#include "program.h"

#include <pthread.h>

struct node {
    struct node *next;
    volatile int value;
};

INLINED int value_of(const struct node *node)
{
    return node->value; /* The fault. NOLINT(clang-analyzer-core.NullDereference) */
}

INLINED int doubled(const struct node *node)
{
    return 2 * value_of(node);
}

TRACED int sum(const struct node *node, int count)
{
    int total = 0;
    for (; count; count--, node = node->next)
        total += doubled(node);
    return total;
}

static void brief(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%d\n", sum(&(struct node){NULL, 2}, 1));
}

/* Its branches do not compress. */
static void busy(void)
{
    uint64_t state = 1;
    REPEAT (10000000) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        if (state >> 63)
            BARRIER();
        else
            __asm__ volatile("nop");
    }
}

static void *fault(void *unused)
{
    busy();
    printf("%d\n", sum(&(struct node){NULL, 2}, 2));
    return unused;
}

static void crash(void)
{
    fault(NULL);
}

static void crash_in_thread(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, fault, NULL));
    for (;;)
        busy();
}

static void crash_on_waking(void)
{
    busy();
    sleep_ms(20);
    printf("%d\n", sum(&(struct node){NULL, 2}, 2));
}

static void crash_in_child(void)
{
    pid_t child = fork();
    if (!child)
        crash();
    reap(child);
    sleep_ms(300);
}

MAIN(SCENARIO(brief), SCENARIO(busy), SCENARIO(crash), SCENARIO(crash_in_thread),
     SCENARIO(crash_on_waking), SCENARIO(crash_in_child))
