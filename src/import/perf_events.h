/* What a perf.data file's header says: above all, which of its events to import the samples of. A
 * trace holds one kind. */
#pragma once

#include "machine/perf_file.h"
#include "trace/samples.h"

/* The one named `wanted`; or if that is NULL, the first that measures time, or else the first. */
struct nsp_error *nsp_perf_choose_event(const struct nsp_perf_file *file, const char *wanted,
                                        const struct perf_event_attr **chosen);

/* A processor with two kinds of cores has an event for each. */
bool nsp_perf_is_same_event(const struct perf_event_attr *a, const struct perf_event_attr *b);

/* Whether its samples' periods are nanoseconds. */
bool nsp_perf_counts_ns(const struct perf_event_attr *event);

/* Its name borrows from the file. */
struct nsp_sampling nsp_perf_sampling(const struct nsp_perf_file *file,
                                      const struct perf_event_attr *event);

/* By its release. */
bool nsp_perf_is_of_our_kernel(const struct nsp_perf_file *file);
