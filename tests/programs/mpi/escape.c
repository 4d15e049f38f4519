/* An error handler leaves MPI_Send by a longjmp, and a callback of MPI's calls MPI. */
#include <mpi.h>
#include <setjmp.h>

static jmp_buf way_out;

static void escape(MPI_Comm *comm, int *error, ...)
{
    (void)comm, (void)error;
    longjmp(way_out, 1);
}

static int call_back(MPI_Comm comm, int key, void *value, void *state)
{
    (void)value, (void)state;
    return MPI_Comm_size(comm, &key);
}

static __attribute__((noinline)) int deeper(void)
{
    volatile char room[512] = {0};
    return MPI_Barrier(MPI_COMM_WORLD) + room[0];
}

int main(int argc, char **argv)
{
    MPI_Errhandler handler;
    int key = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_errhandler(escape, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    if (!setjmp(way_out))
        MPI_Send(&key, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    deeper();
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call_back, &key, &key);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &key);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    return MPI_Finalize();
}
