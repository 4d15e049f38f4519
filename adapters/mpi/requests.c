#include "adapters/mpi/requests.h"

struct request_counts request_counts;

static struct handles requests;
static struct handled *spares;

/* A status's own fields are part of the ABI, and far quicker than MPI_Get_elements. */
#ifdef OPEN_MPI
#define BYTES_IN(status) ((int64_t)(status)->_ucount)
#define IS_CANCELLED_IN(status) ((status)->_cancelled)
#else
#define BYTES_IN(status)                                                                           \
    ((int64_t)((status)->count_hi_and_cancelled >> 1) << 32 | (uint32_t)(status)->count_lo)
#define IS_CANCELLED_IN(status) ((status)->count_hi_and_cancelled & 1)
#endif

void tell_cancelled(int64_t number)
{
    NSP_FIRE(NSP_PLAIN_PROBE, "mpi:cancel", NSP_CANCELS_WORDS, number);
}

/* A message that was too long has been matched all the same. */
static bool has_matched(int error)
{
    int class = error;
    if (error != MPI_SUCCESS && job.is_running)
        ASK(Error_class)(error, &class);
    return class == MPI_SUCCESS || class == MPI_ERR_TRUNCATE;
}

static void tell_message(int64_t from, int64_t tag, int64_t bytes, int64_t comm, int64_t number,
                         bool ends_span)
{
    if (ends_span) /* NOLINT(bugprone-branch-clone): their notes differ. */
        NSP_FIRE(NSP_PROBE_AND_END, "mpi:receive", NSP_RECEIVES_WORDS, from, tag, bytes, comm,
                 number);
    else
        NSP_FIRE(NSP_PLAIN_PROBE, "mpi:receive", NSP_RECEIVES_WORDS, from, tag, bytes, comm,
                 number);
}

bool tell_received(const struct communicator *communicator, int64_t number, int error,
                   const MPI_Status *status, bool is_last)
{
    int from = has_matched(error) && status ? peer_of(communicator, status->MPI_SOURCE) : NSP_ANY;
    if (from == NSP_ANY || from == NSP_NOBODY) {
        tell_cancelled(number);
        return false;
    }
    tell_message(from, status->MPI_TAG, BYTES_IN(status), communicator->id, number, is_last);
    return is_last;
}

static void tell_end(const struct request *request, int error, const MPI_Status *status)
{
    /* A send's status is not always filled in. */
    bool is_cancelled = request->traits & IS_CANCELLED && status && IS_CANCELLED_IN(status);
    int64_t sent = request->number - (request->traits & RECEIVES);
    if (request->traits & COMPLETES && (is_cancelled || !has_matched(error)))
        tell_cancelled(sent);
    else if (request->traits & COMPLETES)
        NSP_FIRE(NSP_PLAIN_PROBE, "mpi:complete", NSP_COMPLETES_WORDS, sent);
    if (!(request->traits & RECEIVES))
        return;
    if (!(request->traits & LACKS_STATUS) || is_cancelled || error != MPI_SUCCESS)
        tell_received(request->communicator, request->number, error, is_cancelled ? NULL : status,
                      false);
    else if (request->peer != NSP_ANY && request->tag != MPI_ANY_TAG)
        tell_message(request->peer, request->tag, request->bytes, request->communicator->id,
                     request->number, false);
    else
        NSP_NOTE("what MPI_Isendrecv received by a wildcard is unknown, and is not recorded");
}

void request_open(int result, uint64_t handle, const struct request *request)
{
    struct request *entry = NULL;
    if (result != MPI_SUCCESS && request->number)
        tell_end(request, result, NULL);
    lock();
    if (result == MPI_SUCCESS && request->traits & (RECEIVES | COMPLETES))
        entry = spares ? (struct request *)spares : malloc(sizeof *entry);
    if (entry) {
        spares = spares ? spares->next : NULL;
        *entry = *request;
        entry->handled.handle = handle;
        entry->serial = request_counts.serials + 1;
        __atomic_store_n(&request_counts.serials, entry->serial, __ATOMIC_RELAXED);
        handles_add(&requests, &entry->handled);
    }
    unlock();
    if (!entry)
        communicator_release(request->communicator);
}

/* Needs the lock. */
static void remove_at(struct handled **at)
{
    struct handled *entry = *at;
    handles_remove(&requests, at);
    entry->next = spares;
    spares = entry;
}

void request_end(uint64_t handle, int64_t horizon, int error, const MPI_Status *status)
{
    lock();
    struct handled **at = handles_find(&requests, handle);
    while (*at && ((struct request *)*at)->serial > horizon)
        at = handles_next(&(*at)->next, handle);
    struct request *entry = (struct request *)*at;
    if (!entry || !entry->number) {
        unlock();
        return;
    }
    struct request ended = *entry;
    entry->number = 0;
    entry->traits &= ~(unsigned)IS_CANCELLED;
    if (!(ended.traits & PERSISTS))
        remove_at(at);
    unlock();
    tell_end(&ended, error, status);
    if (!(ended.traits & PERSISTS))
        communicator_release(ended.communicator);
}

bool request_take(uint64_t handle, struct request *request)
{
    lock();
    struct handled **at = handles_find(&requests, handle);
    bool is_known = *at;
    if (is_known) {
        *request = *(struct request *)*at;
        remove_at(at);
    }
    unlock();
    return is_known;
}

void request_start(uint64_t handle)
{
    lock();
    struct request *entry = (struct request *)*handles_find(&requests, handle);
    unlock();
    if (!entry || !(entry->traits & PERSISTS))
        return;
    entry->number = request_number(1);
    if (entry->tell_join)
        entry->tell_join(entry);
    else if (entry->traits & RECEIVES)
        FIRE_POST(NSP_PLAIN_PROBE, "mpi:post", entry->peer, entry->tag, entry->communicator->id,
                  entry->number);
    else
        FIRE_SEND(NSP_PLAIN_PROBE, "mpi:send", entry->peer, entry->tag, entry->bytes,
                  entry->communicator->id, entry->number);
}

void request_cancel(uint64_t handle)
{
    lock();
    struct request *entry = (struct request *)*handles_find(&requests, handle);
    if (entry)
        entry->traits |= IS_CANCELLED;
    unlock();
}
