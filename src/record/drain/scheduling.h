/* Pairs the kernel's switch records into each thread's absences from its CPU, and sorts its samples
 * of faults by thread. Apart from opening and closing, it needs the session's lock. */
#pragma once

#include "process/switches.h"
#include "record/counters/fault_costs.h"
#include "record/drain/ring_counts.h"
#include "record/session.h"

/* A traced thread's hold on the absences of its id. A zeroed one has none. */
struct nsp_schedule {
    struct nsp_absences *absences; /* Becomes NULL if another thread takes over the id. */
};

/* A zeroed one with a session is closed, and finds no absences. */
struct nsp_scheduling {
    struct nsp_session *session;
    struct nsp_switch_rings rings;

    pid_t root;
    pthread_t opener;
    bool opening;
    struct nsp_error *refusal;
    struct nsp_fault_costs fault_costs;
    struct nsp_ring_counts counts;

    struct nsp_tsc_bridge bridge;
    struct nsp_switches switches;
    struct nsp_map histories;                      /* By thread id. */
    struct NSP_VECTOR(struct history *) unclaimed; /* Those that no schedule holds. */
    uint64_t known;                                /* The step up to which the rings are read. */
    uint64_t overflow;                             /* The step by which the last one was over. */
};

/* Sets about opening the rings for `root` on another thread, since that can take 20 ms. */
void nsp_scheduling_open(struct nsp_scheduling *scheduling, pid_t root);

/* Waits for that, and tells the trace how it went. `root` must stand still until then. */
void nsp_scheduling_start(struct nsp_scheduling *scheduling);

/* Tells the trace what was lost. */
void nsp_scheduling_finish(struct nsp_scheduling *scheduling);

void nsp_scheduling_close(struct nsp_scheduling *scheduling);

/* Reads the rings. Returns how many records they held. */
size_t nsp_scheduling_collect(struct nsp_scheduling *scheduling);

/* Makes sure that every absence which ended before `step` is known. */
static inline void nsp_scheduling_reach(struct nsp_scheduling *scheduling, uint64_t step)
{
    if (step > scheduling->known)
        nsp_scheduling_collect(scheduling);
}

/* Pairs `scheduling->switches`, which had all been read by `step`. */
void nsp_scheduling_pair(struct nsp_scheduling *scheduling, uint64_t step);

/* Every thread that had an event before `step` has claimed its id, so the rest is of no use. */
void nsp_scheduling_forget_unclaimed(struct nsp_scheduling *scheduling, uint64_t step);

/* `tid` is 0 if it is unknown. `schedule` must stay where it is until it is released. */
void nsp_scheduling_claim(struct nsp_scheduling *scheduling, pid_t tid,
                          struct nsp_schedule *schedule);

/* NULL if it has no absences either. */
struct nsp_faults *nsp_schedule_faults(const struct nsp_schedule *schedule);

/* The thread ends at `step`. If it is off its CPU then, that is its last absence. */
void nsp_scheduling_end(struct nsp_scheduling *scheduling, const struct nsp_schedule *schedule,
                        uint64_t step);

/* If the thread was off its CPU at `step` and still is, makes that so far an absence of its own,
 * and returns true. */
bool nsp_scheduling_split(struct nsp_scheduling *scheduling, const struct nsp_schedule *schedule,
                          uint64_t step);

void nsp_scheduling_release(struct nsp_scheduling *scheduling, struct nsp_schedule *schedule);
