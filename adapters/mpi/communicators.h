/* Gives each communicator an id that all its members arrive at alone. The adapter sends no message,
 * so it does not matter if some ranks are not recorded. */
#pragma once

#include "adapters/handles.h"
#include "adapters/mpi/job.h"

struct communicator {
    struct handled handled;
    int64_t id;
    int64_t holders;  /* 0 for those that are never freed. */
    int64_t children; /* Calls that have made a communicator from it. */
    uint64_t members; /* A hash of their world ranks. */
    int rank, size;   /* In the local group. */
    int side;         /* As the trace has it. */
    int peers;        /* The size of the group that ranks in calls refer to. */
    int *world_ranks; /* Theirs; NULL if they are the same. */
};

/* Its size is 0 unless MPI has started. */
extern struct communicator world;

void communicators_start(void);
void communicators_stop(void);

/* Never NULL: one that is not valid has no peers. communicator_release must follow. */
struct communicator *communicator_find(MPI_Comm handle);

static inline struct communicator *communicator_hold(MPI_Comm handle)
{
    return handle == job.world ? &world : communicator_find(handle);
}

static inline struct communicator *communicator_share(struct communicator *communicator)
{
    if (__atomic_load_n(&communicator->holders, __ATOMIC_RELAXED))
        add(&communicator->holders, 1);
    return communicator;
}

static inline void communicator_release(struct communicator *communicator)
{
    if (communicator != &world && __atomic_load_n(&communicator->holders, __ATOMIC_RELAXED) &&
        !add(&communicator->holders, -1)) {
        free(communicator->world_ranks);
        free(communicator);
    }
}

/* A world rank, or what stands for one in a trace. */
static inline int peer_of(const struct communicator *communicator, int rank)
{
    if ((unsigned)rank >= (unsigned)communicator->peers)
        return rank == MPI_ANY_SOURCE && communicator->peers ? NSP_ANY : NSP_NOBODY;
    return communicator->world_ranks ? communicator->world_ranks[rank] : rank;
}

/* Each follows a call that has made `handle`. All members of the parent take part in the first two,
 * and only the new one's members in the third. A copy need not be usable yet. */
void communicator_derive(struct communicator *parent, MPI_Comm handle);
void communicator_copy(struct communicator *parent, uint64_t handle);
void communicator_form(struct communicator *parent, int tag, MPI_Comm handle);

/* A window, a file and a persistent collective each get a copy under their own handle, since their
 * calls have an order of their own. This is as communicator_find. */
struct communicator *communicator_of_object(uint64_t handle);

void communicator_forget(uint64_t handle);
