/* idle_threads [THREADS]: each thread makes one call and then waits, while the main thread prints
 * its pid and waits for its standard input to close. */
#include <pthread.h>
#include <unistd.h>

#include "workload.h"

static pthread_barrier_t barrier;

CALLED void *idle(void *unused)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(int argc, char **argv)
{
    long count = count_argument(argc, argv, 1, 1000);
    pthread_t *threads = allocate((size_t)(count + 1) * sizeof *threads);
    pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, idle, NULL))
            die("cannot create a thread");

    pthread_barrier_wait(&barrier);
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    pthread_barrier_wait(&barrier);

    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    return 0;
}
