/* What the parts of the drain share: drain.c takes the turns, drain_threads.c follows the threads,
 * drain_absences.c puts their time off the CPU and their faults among their events, and
 * drain_losses.c accounts for what they drop. All of it needs the session's lock. */
#pragma once

#include <sched.h>
#include <semaphore.h>

#include "record/drain/drain.h"
#include "record/drain/slowest.h"
#include "record/drain/stream.h"
#include "record/live/meter.h"

enum {
    NSP_BLOCKS_PER_TURN = 64
};

struct nsp_drained_process {
    struct nsp_family family;
    uint32_t number;    /* Of its address space, which a vfork child shares. */
    uint32_t inner_pid; /* As it knows itself. */
    pid_t pid;          /* 0 if unknown. */
    size_t threads;
    uint64_t checked, alive; /* The last two steps at which a sweep came to it. */
    uint64_t ending; /* When one of its threads was last found to have died without a word. */
    bool left;       /* By an exec or an exit, so its threads were not killed. */
    uint64_t end;    /* The step at which it began to exit, or 0. */
};

struct nsp_drained_thread {
    struct nsp_stream stream; /* First, so that a nester leads to its thread. */
    struct nsp_rt_thread description;
    struct nsp_schedule schedule;
    struct nsp_drained_process *process;
    uint32_t number;
    pid_t tid;                     /* 0 if unknown. */
    size_t place;                  /* In the list of live ones. */
    uint64_t alive;                /* The last step at which it was known to be. */
    uint64_t arena;                /* Its address in the process. */
    uint32_t shown_pid, shown_tid; /* As the trace has them. */
    uint64_t dropped;              /* Records, as far as they are counted. */
    struct nsp_metered_thread metered[NSP_METERS];
    uint64_t log_step; /* Of the last mark in its logs. */
    bool is_in_call;   /* As of that mark, in one that --under names. */
    bool is_at_signal; /* One came after its last instruction. */
    bool renamed;
};

struct nsp_drain {
    struct nsp_session *session;
    pthread_t worker;
    sem_t locked;  /* The worker has taken the lock for the first time. */
    bool stopping; /* Atomic. */
    struct nsp_drained_thread *threads[NSP_RT_THREADS];
    struct NSP_VECTOR(struct nsp_drained_thread *) live;
    struct nsp_map processes; /* By number, without vfork children. */
    struct nsp_thread_numbers busy;
    uint64_t next_sweep, next_anchor; /* Steps. */
    uint32_t leaked;                  /* Blocks that dying threads may have taken with them. */
    uint32_t logs_issued;
    struct nsp_slowest *slowest; /* Or NULL. */
    cpu_set_t allowed_cpus;
    struct nsp_nesting nesting;
    struct nsp_scheduling *scheduling;
    struct nsp_spliced spliced;
    bool switching; /* Threads switch so often that a long nap might overflow a ring. */
};

static inline struct nsp_drain *nsp_drain_of(struct nsp_nesting *nesting)
{
    return (struct nsp_drain *)((char *)nesting - offsetof(struct nsp_drain, nesting));
}

/* drain_threads.c */

/* NULL if no thread has that number. */
struct nsp_drained_thread *nsp_drain_meet_thread(struct nsp_drain *drain, uint32_t number);

/* For `meet_threads` of struct nsp_nesting. */
void nsp_drain_meet_busy_threads(struct nsp_nesting *nesting);

/* Gives it a track, unless it has no record yet. Returns whether it did. */
bool nsp_drain_start_track(struct nsp_drain *drain, struct nsp_drained_thread *thread);

/* Returns whether more blocks wait. */
bool nsp_drain_read_thread(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                           size_t most_blocks);

/* Ends it if it has gone, and otherwise reads what it has written since its last full block. */
void nsp_drain_check_thread(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                            uint64_t now);

/* Frees it. Unless it said when it ended, that was at `step` or up to `doubt` steps before. */
void nsp_drain_end_thread(struct nsp_drain *drain, struct nsp_drained_thread *thread, uint64_t step,
                          uint64_t doubt, bool dead);

/* Ends the threads of a process that is known to have gone. */
void nsp_drain_end_process(struct nsp_drain *drain, pid_t pid, uint64_t now, bool killed);

/* drain_logs.c, for --instructions */

/* For `take_log` of struct nsp_nesting. */
void nsp_drain_take_log(struct nsp_nester *nester, uint32_t number);

/* The one that it did not hand in. That is used again only if the thread is known to be `dead`. */
void nsp_drain_take_last_log(struct nsp_drain *drain, struct nsp_drained_thread *thread, bool dead);

/* Puts enough into circulation for the threads. */
void nsp_drain_issue_logs(struct nsp_drain *drain);

/* Once all threads have ended. */
void nsp_drain_finish_logs(struct nsp_drain *drain);

/* drain_losses.c */

/* For `lose` of struct nsp_nesting. */
void nsp_drain_note_gap(struct nsp_nester *nester, uint64_t from, uint64_t to);

/* A count from the pool; or 0, as damage, if it is more than there have been ticks. */
uint64_t nsp_drain_check_count(struct nsp_drain *drain, uint64_t count);

/* Adds what it has dropped since the last call to the trace's count. */
void nsp_drain_count_drops(struct nsp_drain *drain, struct nsp_drained_thread *thread);

/* For a thread that is over at `step`, but may have been dropping its records until then.
 * Returns whether it was. */
bool nsp_drain_settle_drops(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                            uint64_t step);

/* drain_absences.c */

/* For `deliver` of struct nsp_nesting. */
void nsp_drain_deliver(struct nsp_nester *nester, const struct nsp_event *events, size_t count);

/* Keeps the absences and faults of a thread that has no timed events from piling up. */
void nsp_drain_limit_absences(struct nsp_drain *drain, struct nsp_drained_thread *thread);

/* If the thread has been off its CPU up to `step`, tells its track so without waiting for the end.
 */
void nsp_drain_tell_absence(struct nsp_drain *drain, struct nsp_drained_thread *thread,
                            uint64_t step);
