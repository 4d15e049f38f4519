#include "record/adapters/runtimes.h"

#include "base/memory.h"

#define MPI_CALLS "MPI_[A-Z][a-z]* mpi_*_ mpi_*_f08* _ZN3MPI* _ZNK3MPI*"
#define OPENMP_BODIES "*:omp_line_* *:omp_[0-9]* *._omp_fn.* *.omp_outlined*"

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
    {.title = "GNU OpenMP",
     .adapter = "gomp",
     .package = "build-essential",
     .libraries = "libgomp[-.]*",
     .marker = "gomp_team_start",
     .internals = "gomp_* GOMP_*",
     .callees = "GOMP_parallel* GOMP_teams_reg",
     .bodies = OPENMP_BODIES},
    {.title = "LLVM's OpenMP",
     .adapter = "ompt",
     .package = "libomp-dev",
     .libraries = "libomp[-.]* libiomp5[-.]*",
     .marker = "__kmp_fork_call",
     .internals = "__kmp* __ompt* _Z*__kmp* _Z*__ompt*",
     .callees = "__kmpc_fork_*",
     .bodies = OPENMP_BODIES},
    {.title = "CUDA",
     .adapter = "cuda",
     .package = "nvidia-cuda-toolkit",
     .libraries = "libcudart[-.]* libcuda.so* libcupti[-.]*",
     .marker = "__cudaRegisterFatBinary",
     .internals = "libcudart_static_* _ZN6cudart* __cuda[A-Z]*",
     .callees =
         "*__device_stub__* __cudaPushCallConfiguration __cudaLaunchKernel* cudaLaunch*Kernel* "
         "cudaGraphLaunch* cuLaunch*Kernel* cuGraphLaunch*"},
    {.title = "Extrae's API",
     .adapter = "extrae",
     .package = "build-essential",
     .libraries = "libseqtrace* lib*mpitrace* lib*omptrace* libpttrace* libcudatrace*",
     .marker = "Extrae_event",
     .exports = "Extrae_* extrae_*_"},
};

const size_t nsp_runtime_count = NSP_LENGTH(nsp_runtimes);
