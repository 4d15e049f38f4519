/* The calls that start, match, end and free requests. */
#include "adapters/mpi/requests.h"

#ifndef __clang__ /* GCC takes MPICH's MPI_STATUSES_IGNORE for an array that is too short. */
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

enum {
    FEW = 32
};

/* The requests of one call, as they were before it freed any. */
struct batch {
    int count; /* 0 if they cannot be followed. */
    int64_t horizon;
    MPI_Request *handles;
    MPI_Status *statuses;
    void *heap;
    MPI_Request few_handles[FEW];
    MPI_Status few_statuses[FEW];
};

/* Returns what to pass in place of `statuses`. */
static inline MPI_Status *batch_init(struct batch *batch, int count, const MPI_Request *requests,
                                     MPI_Status *statuses, bool has_many)
{
    bool lends = has_many && statuses == MPI_STATUSES_IGNORE;
    size_t size = count > 0 && requests ? (size_t)count : 0;
    size_t status_bytes = lends ? size * sizeof(MPI_Status) : 0;
    char *heap = batch->heap =
        size > FEW ? malloc(status_bytes + size * sizeof(MPI_Request)) : NULL;
    batch->count = size <= FEW || heap ? (int)size : 0;
    batch->horizon = request_horizon();
    batch->handles = heap ? (MPI_Request *)(heap + status_bytes) : batch->few_handles;
    batch->statuses = !lends || !batch->count ? statuses
                      : heap                  ? (MPI_Status *)heap
                                              : batch->few_statuses;
    for (int i = 0; i < batch->count; i++)
        batch->handles[i] = requests[i];
    return batch->statuses;
}

/* `ended` requests have statuses. They are those at `indices`, or the first if that is NULL. */
static inline void batch_end(struct batch *batch, int result, int ended, const int *indices)
{
    for (int i = 0; i < ended && i < batch->count; i++) {
        const MPI_Status *status = &batch->statuses[i];
        int error = result == MPI_ERR_IN_STATUS ? status->MPI_ERROR : result;
        unsigned index = (unsigned)(indices ? indices[i] : i);
        if (error != MPI_ERR_PENDING && index < (unsigned)batch->count)
            request_end(HANDLE(batch->handles[index]), batch->horizon, error, status);
    }
    if (batch->heap)
        free(batch->heap);
}

/* After any other error, the arguments were refused. */
static inline bool has_statuses(int result)
{
    return result == MPI_SUCCESS || result == MPI_ERR_IN_STATUS;
}

/* A request that has failed is freed, and one that was refused is left as it was. */
static inline bool is_freed(const struct batch *batch, const MPI_Request *requests,
                            const int *index)
{
    return index && (unsigned)*index < (unsigned)batch->count &&
           requests[*index] != batch->handles[*index];
}

#define ENDS_ONE(Name, parameters, arguments, count, index, is_done)                               \
    WRAP(Name, Name, parameters, arguments, {                                                      \
        NSP_SPAN_BEGIN(NSP_SPAN_WAITS, NAME_OF(Name));                                             \
        KEEP_STATUS(status);                                                                       \
        struct batch batch;                                                                        \
        batch_init(&batch, count, requests, status, false);                                        \
        result = call arguments;                                                                   \
        batch_end(&batch, result,                                                                  \
                  result == MPI_SUCCESS ? (is_done) != 0 : is_freed(&batch, requests, index),      \
                  index);                                                                          \
    })

static const int first = 0;

ENDS_ONE(Wait, (MPI_Request * requests, MPI_Status *status), (requests, status), 1, &first, true)
ENDS_ONE(Test, (MPI_Request * requests, int *flag, MPI_Status *status), (requests, flag, status), 1,
         &first, *flag)
ENDS_ONE(Waitany, (int count, MPI_Request *requests, int *index, MPI_Status *status),
         (count, requests, index, status), count, index, true)
ENDS_ONE(Testany, (int count, MPI_Request *requests, int *index, int *flag, MPI_Status *status),
         (count, requests, index, flag, status), count, index, *flag)

#define ENDS_MANY(Name, parameters, arguments, ended, indices)                                     \
    WRAP(Name, Name, (int count, MPI_Request *requests, LIST parameters),                          \
         (count, requests, LIST arguments), {                                                      \
             NSP_SPAN_BEGIN(NSP_SPAN_WAITS, NAME_OF(Name));                                        \
             struct batch batch;                                                                   \
             statuses = batch_init(&batch, count, requests, statuses, true);                       \
             result = call(count, requests, LIST arguments);                                       \
             batch_end(&batch, result, has_statuses(result) ? (ended) : 0, indices);               \
         })

ENDS_MANY(Waitall, (MPI_Status * statuses), (statuses), count, NULL)
ENDS_MANY(Testall, (int *flag, MPI_Status *statuses), (flag, statuses), *flag || result ? count : 0,
          NULL)
ENDS_MANY(Waitsome, (int *ended, int *indices, MPI_Status *statuses), (ended, indices, statuses),
          *ended, indices)
ENDS_MANY(Testsome, (int *ended, int *indices, MPI_Status *statuses), (ended, indices, statuses),
          *ended, indices)

/* Open MPI may give a persistent request another handle when it starts. */
static void follow_starts(struct batch *batch, int result, const MPI_Request *requests)
{
    for (int i = 0; i < batch->count; i++) {
        struct request moved;
        if (requests[i] != batch->handles[i] && request_take(HANDLE(batch->handles[i]), &moved))
            request_open(MPI_SUCCESS, HANDLE(requests[i]), &moved);
        if (result != MPI_SUCCESS)
            request_end(HANDLE(requests[i]), request_horizon(), result, NULL);
    }
    batch_end(batch, result, 0, NULL);
}

#define STARTS(Name, parameters, arguments, amount)                                                \
    WRAP(Name, Name, parameters, arguments, {                                                      \
        NSP_SPAN_BEGIN(NSP_SPAN_TRANSFERS, NAME_OF(Name));                                         \
        struct batch batch;                                                                        \
        batch_init(&batch, amount, requests, NULL, false);                                         \
        for (int i = 0; i < batch.count; i++)                                                      \
            request_start(HANDLE(requests[i]));                                                    \
        result = call arguments;                                                                   \
        follow_starts(&batch, result, requests);                                                   \
    })

STARTS(Start, (MPI_Request * requests), (requests), 1)
STARTS(Startall, (int count, MPI_Request *requests), (count, requests), count)

WRAP(Cancel, Cancel, (MPI_Request * request), (request), {
    NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, "MPI_Cancel");
    if (request)
        request_cancel(HANDLE(*request));
    result = call(request);
})

WRAP(Request_free, Request_free, (MPI_Request * request), (request), {
    NSP_SPAN_BEGIN(NSP_SPAN_MANAGES, "MPI_Request_free");
    struct request freed;
    if (request && request_take(HANDLE(*request), &freed))
        communicator_release(freed.communicator);
    result = call(request);
})

/* The receive is posted here, since no other can match the message from now on. */
static void post_match(MPI_Comm comm, MPI_Message message, const MPI_Status *status)
{
    struct request posted = {
        .number = request_number(1), .traits = RECEIVES, .communicator = communicator_hold(comm)};
    int from = peer_of(posted.communicator, status->MPI_SOURCE);
    if (from == NSP_NOBODY)
        posted.traits = 0;
    else
        FIRE_POST(NSP_PLAIN_PROBE, "mpi:post", from, status->MPI_TAG, posted.communicator->id,
                  posted.number);
    request_open(MPI_SUCCESS, HANDLE(message), &posted);
}

#define MATCHES(Name, parameters, arguments, is_found)                                             \
    WRAP(Name, Name, (int source, int tag, MPI_Comm comm, LIST parameters),                        \
         (source, tag, comm, LIST arguments), {                                                    \
             NSP_SPAN_BEGIN(NSP_SPAN_WAITS, NAME_OF(Name));                                        \
             KEEP_STATUS(status);                                                                  \
             result = call(source, tag, comm, LIST arguments);                                     \
             if (result == MPI_SUCCESS && (is_found))                                              \
                 post_match(comm, *message, status);                                               \
         })

MATCHES(Mprobe, (MPI_Message * message, MPI_Status *status), (message, status), true)
MATCHES(Improbe, (int *flag, MPI_Message *message, MPI_Status *status), (flag, message, status),
        *flag)
