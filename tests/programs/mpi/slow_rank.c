/* A ring in which one rank does more work. Most ranks feel that only through their neighbours.
 * Usage: slow_rank RANK ROUNDS [send|isend|probe|poll|allreduce|persistent|fence|file] */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;
static MPI_Request persistent;
static MPI_Win window;
static MPI_File file;

/* It sleeps, so that the ranks need not have a CPU each. */
__attribute__((noinline)) static void work(int milliseconds)
{
    usleep(1000 * milliseconds);
}

__attribute__((noinline)) static void exchange(const char *how)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, done = 0;
    double out = rank, in;
    MPI_Request requests[2];
    if (!strcmp(how, "allreduce")) {
        MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else if (!strcmp(how, "persistent")) {
        MPI_Start(&persistent);
        MPI_Wait(&persistent, MPI_STATUS_IGNORE);
    } else if (!strcmp(how, "fence")) {
        MPI_Win_fence(0, window);
    } else if (!strcmp(how, "file")) {
        MPI_File_write_at_all(file, rank * (MPI_Offset)sizeof out, &out, 1, MPI_DOUBLE,
                              MPI_STATUS_IGNORE);
    } else if (!strcmp(how, "isend") || !strcmp(how, "poll")) {
        MPI_Irecv(&in, 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(&out, 1, MPI_DOUBLE, next, 7, MPI_COMM_WORLD, &requests[1]);
        while (*how == 'p' && !done)
            MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else {
        MPI_Send(&out, 1, MPI_DOUBLE, next, 7, MPI_COMM_WORLD);
        if (!strcmp(how, "probe"))
            MPI_Probe(previous, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(&in, 1, MPI_DOUBLE, previous, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void prepare(const char *how)
{
    static double *cell;
    if (!strcmp(how, "fence"))
        MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&cell, &window);
    if (!strcmp(how, "file"))
        MPI_File_open(MPI_COMM_WORLD, "shared", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                      &file);
#if MPI_VERSION >= 4
    static double sum;
    if (!strcmp(how, "persistent"))
        MPI_Allreduce_init(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &persistent);
#endif
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int slow = (int)strtol(argv[1], NULL, 10), rounds = (int)strtol(argv[2], NULL, 10);
    const char *how = argc > 3 ? argv[3] : "send";
    prepare(how);
    double start = MPI_Wtime(), planted = 0;
    /* On a busy machine it goes on, until the planted delay outweighs all others. */
    for (int milliseconds = 40, goes_on = 1; goes_on; milliseconds *= 2) {
        MPI_Barrier(MPI_COMM_WORLD);
        for (int round = 0; round < rounds; round++) {
            work(rank == slow ? milliseconds : 1);
            exchange(how);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        planted += rounds * milliseconds / 1e3;
        goes_on = planted < 0.8 * (MPI_Wtime() - start);
        MPI_Bcast(&goes_on, 1, MPI_INT, slow, MPI_COMM_WORLD);
    }
    if (window)
        MPI_Win_free(&window);
    if (file)
        MPI_File_close(&file);
    if (persistent)
        MPI_Request_free(&persistent);
    MPI_Finalize();
}
