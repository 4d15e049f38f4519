/* Who waited for whom, and whose own work was the cause. */
#pragma once

#include "query/parallel/activity.h"

/* The waiting that one thread caused, by coming late to the calls on one path. In steps. */
struct nsp_lateness {
    uint32_t thread, path;
    double caused;   /* In all. */
    double directly; /* The part that was waiting for this very call. */
    uint64_t waits;  /* How many of those there were. */
};

struct nsp_latenesses NSP_VECTOR(struct nsp_lateness);

/* Of the waiting in the trace's focus, in no order. Adds to `in_transfers[thread]` what each
 * thread waited in calls that its activity counts as communication. The caller releases them. */
struct nsp_latenesses nsp_find_lateness(const struct nsp_activity *activity,
                                        uint64_t *in_transfers);
