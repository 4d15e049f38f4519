#include "adapters/mpi/job.h"

#include "adapters/mpi/communicators.h"

THREAD_LOCAL struct guard guard;
struct job job = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* An error handler may have left it by a throw or a longjmp. */
bool is_nested(void *const *frame)
{
    if ((uintptr_t)frame < (uintptr_t)guard.frame && *guard.frame == guard.return_address)
        return true;
    NSP_SPAN_ABANDON();
    return false;
}

#define DEFINE_HELPER(Name) NSP_ORIGINAL(PMPI_##Name, PMPI_##Name);
HELPERS(DEFINE_HELPER)

#ifdef OPEN_MPI

NSP_ORIGINAL(PMPI_Comm_f2c, PMPI_Comm_f2c);
NSP_ORIGINAL(PMPI_Type_f2c, PMPI_Type_f2c);

/* Its constants are the addresses of its variables, but those of mpif.h are numbers. */
static bool find_constants(void)
{
    if (!ASK(Comm_f2c) || !ASK(Type_f2c))
        return false;
    job.world = ASK(Comm_f2c)(0);
    job.null_communicator = ASK(Comm_f2c)(2);
    job.null_type = ASK(Type_f2c)(0);
    return true;
}

#else

static bool find_constants(void)
{
    job.world = MPI_COMM_WORLD;
    job.null_communicator = MPI_COMM_NULL;
    job.null_type = MPI_DATATYPE_NULL;
    return true;
}

#endif

static void start(void)
{
#define HAS_HELPER(Name) ASK(Name) &&
    job.was_started = true;
    if (!(HELPERS(HAS_HELPER) find_constants())) {
        NSP_NOTE("MPI is linked in without the functions that describe its messages, so they are "
                 "not recorded; link its shared library, or all of its archive");
        return;
    }
    int level = MPI_THREAD_MULTIPLE;
    ASK(Query_thread)(&level);
    job.has_threads = level == MPI_THREAD_MULTIPLE;
    job.is_running = true;
    communicators_start();
}

WRAP(Init, Init, (int *argc, char ***argv), (argc, argv), {
    NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, "MPI_Init");
    result = call(argc, argv);
    if (result == MPI_SUCCESS)
        start();
})

WRAP(Init_thread, Init_thread, (int *argc, char ***argv, int required, int *provided),
     (argc, argv, required, provided), {
         NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, "MPI_Init_thread");
         result = call(argc, argv, required, provided);
         if (result == MPI_SUCCESS)
             start();
     })

/* Hydra then kills all ranks alike. */
WRAP(Abort, Abort, (MPI_Comm comm, int code), (comm, code), {
    NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, "MPI_Abort");
    NSP_NOTE("the program called MPI_Abort");
    result = call(comm, code);
})

WRAP(Finalize, Finalize, (void), (), {
    NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, "MPI_Finalize");
    NSP_FIRE(NSP_TELLS_END, "mpi:end", "rank", (int64_t)world.rank);
    if (job.is_running)
        communicators_stop();
    job.is_running = false;
    result = call();
})
