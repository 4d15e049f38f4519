/* Small recordings with fixed constants, and a naive model of what they should report. */
#pragma once

#include "analysis/recording.h"
#include "analysis/summary.h"
#include "scratch.h"
#include "trace/random_events.h"

#define TRACE_PATH "trace"
#define STEP_NS 10.0
#define TIMED_NS 12.5
#define TIMED_ERROR_NS 3.125
#define UNTIMED_NS 2.5
#define UNTIMED_ERROR_NS 1.25

#define ENTER(gap, function) ((struct nsp_event){gap, function, NSP_EVENT_ENTER})
#define LEAVE(gap) ((struct nsp_event){gap, 0, NSP_EVENT_LEAVE})
#define APPEND(track, ...)                                                                         \
    nsp_track_append(track, (struct nsp_event[]){__VA_ARGS__},                                     \
                     sizeof((struct nsp_event[]){__VA_ARGS__}) / sizeof(struct nsp_event))

/* Fills in the clock, the overhead and, if it is NULL, the path. Timed functions come first. */
struct nsp_recording *start_recording(struct nsp_recording_options options,
                                      uint32_t timed_functions, uint32_t counted_functions);
struct nsp_recording_totals finish_recording(struct nsp_recording *recording);

/* Gives each list a track, with its index as the tid, and feeds them in turn in seeded batches. */
void feed_threads(struct nsp_recording *recording, const struct event_list *threads, size_t count,
                  uint64_t seed);

struct nsp_summary *open_summary(void);
struct nsp_tree load_tree(struct nsp_summary *summary, size_t thread, enum nsp_times times);

#define assert_near(got, wanted, tolerance) check_near(got, wanted, tolerance, __FILE__, __LINE__)
void check_near(double got, double wanted, double tolerance, const char *file, int line);

/* Keeps every path and every sample, and charges each gap to all the calls that it lies in. */
struct model;
struct model *model_create(uint32_t function_count, const struct event_list *threads, size_t count);
void model_destroy(struct model *model);

/* Each function's calls, times, error bounds and percentiles, raw and corrected. */
void model_check_functions(const struct model *model, const struct nsp_summary *summary);

/* The tree has exactly the model's paths, each with the model's figures. */
void model_check_paths(const struct model *model, const struct nsp_summary *summary,
                       const struct nsp_tree *tree, enum nsp_times times);

/* Calls summed over nodes are right for each caller and callee. */
void model_check_edges(const struct model *model, const struct nsp_tree *tree);
