/* The collectives, among them those that make communicators and those of windows and files. */
#include "adapters/mpi/requests.h"

/* A process's part in one. An argument that does not count for it may hold anything. */
struct part {
    int64_t root, sent, received;
};

/* One buffer: a block for each peer, or just one. */
struct blocks {
    const void *buffer;
    COUNT count;
    MPI_Datatype type;
    const COUNT *counts;       /* If not NULL, in place of `count`. */
    const MPI_Datatype *types; /* Likewise. */
};

#define EVEN(side) ((struct blocks){side, side##_count, side##_type, NULL, NULL})
#define VARIED(side) ((struct blocks){side, 0, side##_type, side##_counts, NULL})
#define MIXED(side) ((struct blocks){side, 0, job.null_type, side##_counts, side##_types})

static int64_t bytes_in(struct blocks blocks, int first, int count)
{
    if (!blocks.counts)
        return bytes_of(blocks.count, blocks.type) * count;
    int64_t sum = 0;
    for (int i = first; i < first + count; i++)
        sum += blocks.types ? bytes_of(blocks.counts[i], blocks.types[i]) : blocks.counts[i];
    return blocks.types ? sum : bytes_of(sum, blocks.type);
}

static struct part gathers(const struct communicator *on, struct blocks own, struct blocks all,
                           int root)
{
    if (root == (on->side ? MPI_ROOT : on->rank) && on->peers) {
        bool is_in_place = own.buffer == MPI_IN_PLACE;
        int64_t sent = on->side ? 0 : bytes_in(is_in_place ? all : own, on->rank, 1);
        return (struct part){world.rank, sent, bytes_in(all, 0, on->peers)};
    }
    int peer = peer_of(on, root);
    return (struct part){peer, peer == NSP_NOBODY ? 0 : bytes_in(own, 0, 1), 0};
}

static struct part scatters(const struct communicator *on, struct blocks all, struct blocks own,
                            int root)
{
    struct part part = gathers(on, own, all, root);
    return (struct part){part.root, part.received, part.sent};
}

static struct part reduces(const struct communicator *on, int64_t bytes, int root)
{
    if (root == (on->side ? MPI_ROOT : on->rank))
        return (struct part){world.rank, on->side ? 0 : bytes, bytes};
    return (struct part){peer_of(on, root), bytes, 0};
}

static struct part broadcasts(const struct communicator *on, int64_t bytes, int root)
{
    return root == (on->side ? MPI_ROOT : on->rank) ? (struct part){world.rank, bytes, 0}
                                                    : (struct part){peer_of(on, root), 0, bytes};
}

#define ROOTED_BYTES (root == MPI_PROC_NULL ? 0 : bytes_of(count, type))

static struct part combines(int64_t bytes)
{
    return (struct part){NSP_ANY, bytes, bytes};
}

static struct part shares_out(const struct communicator *on, struct blocks all)
{
    return (struct part){NSP_ANY, bytes_in(all, 0, on->size),
                         bytes_in(all, on->rank, on->size > 0)};
}

static struct part gathers_all(const struct communicator *on, struct blocks own, struct blocks all)
{
    return (struct part){NSP_ANY,
                         bytes_in(own.buffer == MPI_IN_PLACE ? all : own, on->rank, on->size > 0),
                         bytes_in(all, 0, on->peers)};
}

static struct part exchanges(const struct communicator *on, struct blocks out, struct blocks in)
{
    return (struct part){NSP_ANY, bytes_in(out.buffer == MPI_IN_PLACE ? in : out, 0, on->peers),
                         bytes_in(in, 0, on->peers)};
}

/* If it `sends_one`, the same block goes to every neighbour. */
static struct part meets_neighbours(const struct communicator *on, MPI_Comm comm, struct blocks out,
                                    struct blocks in, bool sends_one)
{
    int topology = MPI_UNDEFINED, sources = 0, destinations = 0, is_weighted = 0;
    if (on->peers)
        ASK(Topo_test)(comm, &topology);
    if (topology == MPI_CART)
        ASK(Cartdim_get)(comm, &sources);
    if (topology == MPI_GRAPH)
        ASK(Graph_neighbors_count)(comm, on->rank, &sources);
    destinations = sources = topology == MPI_CART ? 2 * sources : sources;
    if (topology == MPI_DIST_GRAPH)
        ASK(Dist_graph_neighbors_count)(comm, &sources, &destinations, &is_weighted);
    return (struct part){NSP_ANY, bytes_in(out, 0, sends_one ? 1 : destinations),
                         bytes_in(in, 0, sources)};
}

#define BEGIN_PART(class, Symbol, share, number)                                                   \
    struct part own = share;                                                                       \
    FIRE_JOIN(class, NAME_OF(Symbol), own.root, own.sent, own.received, on->id, number)

/* `held` is its communicator, and `then` follows a call that has worked. */
#define MEETS(class, Name, Symbol, parameters, arguments, held, share, then)                       \
    WRAP(Name, Symbol, parameters, arguments, {                                                    \
        struct communicator *on = held;                                                            \
        BEGIN_PART(class, Symbol, share, 0);                                                       \
        result = call arguments;                                                                   \
        if (result == MPI_SUCCESS)                                                                 \
            then; /* NOLINT(bugprone-macro-parentheses) */                                         \
        else                                                                                       \
            tell_cancelled(0);                                                                     \
        communicator_release(on);                                                                  \
    })

#define BLOCKS(class, Name, Symbol, parameters, arguments, share, then)                            \
    MEETS(class, Name, Symbol, parameters, arguments, communicator_hold(comm), share, then)

#define STARTS(class, Name, Symbol, parameters, arguments, part, then)                             \
    WRAP(Name, Symbol, (LIST parameters, MPI_Request * request), (LIST arguments, request), {      \
        struct request joined = {.number = request_number(1), .traits = COMPLETES};                \
        struct communicator *on = communicator_hold(comm);                                         \
        BEGIN_PART(class, Symbol, part, joined.number);                                            \
        result = call(LIST arguments, request);                                                    \
        if (result == MPI_SUCCESS)                                                                 \
            then; /* NOLINT(bugprone-macro-parentheses) */                                         \
        joined.communicator = on;                                                                  \
        request_open(result, result == MPI_SUCCESS ? HANDLE(*request) : 0, &joined);               \
    })

/* The object's communicator, which its handle no longer leads to. */
static struct communicator *take_from(uint64_t handle)
{
    struct communicator *communicator = communicator_of_object(handle);
    communicator_forget(handle);
    return communicator;
}

#if MPI_VERSION >= 4

static void open_persistent(struct communicator *on, uint64_t handle, struct part own,
                            void (*tell_join)(const struct request *))
{
    communicator_copy(on, handle);
    request_open(MPI_SUCCESS, handle,
                 &(struct request){.traits = COMPLETES | PERSISTS,
                                   .communicator = take_from(handle),
                                   .peer = (int)own.root,
                                   .bytes = own.sent,
                                   .received = own.received,
                                   .tell_join = tell_join});
}

#define PREPARES(Name, Symbol, name, parameters, arguments, part)                                  \
    static void tell_##name(const struct request *request)                                         \
    {                                                                                              \
        FIRE_JOIN(NSP_PLAIN_PROBE, "mpi:" #name, request->peer, request->bytes, request->received, \
                  request->communicator->id, request->number);                                     \
    }                                                                                              \
    WRAP(Name, Symbol, (LIST parameters, MPI_Info info, MPI_Request * request),                    \
         (LIST arguments, info, request), {                                                        \
             NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, NAME_OF(Symbol));                                    \
             struct communicator *on = communicator_hold(comm);                                    \
             result = call(LIST arguments, info, request);                                         \
             if (result == MPI_SUCCESS)                                                            \
                 open_persistent(on, HANDLE(*request), part, tell_##name);                         \
             communicator_release(on);                                                             \
         })

#else
#define PREPARES(...)
#endif

#define COLLECTIVE(Name, name, Iname, iname, parameters, arguments, part)                          \
    BLOCKS(NSP_SPAN_TRANSFERS, Name, SIZED(Name), (LIST parameters, MPI_Comm comm),                \
           (LIST arguments, comm), part, (void)0)                                                  \
    STARTS(NSP_SPAN_TRANSFERS, Iname, SIZED(Iname), (LIST parameters, MPI_Comm comm),              \
           (LIST arguments, comm), part, (void)0)                                                  \
    PREPARES(Name##_init, SIZED(Name##_init), name, (LIST parameters, MPI_Comm comm),              \
             (LIST arguments, comm), part)

#define NO_DATA combines(0)

#define OPENS(Name, Symbol, parameters, arguments)                                                 \
    BLOCKS(NSP_SPAN_MANAGES, Name, Symbol, parameters, arguments, NO_DATA,                         \
           communicator_copy(on, HANDLE(*made)))

#define ALLOCATES(Name)                                                                            \
    OPENS(Name, SIZED(Name),                                                                       \
          (MPI_Aint size, OFFSET unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *made),   \
          (size, unit, info, comm, base, made))

ALLOCATES(Win_allocate)
ALLOCATES(Win_allocate_shared)
OPENS(Win_create, SIZED(Win_create),
      (void *base, MPI_Aint size, OFFSET unit, MPI_Info info, MPI_Comm comm, MPI_Win *made),
      (base, size, unit, info, comm, made))

#define ACCESSES(Name, parameters, arguments, sent, received)                                      \
    MEETS(NSP_SPAN_TRANSFERS, Name, SIZED(Name),                                                   \
          (MPI_File file, LIST parameters, COUNT count, MPI_Datatype type, MPI_Status * status),   \
          (file, LIST arguments, count, type, status), communicator_of_object(HANDLE(file)),       \
          ((struct part){NSP_ANY, sent, received}), (void)0)

ACCESSES(File_read_all, (void *in), (in), 0, bytes_of(count, type))
ACCESSES(File_read_at_all, (MPI_Offset at, void *in), (at, in), 0, bytes_of(count, type))
ACCESSES(File_write_all, (const void *out), (out), bytes_of(count, type), 0)
ACCESSES(File_write_at_all, (MPI_Offset at, const void *out), (at, out), bytes_of(count, type), 0)

#ifndef LARGE_COUNTS

#define CLOSES(Name, parameter)                                                                    \
    MEETS(NSP_SPAN_MANAGES, Name, Name, (parameter), (object),                                     \
          take_from(object ? HANDLE(*object) : 0), NO_DATA, (void)0)

OPENS(Win_create_dynamic, Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *made),
      (info, comm, made))
OPENS(File_open, File_open,
      (MPI_Comm comm, const char *path, int mode, MPI_Info info, MPI_File *made),
      (comm, path, mode, info, made))
CLOSES(Win_free, MPI_Win *object)
CLOSES(File_close, MPI_File *object)
MEETS(NSP_SPAN_WAITS, Win_fence, Win_fence, (int assertion, MPI_Win window), (assertion, window),
      communicator_of_object(HANDLE(window)), NO_DATA, (void)0)
PREPARES(Barrier_init, Barrier_init, barrier, (MPI_Comm comm), (comm), NO_DATA)

#define CREATES(Name, name, parameters, arguments, then)                                           \
    BLOCKS(NSP_SPAN_MANAGES, Name, Name, (MPI_Comm comm, LIST parameters), (comm, LIST arguments), \
           NO_DATA, then)

BLOCKS(NSP_SPAN_WAITS, Barrier, Barrier, (MPI_Comm comm), (comm), NO_DATA, (void)0)
STARTS(NSP_SPAN_TRANSFERS, Ibarrier, Ibarrier, (MPI_Comm comm), (comm), NO_DATA, (void)0)
STARTS(NSP_SPAN_MANAGES, Comm_idup, Comm_idup, (MPI_Comm comm, MPI_Comm *made), (comm, made),
       NO_DATA, communicator_copy(on, HANDLE(*made)))
#if MPI_VERSION >= 4
STARTS(NSP_SPAN_MANAGES, Comm_idup_with_info, Comm_idup_with_info,
       (MPI_Comm comm, MPI_Info info, MPI_Comm *made), (comm, info, made), NO_DATA,
       communicator_copy(on, HANDLE(*made)))
#endif

/* It is no collective of `comm`. */
WRAP(Comm_create_group, Comm_create_group,
     (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *made), (comm, group, tag, made), {
         NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, "MPI_Comm_create_group");
         struct communicator *on = communicator_hold(comm);
         result = call(comm, group, tag, made);
         if (result == MPI_SUCCESS)
             communicator_form(on, tag, *made);
         communicator_release(on);
     })

#endif

#include "adapters/mpi/calls.h"
