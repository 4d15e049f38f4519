/* Orders that are parsed on one thread and matched on another.
 *
 *     exchange ORDERS [NS]    NS more are spent in each order's risk check
 *
 * Every fourth order sells, every tenth is rejected at once, and one in the middle sleeps. */
#include <nanospan/probe.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>

struct order {
    int number, side;
};

static struct order slot;
static sem_t filled, emptied;
static int orders;

__attribute__((noipa)) static void spin(long ns)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < ns);
}

__attribute__((noipa)) static void match(const struct order *order)
{
    for (int fill = 0; fill <= order->number % 3; fill++) {
        spin(500);
        NSP_PROBE(fill);
    }
    if (order->number == orders / 2 + 1)
        nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
}

static void *work(void *unused)
{
    for (sem_wait(&filled); slot.number >= 0; sem_wait(&filled)) {
        NSP_TXN_RESUME(order, &slot);
        match(&slot);
        NSP_TXN_END(order);
        sem_post(&emptied);
    }
    return unused;
}

int main(int argc, char **argv)
{
    orders = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1000;
    long extra_ns = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    pthread_t worker;
    sem_init(&filled, 0, 0);
    sem_init(&emptied, 0, 0);
    pthread_create(&worker, NULL, work, NULL);
    for (int number = 0; number < orders; number++) {
        NSP_TXN_BEGIN(order);
        int side = number % 4 == 3;
        spin(1000);
        NSP_PROBE_DATA(parsed, number, side);
        if (number % 10 == 9) {
            NSP_TXN_END(order);
            continue;
        }
        spin(2000 + extra_ns);
        NSP_PROBE(checked);
        slot = (struct order){number, side};
        NSP_TXN_SUSPEND(order, &slot);
        sem_post(&filled);
        sem_wait(&emptied);
    }
    NSP_TXN_BEGIN(order); /* It never ends. */
    slot.number = -1;
    sem_post(&filled);
    return pthread_join(worker, NULL);
}
