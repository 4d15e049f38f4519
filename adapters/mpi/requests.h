/* What each open request stands for, so that its end can be told. */
#pragma once

#include "adapters/mpi/communicators.h"

enum {
    RECEIVES = 1,
    COMPLETES = 2, /* A send or a collective. With RECEIVES, its number is one less. */
    PERSISTS = 4,
    IS_CANCELLED = 8,  /* Or so the program has asked. */
    LACKS_STATUS = 16, /* MPICH gives MPI_Isendrecv none, so what was posted stands in. */
};

struct request {
    struct handled handled;
    int64_t serial; /* In the order of entering the table. */
    int64_t number; /* In the trace; 0 while a persistent one is not active. */
    unsigned traits;
    struct communicator *communicator; /* Held. */
    int peer, tag;                     /* The rest is for starting it again. */
    int64_t bytes, received;
    void (*tell_join)(const struct request *request); /* Of a collective, whose root is `peer`. */
};

extern struct request_counts {
    int64_t numbers, serials;
} request_counts;

/* The last of `count` new ones. */
static inline int64_t request_number(int count)
{
    return add(&request_counts.numbers, count);
}

/* Once a request is freed, another thread may be given its handle. So this is taken before a call
 * that may free one, and no request that is entered later is mistaken for it. */
static inline int64_t request_horizon(void)
{
    return __atomic_load_n(&request_counts.serials, __ATOMIC_RELAXED);
}

/* Follows the call that returned `result`, and takes over the communicator. */
void request_open(int result, uint64_t handle, const struct request *request);

/* Says that it has ended, with that error code. `status` is needed if it receives. */
void request_end(uint64_t handle, int64_t horizon, int error, const MPI_Status *status);

/* Takes it out of the table, and gives the caller its communicator. False if it is unknown. */
bool request_take(uint64_t handle, struct request *request);

/* Gives a persistent one a number, and says what it does. */
void request_start(uint64_t handle);

void request_cancel(uint64_t handle);

/* Puts a status of ours in the place of MPI_STATUS_IGNORE. */
#define KEEP_STATUS(status)                                                                        \
    MPI_Status own_status;                                                                         \
    (status) = (status) == MPI_STATUS_IGNORE ? &own_status : (status)

void tell_cancelled(int64_t number);

/* Says how a receive has ended. If it `is_last` in its call, that span may end with it, which saves
 * a reading of the clock. Returns whether it has. */
bool tell_received(const struct communicator *communicator, int64_t number, int error,
                   const MPI_Status *status, bool is_last);
