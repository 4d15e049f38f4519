/* Tests a receive that cannot end yet, with only a loop between the tests. */
#include <mpi.h>

int main(int argc, char **argv)
{
    int in = 0, done = 0;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Irecv(&in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    for (int i = 0; i < 200000; i++)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Send(&done, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
