/* The figures of `report --parallel`, within the trace's focus. Times are raw nanoseconds. */
#pragma once

#include "query/parallel/activity.h"

/* A thread, or the sum of a rank's threads. Each thread's three times add up to the elapsed one. */
struct nsp_worker {
    const struct nsp_thread_row *thread; /* For a rank, its first. */
    size_t threads;
    double ns[NSP_DOINGS];
    double idle_ns; /* The part of its waiting that is in no call of a runtime. */
};

struct nsp_workers NSP_VECTOR(struct nsp_worker);

/* The matched messages from one rank to another. */
struct nsp_traffic {
    uint32_t from, to;
    uint64_t messages, bytes;
};

struct nsp_traffic_matrix NSP_VECTOR(struct nsp_traffic);

struct nsp_late_path {
    uint32_t path; /* Among the activity's. */
    double caused_ns, directly_ns;
    uint64_t waits;
};

/* A thread whose own work made others wait. */
struct nsp_late_thread {
    const struct nsp_thread_row *thread;
    double caused_ns, directly_ns; /* The rest of the first was passed on through other threads. */
    struct NSP_VECTOR(struct nsp_late_path) paths; /* By falling `caused_ns`. */
};

/* A zeroed one is empty. */
struct nsp_balance {
    const struct nsp_activity *activity;
    double start_ns, elapsed_ns;
    bool is_after_init, is_unfinished; /* The second: a rank did not reach MPI_Finalize. */
    struct nsp_workers threads, ranks; /* Only those that use a runtime. */
    double load_balance;               /* The mean computation, as a part of the greatest. */
    double communication_efficiency;   /* The greatest, as a part of the elapsed time. */
    double parallel_efficiency;        /* Their product. */
    struct nsp_traffic_matrix traffic; /* By sender, then by receiver. */
    struct NSP_VECTOR(struct nsp_late_thread) late; /* By falling `caused_ns`. */
    double caused_ns, waiting_ns; /* The second is of all threads, whatever its cause. */
};

/* The trace needs its timeline. The caller deinitialises *balance, even after an error. */
struct nsp_error *nsp_balance_find(struct nsp_trace *trace, struct nsp_balance *balance);
void nsp_balance_deinit(struct nsp_balance *balance);

struct nsp_path_names NSP_VECTOR(const char *);

/* The functions on a path, outermost first. They die with the trace; the caller releases the
 * vector. */
struct nsp_path_names nsp_balance_path(const struct nsp_balance *balance, uint32_t path);
