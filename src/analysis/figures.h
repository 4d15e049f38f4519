/* Turns statistics in steps and hooks into the figures that views show. */
#pragma once

#include "analysis/function_table.h"
#include "analysis/summary.h"

/* The caller releases the vectors. Every function must be in the summary's catalog. */
struct nsp_function_rows nsp_figures_of_functions(const struct nsp_function_table *table,
                                                  const struct nsp_summary *summary,
                                                  enum nsp_times times);
struct nsp_tree nsp_figures_of_tree(const struct nsp_trie *trie, const struct nsp_summary *summary,
                                    enum nsp_times times);
