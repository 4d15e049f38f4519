/* Each rank passes one number on. With -DLIBRARY it has no main, and with -DDRIVER nothing else.
 * With -DOPENS too, it opens the library that it is given. */
#include <dlfcn.h>
#include <stdio.h>

#define KEEP __attribute__((noinline))

int solve(void);

#ifndef DRIVER

#include <mpi.h>

static KEEP int compute(int rank)
{
    for (volatile int i = 0; i < 10; i++)
        continue;
    return rank + 1;
}

static KEEP int pass_on(int number, int rank, int size)
{
    MPI_Sendrecv_replace(&number, 1, MPI_INT, (rank + 1) % size, 5, (rank + size - 1) % size, 5,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return number;
}

KEEP int solve(void)
{
    int rank = 0, size = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int number = pass_on(compute(rank), rank, size);
    if (!rank)
        printf("%d, ticks %d\n", number, MPI_Wtick() > 0 && MPI_Wtick() < 1);
    return MPI_Finalize() + !number;
}

#endif

#ifndef LIBRARY

int main(int argc, char **argv)
{
#ifdef OPENS
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    int (*entry)(void) = library ? (int (*)(void))dlsym(library, "solve") : NULL;
    return !entry || entry();
#else
    (void)argc, (void)argv;
    return solve() != 0;
#endif
}

#endif
