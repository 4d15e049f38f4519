/* Rank 1 crashes once rank 0 has sent to it. With an argument, it calls MPI_Abort. */
#include <mpi.h>
#include <signal.h>

static __attribute__((noinline)) int fail(int number)
{
    return raise(number) + 1;
}

int main(int argc, char **argv)
{
    int rank = 0, number = SIGKILL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank) {
        MPI_Recv(&number, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return argc > 1 ? MPI_Abort(MPI_COMM_WORLD, 1) : fail(number) + 1;
    }
    MPI_Send(&number, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
