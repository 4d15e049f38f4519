/* Looks out, while recording, for transactions of probes that end after running too long. Of what
 * query/transactions/txn_tracker.h finds in a finished trace, it keeps only each one's time so far.
 *
 * Threads' events come in no order among themselves. So once a kind is known to move between
 * threads, its hits are held until all threads have been read up to some step. */
#pragma once

#include "base/map.h"
#include "events/open_calls.h"

struct nsp_watched_thread;

/* A zeroed one looks for none. */
struct nsp_txn_watch {
    struct NSP_VECTOR(struct nsp_watched_probe) probes; /* By function. */
    struct nsp_map moving_kinds;
    struct NSP_VECTOR(struct nsp_watched_hit) held;
    uint64_t hits;
    /* From a key to when that one would have begun, had it no overhead. The older is dropped when
     * the newer is full. */
    struct nsp_map suspended, older_suspended;
};

/* Its limit and its report are those of `function` in the nsp_watch that the calls below take. */
void nsp_txn_watch_add(struct nsp_txn_watch *watch, uint32_t function, enum nsp_role role,
                       const char *kind);

/* A thread's next events, and where it stands before them. */
struct nsp_watched_events {
    const struct nsp_event *items;
    size_t count;
    uint32_t pid;
    uint64_t start_step;
    struct nsp_thread_time time;
    const struct nsp_hook_costs *costs;
};

/* *own starts as NULL. */
void nsp_txn_watch_take(struct nsp_txn_watch *watch, const struct nsp_watch *limits,
                        struct nsp_watched_thread **own, struct nsp_watched_events events);

/* When it ends. Accepts NULL. */
void nsp_watched_thread_release(struct nsp_watched_thread *thread);

/* No more hits will come from before `step`. */
void nsp_txn_watch_settle(struct nsp_txn_watch *watch, const struct nsp_watch *limits,
                          uint64_t step);

/* Once all threads have ended, and all is settled. */
void nsp_txn_watch_deinit(struct nsp_txn_watch *watch);
