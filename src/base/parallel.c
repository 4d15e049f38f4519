#include "base/parallel.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

#include "base/memory.h"

struct worker {
    void (*work)(void *item);
    void *item;
    pthread_t thread;
    bool started;
};

size_t nsp_parallel_pieces(size_t amount, size_t least)
{
    cpu_set_t cpus;
    size_t count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    count = NSP_MIN(count, NSP_MIN(amount / least, NSP_MOST_WORKERS));
    return count ? count : 1;
}

static void *run(void *argument)
{
    struct worker *worker = argument;
    worker->work(worker->item);
    return NULL;
}

void nsp_parallel_run(void (*work)(void *item), void *items, size_t count, size_t item_size)
{
    assert(count <= NSP_MOST_WORKERS);
    /* A new thread may otherwise queue behind its creator for longer than the work takes. */
    pthread_attr_t elsewhere;
    pthread_attr_init(&elsewhere);
    cpu_set_t cpus;
    if (count > 1 && sched_getaffinity(0, sizeof cpus, &cpus) == 0) {
        CPU_CLR(sched_getcpu(), &cpus);
        pthread_attr_setaffinity_np(&elsewhere, sizeof cpus, &cpus);
    }
    struct worker workers[NSP_MOST_WORKERS];
    for (size_t i = 0; i < count; i++) {
        workers[i] = (struct worker){.work = work, .item = (char *)items + i * item_size};
        workers[i].started =
            i && pthread_create(&workers[i].thread, &elsewhere, run, &workers[i]) == 0;
    }
    pthread_attr_destroy(&elsewhere);
    for (size_t i = 0; i < count; i++)
        if (workers[i].started)
            pthread_join(workers[i].thread, NULL);
        else
            run(&workers[i]);
}
