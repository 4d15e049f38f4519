/* One pass over the timeline, on several CPUs, that counts the slow and the typical calls of many
 * functions, and draws a sample of each. The result does not depend on the number of CPUs. */
#pragma once

#include "query/explain/cohorts.h"
#include "query/explain/specimen.h"
#include "query/scan.h"

enum {
    /* What reading a call costs besides its events, in events. */
    NSP_SPECIMEN_EVENTS = 64
};

/* The calls of one group. */
struct nsp_census_group {
    uint64_t count;
    uint64_t fractions; /* Of a step: the sum of their durations. */
    /* One that was not sure to be drawn, chosen at random, in case no such one is. It has no events
     * if there is none. */
    struct nsp_specimen spare;
};

/* The outermost calls of the functions that have one name. */
struct nsp_census_subject {
    /* What to draw. A group's sample is expected to have no more than about `events`, or else to
     * have `draws` calls. A call has a share of those draws, which for a slow one rises with its
     * steps. */
    struct nsp_cohorts cohorts;
    double events, draws;
    double other_share, slow_share, share_of_step;
    bool has_values;   /* Which takes calls that are neither slow nor typical too. */
    bool counts_all;   /* Else only the slow ones are counted, which is much quicker. */
    bool wants_firsts; /* And those others too, in case the cohorts prove wrong. */

    /* What was found. */
    struct nsp_histogram durations;
    uint64_t seen, nested, incomplete; /* Of the nested, only those within one piece. */
    struct nsp_census_group slow, typical;
    struct nsp_specimen slowest;
    struct nsp_specimens drawn; /* In order. */
    struct nsp_specimens
        firsts; /* The first call in each of the histogram's buckets, and others. */
};

struct nsp_census {
    struct nsp_trace *trace;
    enum nsp_times times;
    struct NSP_VECTOR(struct nsp_census_subject *) subjects;
    uint32_t *subject_of;            /* By function, from 1; 0 for none. */
    struct nsp_landmarks *landmarks; /* By thread. They are added to, unless this is NULL. */
    struct nsp_census_pass *pass;
};

/* It must not move from now on. Another reader of the same focus may let the guest in. */
struct nsp_scan_guest nsp_census_begin(struct nsp_census *census);

/* Reads what no other reader has. Frees `subjects` and `subject_of`, and zeroes the census. */
void nsp_census_finish(struct nsp_census *census);

/* Leaves it as it was before a census. */
void nsp_census_forget(struct nsp_census_subject *subject);
