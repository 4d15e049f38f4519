/* Threads of two ranks exchange messages at once, on communicators that they make at once. */
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>

enum {
    THREADS = 3,
    ROUNDS = 10,
    BATCH = 50
};

static MPI_Comm parents[THREADS];
static int other;

static void *exchange(void *argument)
{
    int thread = (int)(intptr_t)argument;
    MPI_Comm comm;
    MPI_Comm_dup(parents[thread], &comm);
    for (int round = 0; round < ROUNDS; round++) {
        char out[BATCH + THREADS] = {0}, in[BATCH][BATCH + THREADS];
        MPI_Request requests[2 * BATCH];
        for (int i = 0; i < BATCH; i++) {
            MPI_Irecv(in[i], sizeof *in, MPI_CHAR, MPI_ANY_SOURCE, 0, comm, &requests[i]);
            MPI_Isend(out, thread + i, MPI_CHAR, other, 0, comm, &requests[BATCH + i]);
        }
        MPI_Waitall(2 * BATCH, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Comm_free(&comm);
    return NULL;
}

int main(int argc, char **argv)
{
    int level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &other);
    other = 1 - other;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
    for (intptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, exchange, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return MPI_Finalize() || level != MPI_THREAD_MULTIPLE;
}
