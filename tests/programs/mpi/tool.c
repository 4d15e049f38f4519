/* A PMPI tool, which counts one call. */
#include <mpi.h>
#include <stdio.h>

static int exchanges;

int MPI_Sendrecv_replace(void *buffer, int count, MPI_Datatype type, int to, int tag, int from,
                         int from_tag, MPI_Comm comm, MPI_Status *status)
{
    exchanges++;
    return PMPI_Sendrecv_replace(buffer, count, type, to, tag, from, from_tag, comm, status);
}

int MPI_Finalize(void)
{
    printf("the tool saw %d\n", exchanges);
    return PMPI_Finalize();
}
