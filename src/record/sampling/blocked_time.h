/* Turns each wait of a thread into a sample that weighs as much as it lasted.
 *
 * The kernel's records give every wait's length, but one that is shorter than the sampling period
 * is seen with its stack only by chance. The others' time goes to the stack with which the same
 * thread was seen in a wait of like length. */
#pragma once

#include "record/sampling/collector.h"
#include "record/sampling/trampolines.h"

/* A zeroed one with its first fields set is empty. */
struct nsp_blocked_time {
    struct nsp_resolver *resolver;
    struct nsp_sample_writer *writer;
    const struct nsp_trampolines *trampolines;
    uint64_t period_ns;
    uint32_t root;     /* The process whose threads may have been blocked from the start, */
    uint64_t start_ns; /* and when that was. */
    uint64_t start_step;

    struct nsp_map threads; /* By id. */
    uint64_t total_ns, estimated_ns, unseen_ns;
};

/* Takes every record that is about one thread, in time order, with the step of its time. */
void nsp_blocked_time_follow(struct nsp_blocked_time *blocked, const struct nsp_collected *item,
                             uint64_t step);

/* Ends the waits that go on at `ns`, says what was estimated, and leaves it empty. */
void nsp_blocked_time_finish(struct nsp_blocked_time *blocked, uint64_t ns,
                             struct nsp_recording *recording);
