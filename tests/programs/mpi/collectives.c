/* Three ranks join each kind of collective once. Arguments that do not count are invalid. */
#include <mpi.h>
#include <stddef.h>

static int out[64], in[64];

int main(int argc, char **argv)
{
    const int counts[] = {1, 2, 3}, offsets[] = {0, 8, 16};
    MPI_Datatype none = MPI_DATATYPE_NULL, types[] = {MPI_INT, MPI_SHORT, MPI_CHAR};
    MPI_Comm comm, line, half, bridge;
    MPI_Request request;
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    int own = 2 - rank, is_root = own == 0;
    MPI_Bcast(out, 2, MPI_INT, 0, comm);
    MPI_Reduce(is_root ? MPI_IN_PLACE : out, in, 3, MPI_INT, MPI_SUM, 0, comm);
    MPI_Iallreduce(out, in, 2, MPI_DOUBLE, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Gather(out, 2, MPI_INT, in, 2, is_root ? MPI_INT : none, 0, comm);
    MPI_Gatherv(is_root ? MPI_IN_PLACE : out, counts[own], is_root ? none : MPI_INT, in,
                is_root ? counts : NULL, offsets, MPI_INT, 0, comm);
    MPI_Scatterv(out, is_root ? counts : NULL, offsets, MPI_INT, in, counts[own], MPI_INT, 0, comm);
    MPI_Allgatherv(MPI_IN_PLACE, 0, none, in, counts, offsets, MPI_INT, comm);
    MPI_Alltoall(out, 2, MPI_INT, in, 2, MPI_INT, comm);
    MPI_Alltoallw(out, counts, offsets, types, in, (int[]){own + 1, own + 1, own + 1}, offsets,
                  (MPI_Datatype[]){types[own], types[own], types[own]}, comm);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, comm);

    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){3}, (int[]){1}, 0, &line);
    MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, line);

    MPI_Comm_split(MPI_COMM_WORLD, rank == 1, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank != 1, 0, &bridge);
    MPI_Scatter(out, 5, MPI_INT, in, 5, MPI_INT, (int[]){MPI_PROC_NULL, 1, MPI_ROOT}[rank], bridge);
    return MPI_Finalize();
}
