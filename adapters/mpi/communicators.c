#include "adapters/mpi/communicators.h"

#include <string.h>

enum {
    ID_BITS = 48 /* So that ids stay exact in JSON. */
};

struct communicator world;
static struct communicator invalid = {.id = -1};

static struct {
    MPI_Group world_group;
    struct handles by_handle;
    struct handles formed; /* Of struct tally, by a hash of the members and the tag. */
} known;

struct tally {
    struct handled handled;
    uint64_t count;
};

/* The world ranks of a group, which it frees; NULL on failure. */
static int *list_members(MPI_Group group, int *size)
{
    ASK(Group_size)(group, size);
    int *ranks = calloc((size_t)*size + 1, sizeof *ranks);
    int *members = ranks ? calloc((size_t)*size + 1, sizeof *members) : NULL;
    for (int i = 0; members && i < *size; i++)
        ranks[i] = i;
    if (members)
        ASK(Group_translate_ranks)(group, *size, ranks, known.world_group, members);
    for (int i = 0; members && i < *size; i++)
        members[i] = members[i] == MPI_UNDEFINED ? NSP_OUTSIDER : members[i];
    free(ranks);
    ASK(Group_free)(&group);
    return members;
}

static uint64_t hash_members(const int *members, int size)
{
    uint64_t hash = 0;
    for (int i = 0; i < size; i++)
        hash = mix(hash, (uint64_t)members[i]);
    return hash;
}

/* All but its id; NULL on failure. */
static struct communicator *describe(MPI_Comm handle)
{
    int is_inter = 0;
    MPI_Group group;
    if (!job.is_running || !handle || handle == job.null_communicator ||
        ASK(Comm_test_inter)(handle, &is_inter) || ASK(Comm_group)(handle, &group))
        return NULL;
    struct communicator found = {.handled.handle = HANDLE(handle), .holders = 1};
    ASK(Group_rank)(group, &found.rank);
    found.world_ranks = list_members(group, &found.size);
    if (!found.world_ranks)
        return NULL;
    found.peers = found.size;
    found.members = hash_members(found.world_ranks, found.size);
    if (is_inter) {
        int first = found.world_ranks[0];
        free(found.world_ranks);
        if (ASK(Comm_remote_group)(handle, &group))
            return NULL;
        found.world_ranks = list_members(group, &found.peers);
        if (!found.world_ranks)
            return NULL;
        found.members += hash_members(found.world_ranks, found.peers);
        found.side = first < found.world_ranks[0] ? 1 : 2;
    }
    struct communicator *communicator = malloc(sizeof *communicator);
    if (communicator)
        *communicator = found;
    else
        free(found.world_ranks);
    return communicator;
}

static void announce(const struct communicator *communicator, int64_t parent)
{
    NSP_FIRE(NSP_TELLS_COMMUNICATOR, "mpi:communicator", "rank, size, id, parent, side",
             (int64_t)communicator->rank, (int64_t)communicator->size, communicator->id, parent,
             (int64_t)communicator->side);
}

void communicator_forget(uint64_t handle)
{
    lock();
    struct handled **at = handles_find(&known.by_handle, handle);
    struct communicator *communicator = (struct communicator *)*at;
    if (communicator)
        handles_remove(&known.by_handle, at);
    unlock();
    if (communicator)
        communicator_release(communicator);
}

/* Needs the lock. `origin` tells it from others that have the same members. */
static void enrol(struct communicator *communicator, uint64_t origin,
                  const struct communicator *parent)
{
    communicator->id = (int64_t)(mix(origin, communicator->members) >> (64 - ID_BITS) | 1);
    handles_add(&known.by_handle, &communicator->handled);
    announce(communicator, parent ? parent->id : communicator->id);
}

/* Needs the lock. Its members make those that have the same tag in the same order. */
static uint64_t next_origin(const struct communicator *communicator, int tag)
{
    uint64_t key = mix(communicator->members, (uint64_t)tag);
    struct tally *tally = (struct tally *)*handles_find(&known.formed, key);
    if (tally)
        return mix(key, ++tally->count);
    tally = calloc(1, sizeof *tally);
    if (tally) {
        tally->handled.handle = key;
        handles_add(&known.formed, &tally->handled);
    }
    return key;
}

static void adopt(struct communicator *parent, uint64_t handle, struct communicator *child)
{
    uint64_t origin = mix(mix(1, (uint64_t)parent->id), (uint64_t)add(&parent->children, 1));
    communicator_forget(handle);
    lock();
    if (child)
        enrol(child, origin, parent);
    unlock();
}

void communicator_derive(struct communicator *parent, MPI_Comm handle)
{
    adopt(parent, HANDLE(handle), describe(handle));
}

void communicator_copy(struct communicator *parent, uint64_t handle)
{
    size_t size = parent->world_ranks ? (size_t)parent->peers * sizeof *parent->world_ranks : 0;
    int *ranks = size ? malloc(size) : NULL;
    struct communicator *copy = parent->peers && (ranks || !size) ? malloc(sizeof *copy) : NULL;
    if (copy)
        *copy = (struct communicator){.handled.handle = handle,
                                      .holders = 1,
                                      .members = parent->members,
                                      .rank = parent->rank,
                                      .size = parent->size,
                                      .side = parent->side,
                                      .peers = parent->peers,
                                      .world_ranks =
                                          ranks ? memcpy(ranks, parent->world_ranks, size) : NULL};
    else
        free(ranks);
    adopt(parent, handle, copy);
}

void communicator_form(struct communicator *parent, int tag, MPI_Comm handle)
{
    struct communicator *communicator = describe(handle);
    communicator_forget(HANDLE(handle));
    lock();
    if (communicator)
        enrol(communicator, next_origin(communicator, tag), parent);
    unlock();
}

/* Needs the lock. */
static struct communicator *hold_known(uint64_t handle)
{
    struct handled *found = *handles_find(&known.by_handle, handle);
    return found ? communicator_share((struct communicator *)found) : NULL;
}

struct communicator *communicator_of_object(uint64_t handle)
{
    lock();
    struct communicator *found = hold_known(handle);
    unlock();
    return found ? found : &invalid;
}

struct communicator *communicator_find(MPI_Comm handle)
{
    static bool has_noted;
    if (!job.was_started && !__atomic_exchange_n(&has_noted, true, __ATOMIC_RELAXED))
        NSP_NOTE(
            "MPI was used without MPI_Init, as by a session, and those messages are not recorded");
    lock();
    struct communicator *found = hold_known(HANDLE(handle));
    unlock();
    struct communicator *unseen = found ? NULL : describe(handle); /* As MPI_COMM_SELF is. */
    if (!unseen)
        return found ? found : &invalid;
    lock();
    found = hold_known(HANDLE(handle));
    if (!found)
        enrol(communicator_share(unseen), next_origin(unseen, NSP_ANY), NULL);
    unlock();
    if (!found)
        return unseen;
    communicator_release(unseen);
    return found;
}

void communicators_start(void)
{
    ASK(Comm_group)(job.world, &known.world_group);
    ASK(Group_rank)(known.world_group, &world.rank);
    ASK(Group_size)(known.world_group, &world.size);
    world.peers = world.size;
    NSP_FIRE(NSP_TELLS_RANK, "mpi:rank", "rank, size", (int64_t)world.rank, (int64_t)world.size);
    announce(&world, world.id);
}

void communicators_stop(void)
{
    ASK(Group_free)(&known.world_group);
}

/* Another thread may be given the handle before the call returns. */
#define FREES(Name, name)                                                                          \
    WRAP(Name, Name, (MPI_Comm * comm), (comm), {                                                  \
        NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, NAME_OF(Name));                                           \
        if (comm)                                                                                  \
            communicator_forget(HANDLE(*comm));                                                    \
        result = call(comm);                                                                       \
    })
#include "adapters/mpi/calls.h"
