/* An opened trace's sampled stacks, as its filter leaves them. */
#pragma once

#include "analysis/samples/sample_walk.h"
#include "query/trace.h"

/* Read-only outside of this folder. */
struct nsp_trace_samples {
    struct nsp_sample_set set;
    /* The trace's own two if its figures are of samples, and else the two beside them. */
    struct nsp_summary *summary;
    struct nsp_function_table *functions;
    struct nsp_summary summary_beside;
    struct nsp_function_table functions_beside;

    struct nsp_sample_sums sums;       /* In the focused threads and time. */
    struct nsp_cost *threads, *frames; /* As in struct nsp_sample_results. */
    struct nsp_sample_walker walker;
    size_t *thread_ends;    /* In `sums`, once they are sorted by thread. */
    struct nsp_map entries; /* From a module and an address to a function, once `has_entries`. */
    bool has_entries;
};

/* Each says why samples cannot be had so, or is NULL. For times, they must have been read. */
struct nsp_error *nsp_trace_check_samples(const struct nsp_trace *trace, bool needs_times);
struct nsp_error *nsp_focus_check_for_samples(const struct nsp_focus *focus);

/* Reads them into `trace->samples`, if the trace has any and its needs ask for them. It comes
 * before the focus is set, since it adds functions and threads. `filter` may be NULL. */
struct nsp_error *nsp_trace_load_samples(struct nsp_trace *trace, const struct nsp_filter *filter);

/* Works out their figures. It comes once `trace->summary` is a copy of the whole, without threads.
 */
struct nsp_error *nsp_trace_narrow_samples(struct nsp_trace *trace);

/* Accepts NULL. */
void nsp_trace_samples_destroy(struct nsp_trace_samples *samples);

/* Adds the paths of a thread, by its number in the whole trace, to the empty `out`. */
void nsp_sampled_thread_trie(struct nsp_trace *trace, size_t number, struct nsp_trie *out);

/* For costs as analysis/samples/sample_walk.h has them. They are both total and self figures. */
struct nsp_figures nsp_sampled_figures(const struct nsp_trace *trace, struct nsp_cost cost);

/* Gives the rows of traced functions their samples, and adds an untimed row for each function that
 * was only sampled. They stay in the catalog's order. */
void nsp_add_samples_to_rows(const struct nsp_trace *trace, struct nsp_function_rows *rows);

/* False if it lies outside of the focus's time. One off the CPU is cut to that. */
bool nsp_focus_clip_sample(const struct nsp_focus *focus, double step_ns,
                           struct nsp_timed_sample *sample);

/* Those that bear on samples, whether they are shown or only lie beside the calls. */
void nsp_add_sample_notices(struct nsp_notices *notices, const struct nsp_trace *trace);
