/* Tells a real change between two runs from noise. docs/diff.md gives the method. */
#pragma once

#include "analysis/observation.h"

enum nsp_side {
    NSP_OLD,
    NSP_NEW,
    NSP_SIDES
};

enum nsp_verdict {
    NSP_VERDICT_SAME, /* Times within the noise, and as many calls if those are exact. */
    NSP_VERDICT_SLOWER,
    NSP_VERDICT_FASTER,
    NSP_VERDICT_MORE_CALLS, /* And times within the noise. */
    NSP_VERDICT_FEWER_CALLS,
    NSP_VERDICT_ADDED,
    NSP_VERDICT_REMOVED,
    NSP_VERDICT_UNMATCHED, /* It cannot be told what it is in the other run. */
    NSP_VERDICTS
};

static inline bool nsp_is_real(enum nsp_verdict verdict)
{
    return verdict != NSP_VERDICT_SAME && verdict != NSP_VERDICT_UNMATCHED;
}

struct nsp_change {
    enum nsp_verdict verdict;
    bool timed;           /* In each run that has it. Else the rest is zero. */
    bool waits;           /* More than it runs, in either. */
    double ns[NSP_SIDES]; /* On the CPU or blocked: all but preemption. */
    double noise_ns;      /* What their difference had to exceed. */
    /* The part of the difference that moved between it and its callees, or that lies in calls which
     * only chance let into one trace. */
    double moved_ns;
    double real_ns; /* The rest if that is real, else what the change in calls is worth. */
};

/* One function or path in both runs. */
struct nsp_pair {
    struct nsp_observation sides[NSP_SIDES];
    bool unmatched;
    bool unpatched;   /* For a budget, in either run, which makes it unmatched. */
    bool ran_in_both; /* Though a filter or a window may hide it. */
    struct nsp_change changes[NSP_PARTS];
};

struct nsp_conditions {
    bool knows_off_cpu; /* In both runs. */
    bool concurrent;    /* In either, a thread may have waited for another. */
    bool sampled;       /* Timing decided which calls are in either, so counts are not exact. */
    bool cut;           /* Besides, a time range or a window cut calls short. */
    bool exact;         /* Every "time" is a count of instructions, which has no noise. */
    /* Unless they are 0, the times are estimates from samples of these periods, with no calls. */
    double periods_ns[NSP_SIDES];
};

static inline bool nsp_compares_samples(const struct nsp_conditions *conditions)
{
    return conditions->periods_ns[NSP_NEW] > 0;
}

/* For samples: the change in all the time on CPUs. Many functions may each change by too little to
 * tell. */
struct nsp_change nsp_judge_all_samples(const struct nsp_pair *pairs, size_t count,
                                        struct nsp_conditions conditions);

/* Fills in the changes of `pairs`, which between them hold all the time of both runs. Returns the
 * drift: how many times as long the typical function's calls took in the new run. */
double nsp_judge(struct nsp_pair *pairs, size_t count, struct nsp_conditions conditions);
