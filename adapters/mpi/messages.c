/* The calls that send and receive, or get ready to. */
#include "adapters/mpi/requests.h"

#define ENVELOPE COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define SENDING const void *buffer, ENVELOPE
#define RECEIVING void *buffer, ENVELOPE
#define MESSAGE buffer, count, type, peer, tag, comm

/* With no peer, it has no traits. */
static inline struct request describe_on(struct communicator *communicator, unsigned traits,
                                         COUNT count, MPI_Datatype type, int peer, int tag)
{
    int other = peer_of(communicator, peer);
    return (struct request){.traits = other == NSP_NOBODY ? 0 : traits,
                            .communicator = communicator,
                            .peer = other,
                            .tag = tag,
                            .bytes = traits & COMPLETES ? bytes_of(count, type) : 0};
}

/* Holds the communicator. */
static inline struct request describe(unsigned traits, ENVELOPE)
{
    return describe_on(communicator_hold(comm), traits, count, type, peer, tag);
}

#define BEGIN_SEND(Name, sent)                                                                     \
    FIRE_SEND(NSP_SPAN_TRANSFERS, NAME_OF(SIZED(Name)), (sent).peer, (sent).tag, (sent).bytes,     \
              (sent).communicator->id, (sent).number)
#define POST(role, name, posted)                                                                   \
    FIRE_POST(role, name, (posted).peer, (posted).tag, (posted).communicator->id, (posted).number)

#define SENDS(Name, name)                                                                          \
    WRAP(Name, SIZED(Name), (SENDING), (MESSAGE), {                                                \
        struct request sent = describe(COMPLETES, count, type, peer, tag, comm);                   \
        BEGIN_SEND(Name, sent);                                                                    \
        communicator_release(sent.communicator);                                                   \
        result = call(MESSAGE);                                                                    \
        if (result != MPI_SUCCESS && sent.traits)                                                  \
            tell_cancelled(0);                                                                     \
    })

#define OPEN(description)                                                                          \
    request_open(result, result == MPI_SUCCESS ? HANDLE(*request) : 0, &(description))

#define STARTS_SEND(Name, name)                                                                    \
    WRAP(Name, SIZED(Name), (SENDING, MPI_Request * request), (MESSAGE, request), {                \
        struct request sent = describe(COMPLETES, count, type, peer, tag, comm);                   \
        sent.number = request_number(1);                                                           \
        BEGIN_SEND(Name, sent);                                                                    \
        result = call(MESSAGE, request);                                                           \
        OPEN(sent);                                                                                \
    })

#define PREPARES(Name, parameters, traits)                                                         \
    WRAP(Name, SIZED(Name), (parameters, MPI_Request * request), (MESSAGE, request), {             \
        NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, NAME_OF(SIZED(Name)));                                    \
        struct request prepared = describe((traits) | PERSISTS, count, type, peer, tag, comm);     \
        result = call(MESSAGE, request);                                                           \
        OPEN(prepared);                                                                            \
    })
#define PREPARES_SEND(Name, name) PREPARES(Name, SENDING, COMPLETES)

#include "adapters/mpi/calls.h"

PREPARES(Recv_init, RECEIVING, RECEIVES)

/* Returns whether the call's span has ended too. */
static inline bool end_receive(struct request *posted, int result, const MPI_Status *status)
{
    bool has_ended =
        posted->traits && tell_received(posted->communicator, posted->number, result, status, true);
    communicator_release(posted->communicator);
    return has_ended;
}

WRAP(Recv, SIZED(Recv), (RECEIVING, MPI_Status *status), (MESSAGE, status), {
    struct request posted = describe(RECEIVES, count, type, peer, tag, comm);
    POST(NSP_SPAN_TRANSFERS, NAME_OF(SIZED(Recv)), posted);
    KEEP_STATUS(status);
    result = call(MESSAGE, status);
    has_ended = end_receive(&posted, result, status);
})

WRAP(Irecv, SIZED(Irecv), (RECEIVING, MPI_Request *request), (MESSAGE, request), {
    struct request posted = describe(RECEIVES, count, type, peer, tag, comm);
    posted.number = request_number(1);
    POST(NSP_SPAN_TRANSFERS, NAME_OF(SIZED(Irecv)), posted);
    result = call(MESSAGE, request);
    OPEN(posted);
})

/* The message was posted by the probe that matched it. */
static bool take_message(const MPI_Message *message, struct request *posted)
{
    return message && request_take(HANDLE(*message), posted);
}

#define MATCHED void *buffer, COUNT count, MPI_Datatype type, MPI_Message *message

WRAP(Mrecv, SIZED(Mrecv), (MATCHED, MPI_Status *status), (buffer, count, type, message, status), {
    NSP_SPAN_BEGIN(NSP_SPAN_TRANSFERS, NAME_OF(SIZED(Mrecv)));
    struct request posted;
    bool is_known = take_message(message, &posted);
    KEEP_STATUS(status);
    result = call(buffer, count, type, message, status);
    if (is_known)
        has_ended = end_receive(&posted, result, status);
})

WRAP(Imrecv, SIZED(Imrecv), (MATCHED, MPI_Request *request),
     (buffer, count, type, message, request), {
         NSP_SPAN_BEGIN(NSP_SPAN_TRANSFERS, NAME_OF(SIZED(Imrecv)));
         struct request posted;
         bool is_known = take_message(message, &posted);
         result = call(buffer, count, type, message, request);
         if (is_known)
             OPEN(posted);
     })

#define EXCHANGING                                                                                 \
    const void *buffer, COUNT count, MPI_Datatype type, int peer, int tag, void *room,             \
        COUNT room_count, MPI_Datatype room_type, int source, int source_tag, MPI_Comm comm
#define EXCHANGE                                                                                   \
    buffer, count, type, peer, tag, room, room_count, room_type, source, source_tag, comm
#define REPLACING                                                                                  \
    void *buffer, COUNT count, MPI_Datatype type, int peer, int tag, int source, int source_tag,   \
        MPI_Comm comm
#define REPLACEMENT buffer, count, type, peer, tag, source, source_tag, comm

/* Both share one hold on the communicator. */
#define DESCRIBE_EXCHANGE()                                                                        \
    struct request sent = describe(COMPLETES, count, type, peer, tag, comm);                       \
    struct request posted = describe_on(sent.communicator, RECEIVES, 0, type, source, source_tag)

#define EXCHANGES(Name, parameters, arguments)                                                     \
    WRAP(Name, SIZED(Name), (parameters, MPI_Status * status), (arguments, status), {              \
        DESCRIBE_EXCHANGE();                                                                       \
        NSP_FIRE(NSP_SPAN_TRANSFERS, NAME_OF(SIZED(Name)), NSP_EXCHANGES_WORDS,                    \
                 (int64_t)sent.peer, (int64_t)tag, sent.bytes, sent.communicator->id, (int64_t)0,  \
                 (int64_t)posted.peer, TAG_OF(source_tag));                                        \
        KEEP_STATUS(status);                                                                       \
        result = call(arguments, status);                                                          \
        if (result != MPI_SUCCESS && sent.traits && !posted.traits)                                \
            tell_cancelled(0);                                                                     \
        has_ended = end_receive(&posted, result, status);                                          \
    })

EXCHANGES(Sendrecv, EXCHANGING, EXCHANGE)
EXCHANGES(Sendrecv_replace, REPLACING, REPLACEMENT)

#if MPI_VERSION >= 4

#define STARTS_EXCHANGE(Name, parameters, arguments, capacity)                                     \
    WRAP(Name, SIZED(Name), (parameters, MPI_Request * request), (arguments, request), {           \
        DESCRIBE_EXCHANGE();                                                                       \
        posted.number = request_number(2);                                                         \
        sent.number = posted.number - 1;                                                           \
        BEGIN_SEND(Name, sent);                                                                    \
        if (posted.traits)                                                                         \
            POST(NSP_PLAIN_PROBE, "mpi:post", posted);                                             \
        result = call(arguments, request);                                                         \
        posted.number -= !posted.traits;                                                           \
        posted.traits |= sent.traits | LACKS_STATUS;                                               \
        posted.bytes = capacity;                                                                   \
        OPEN(posted);                                                                              \
    })

STARTS_EXCHANGE(Isendrecv, EXCHANGING, EXCHANGE, bytes_of(room_count, room_type))
STARTS_EXCHANGE(Isendrecv_replace, REPLACING, REPLACEMENT, sent.bytes)

#endif
