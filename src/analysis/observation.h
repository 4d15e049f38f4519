/* What one run saw of a function or a call path, reduced to what a comparison needs. */
#pragma once

#include "analysis/histogram.h"
#include "analysis/summary.h"

enum nsp_part {
    NSP_PART_SELF,
    NSP_PART_TOTAL,
    NSP_PARTS
};

struct nsp_timing {
    double wall_ns; /* If the measure is instructions, those; the rest is then 0. */
    double off_cpu_ns, off_cpu_doubt_ns;
    double blocked_ns, blocks; /* The part off the CPU that is no preemption, and in how many. */
    uint64_t samples;
    double error_ns;
    double hook_error_ns, waited_error_ns; /* Its parts from its own and other threads' hooks. */
};

/* Of the durations of whole calls. A stall is one that is far longer than nine tenths of them. */
struct nsp_shape {
    double median_ns, median_doubt_ns;
    double variation;    /* From 0, where the calls all take one time, to 1. */
    double deviation_ns; /* The standard deviation of their sum, without the stalls. */
    /* The time that all stalls added, the longest few, and the longest. */
    double stalls_ns, worst_stalls_ns, longest_stall_ns;
};

/* A zeroed one is of something that did not run. */
struct nsp_observation {
    bool present, timed;
    uint64_t calls;
    struct nsp_timing parts[NSP_PARTS];
    struct nsp_shape shape;
};

void nsp_timing_add(struct nsp_timing *sum, const struct nsp_timing *more);

/* Adds the calls and times of `figures`. */
void nsp_observation_add(struct nsp_observation *observation, const struct nsp_figures *figures);

struct nsp_shape nsp_shape_of(const struct nsp_histogram *durations, double step_ns);
