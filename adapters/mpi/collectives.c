/* The collectives, and the calls that make communicators. */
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
    struct communicator *on = communicator_hold(comm);                                             \
    struct part own = share;                                                                       \
    NSP_FIRE(class, NAME_OF(Symbol), NSP_JOINS_WORDS, own.root, own.sent, own.received, on->id,    \
             (int64_t)(number))

/* `then` follows a call that has worked. */
#define BLOCKS(class, Name, Symbol, parameters, arguments, share, then)                            \
    WRAP(Name, Symbol, parameters, arguments, {                                                    \
        BEGIN_PART(class, Symbol, share, 0);                                                       \
        result = call arguments;                                                                   \
        if (result == MPI_SUCCESS)                                                                 \
            then; /* NOLINT(bugprone-macro-parentheses) */                                         \
        else                                                                                       \
            tell_cancelled(0);                                                                     \
        communicator_release(on);                                                                  \
    })

#define STARTS(class, Name, Symbol, parameters, arguments, part, then)                             \
    WRAP(Name, Symbol, (LIST parameters, MPI_Request * request), (LIST arguments, request), {      \
        struct request joined = {.number = request_number(1), .traits = COMPLETES};                \
        BEGIN_PART(class, Symbol, part, joined.number);                                            \
        result = call(LIST arguments, request);                                                    \
        if (result == MPI_SUCCESS)                                                                 \
            then; /* NOLINT(bugprone-macro-parentheses) */                                         \
        joined.communicator = on;                                                                  \
        request_open(result, result == MPI_SUCCESS ? HANDLE(*request) : 0, &joined);               \
    })

#define COLLECTIVE(Name, name, Iname, iname, parameters, arguments, part)                          \
    BLOCKS(NSP_SPAN_TRANSFERS, Name, SIZED(Name), (LIST parameters, MPI_Comm comm),                \
           (LIST arguments, comm), part, (void)0)                                                  \
    STARTS(NSP_SPAN_TRANSFERS, Iname, SIZED(Iname), (LIST parameters, MPI_Comm comm),              \
           (LIST arguments, comm), part, (void)0)

#ifndef LARGE_COUNTS

#define NO_DATA combines(0)

#define CREATES(Name, name, parameters, arguments, then)                                           \
    BLOCKS(NSP_SPAN_MANAGES, Name, Name, (MPI_Comm comm, LIST parameters), (comm, LIST arguments), \
           NO_DATA, then)

BLOCKS(NSP_SPAN_WAITS, Barrier, Barrier, (MPI_Comm comm), (comm), NO_DATA, (void)0)
STARTS(NSP_SPAN_TRANSFERS, Ibarrier, Ibarrier, (MPI_Comm comm), (comm), NO_DATA, (void)0)
STARTS(NSP_SPAN_MANAGES, Comm_idup, Comm_idup, (MPI_Comm comm, MPI_Comm *made), (comm, made),
       NO_DATA, communicator_copy(on, *made))
#if MPI_VERSION >= 4
STARTS(NSP_SPAN_MANAGES, Comm_idup_with_info, Comm_idup_with_info,
       (MPI_Comm comm, MPI_Info info, MPI_Comm *made), (comm, info, made), NO_DATA,
       communicator_copy(on, *made))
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
