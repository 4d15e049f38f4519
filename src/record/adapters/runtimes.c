#include "record/adapters/runtimes.h"

#include "base/memory.h"

#define MPI_CALLS "MPI_[A-Z][a-z]* mpi_*_ mpi_*_f08* _ZN3MPI* _ZNK3MPI*"

const struct nsp_runtime nsp_runtimes[] = {
    {.title = "Open MPI",
     .adapter = "openmpi",
     .package = "libopenmpi-dev",
     .libraries = "libmpi.so.40* libmpi_mpifh*.so.40* libmpi_usempi*.so.40*",
     .plugins = "mca_* libmca_* libmpi_cxx.* libompi*",
     .marker = "ompi_mpi_init",
     .callees = MPI_CALLS},
    {.title = "MPICH",
     .adapter = "mpich",
     .package = "libmpich-dev",
     .libraries = "libmpich.so.12* libmpichfort.so.12* libmpi.so.12* libmpifort.so.12*",
     .plugins = "libmpichcxx.* libmpicxx.*",
     .marker = "MPII_Init_thread",
     .callees = MPI_CALLS},
    {.title = "an MPI that has neither Open MPI's ABI nor MPICH's",
     .libraries = "libmpi.so*",
     .callees = MPI_CALLS},
};

const size_t nsp_runtime_count = NSP_LENGTH(nsp_runtimes);
