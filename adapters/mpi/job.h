/* What is known of MPI once it has started, and the functions of it that the adapter calls. */
#pragma once

#include <pthread.h>

#include "adapters/mpi/wrapper.h"

#define HELPERS(X)                                                                                 \
    X(Cartdim_get)                                                                                 \
    X(Comm_group)                                                                                  \
    X(Comm_remote_group)                                                                           \
    X(Comm_test_inter)                                                                             \
    X(Dist_graph_neighbors_count)                                                                  \
    X(Error_class)                                                                                 \
    X(Graph_neighbors_count)                                                                       \
    X(Group_free)                                                                                  \
    X(Group_rank)                                                                                  \
    X(Group_size)                                                                                  \
    X(Group_translate_ranks)                                                                       \
    X(Query_thread)                                                                                \
    X(Topo_test)                                                                                   \
    X(Type_size_x)

#define DECLARE_HELPER(Name) extern NSP_ORIGINAL(PMPI_##Name, PMPI_##Name);
HELPERS(DECLARE_HELPER)
#define ASK(Name) nsp_original_PMPI_##Name

/* Written only while MPI starts and ends. */
extern struct job {
    bool was_started, is_running;
    bool has_threads; /* They may call at once, so the tables need `lock`. */
    MPI_Comm world, null_communicator;
    MPI_Datatype null_type;
    pthread_mutex_t lock;
} job;

static inline void lock(void)
{
    if (job.has_threads)
        pthread_mutex_lock(&job.lock);
}

static inline void unlock(void)
{
    if (job.has_threads)
        pthread_mutex_unlock(&job.lock);
}

/* Returns the sum. */
static inline int64_t add(int64_t *counter, int64_t amount)
{
    return job.has_threads ? __atomic_add_fetch(counter, amount, __ATOMIC_ACQ_REL)
                           : (*counter += amount);
}

/* An argument that the call is about to refuse must not raise its error here. */
static inline int64_t bytes_of(int64_t count, MPI_Datatype type)
{
    MPI_Count size = 0;
    if (count > 0 && job.is_running && type && type != job.null_type)
        ASK(Type_size_x)(type, &size);
    return (int64_t)((uint64_t)count * (uint64_t)size);
}
