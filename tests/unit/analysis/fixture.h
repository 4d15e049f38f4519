/* A naive model of what a recording should report. */
#pragma once

#include "analysis/summary.h"
#include "recordings.h"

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
