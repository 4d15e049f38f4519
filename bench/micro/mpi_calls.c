/* mpi_calls KIND ROUNDS: one rank calls MPI, and prints the CPU time of each call. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double thread_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Each returns how many calls it made. */

static int plain(MPI_Comm comm)
{
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    return 1;
}

static int collective(MPI_Comm comm)
{
    double one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    return 1;
}

static int exchange(MPI_Comm comm)
{
    int out = 1, in = 0;
    MPI_Sendrecv(&out, 1, MPI_INT, 0, 0, &in, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    return 1;
}

static int requests(MPI_Comm comm)
{
    int out = 1, in = 0;
    MPI_Request both[2];
    MPI_Status statuses[2];
    MPI_Irecv(&in, 1, MPI_INT, 0, 0, comm, &both[0]);
    MPI_Isend(&out, 1, MPI_INT, 0, 0, comm, &both[1]);
    MPI_Waitall(2, both, statuses);
    return 3;
}

static int pair(MPI_Comm comm)
{
    int out = 1, in = 0;
    MPI_Send(&out, 1, MPI_INT, 0, 0, comm); /* Open MPI buffers it. */
    MPI_Recv(&in, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    return 2;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(MPI_Comm comm);
    } kinds[] = {{"plain", plain},       {"collective", collective},
                 {"exchange", exchange}, {"requests", requests},
                 {"pair", pair},         {0}};
    size_t kind = 0;
    while (argc == 3 && kinds[kind].name && strcmp(kinds[kind].name, argv[1]) != 0)
        kind++;
    if (argc != 3 || !kinds[kind].name)
        return 2;
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm); /* The world itself would need no look-up. */
    long calls = 0;
    double start = thread_ns();
    for (long round = strtol(argv[2], NULL, 10); round > 0; round--)
        calls += kinds[kind].run(comm);
    fprintf(stderr, "each_ns %.2f\n", (thread_ns() - start) / (double)calls);
    return MPI_Finalize();
}
