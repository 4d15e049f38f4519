/* The software counters. They cost the traced program no code: the kernel's rings tell when each
 * thread faulted or left its CPU, and this splices that into its events. All times are steps. */
#pragma once

#include "record/counters/counters.h"
#include "record/drain/absences.h"

/* Samples of one thread's, in order, until they are spliced. */
struct nsp_fault {
    uint64_t step, address;
    uint32_t samples, counter;
};

struct nsp_faults NSP_VECTOR(struct nsp_fault);

/* In it, records of any thread may be missing. */
struct nsp_ring_loss {
    uint64_t from, to;
    uint32_t counters; /* A set. */
};

/* What all threads share. A zeroed one counts nothing. */
struct nsp_ring_counts {
    const struct nsp_counters *counters; /* Borrowed. */
    /* Sets of them. Those that are exact become unknown in a loss. */
    uint32_t switches, migrations, cpu_time, exact;
    double step_ns, sample_steps;
    struct NSP_VECTOR(struct nsp_ring_loss) losses; /* In order, and apart. */
    struct nsp_spliced spliced;
};

/* `sample_ns` is what a sample adds to a fault. */
void nsp_ring_counts_init(struct nsp_ring_counts *counts, const struct nsp_counters *counters,
                          double step_ns, double sample_ns);
void nsp_ring_counts_deinit(struct nsp_ring_counts *counts);

/* `to` is no earlier than that of any other. */
void nsp_ring_counts_lose(struct nsp_ring_counts *counts, struct nsp_ring_loss loss);

/* Forgets those before `step`. */
void nsp_faults_forget(struct nsp_faults *faults, uint64_t step);

/* Sums those before `step`, by which the thread has had no more events. `arena` is the
 * address of its struct nsp_rt_arena, in which faults are the tracer's. */
void nsp_faults_merge(struct nsp_faults *faults, uint64_t step, uint64_t arena);

/* Takes a thread's next `*count` events, which have their absences and end at step `end`. Returns
 * them with its counters' events, borrowed until the next call. `faults` is NULL if the rings say
 * nothing of the thread. */
const struct nsp_event *nsp_ring_counts_splice(struct nsp_ring_counts *counts,
                                               struct nsp_faults *faults, uint64_t arena,
                                               const struct nsp_event *events, size_t *count,
                                               uint64_t end);
