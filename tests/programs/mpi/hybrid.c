/* Each of a rank's two OpenMP threads calls MPI in turn. */
#include <mpi.h>

int main(int argc, char **argv)
{
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
#pragma omp parallel num_threads(2)
#pragma omp critical
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
