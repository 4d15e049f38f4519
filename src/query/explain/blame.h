/* Holds slow instances against the typical ones, and splits the extra time of each among causes. */
#pragma once

#include "query/explain/ledger.h"

#define NSP_RARE_CALLS 0.05 /* For each typical instance. With fewer, a path is new. */

enum nsp_cause_kind {
    NSP_CAUSE_LONGER,     /* Its own code ran for longer. */
    NSP_CAUSE_MORE_OFTEN, /* With all that it calls. */
    NSP_CAUSE_PAGE_FAULTS,
    NSP_CAUSE_BLOCKED,
    NSP_CAUSE_SUSPENDED,
    NSP_CAUSE_PREEMPTED, /* These two can strike anywhere, so their place is the root. */
    NSP_CAUSE_MIGRATED,
    NSP_CAUSE_KINDS
};

/* Whether its measure is a number of calls, faults or migrations, and not a time. */
static inline bool nsp_cause_is_counted(enum nsp_cause_kind kind)
{
    return kind == NSP_CAUSE_MORE_OFTEN || kind == NSP_CAUSE_PAGE_FAULTS ||
           kind == NSP_CAUSE_MIGRATED;
}

/* The instance that a cause cost most. */
struct nsp_worst_case {
    struct nsp_stretch stretch;
    struct nsp_stretch wait; /* Its longest, if that was in the cause's function; else empty. */
    uint32_t last_thread;
    uint64_t duration_ns, events;
    double extra_ns;
    uint32_t place;
};

struct nsp_worst_case nsp_worst_case_of(const struct nsp_instance *instance);

/* One kind in one function or segment, by whatever path. */
struct nsp_blame {
    enum nsp_cause_kind kind;
    double extra_ns; /* Summed over the slow instances. */
    /* The instances in which it is a large part of the extra time, and sums over those. */
    double instances, their_extra_ns, measure, usual_measure;
    double calls, error_ns, waits, moving_waits;
    double scaled_ns; /* The part of a usual running time that allows for extra calls. */
    struct nsp_worst_case worst;
};

struct nsp_blames NSP_VECTOR(struct nsp_blame);

#define NSP_NO_BLAME UINT32_MAX

struct nsp_jury;

/* Borrows `places` and `faults`, which may be NULL. `thinned` says that short calls may be missing,
 * so that counts mean nothing. */
struct nsp_jury *nsp_jury_create(const struct nsp_places *places,
                                 const struct nsp_trace_counter *faults, bool thinned);
void nsp_jury_destroy(struct nsp_jury *jury);

/* What an instance of a sample stands for: so many instances, and so many times its extra time. */
struct nsp_weight {
    double count, time;
};

#define NSP_ITSELF_ALONE ((struct nsp_weight){1, 1})

void nsp_jury_add_typical(struct nsp_jury *jury, const struct nsp_instance *instance, double count);

/* Comes after every typical one. No more than `extra_ns` is handed out. Returns the index of the
 * blame that got most, or NSP_NO_BLAME. */
uint32_t nsp_jury_judge(struct nsp_jury *jury, const struct nsp_instance *slow, double extra_ns,
                        struct nsp_weight weight);

const struct nsp_blames *nsp_jury_blames(const struct nsp_jury *jury);
