/* Turns statistics in steps and hooks into the figures that views show. */
#pragma once

#include "analysis/function_table.h"
#include "analysis/summary.h"

/* A flag of a node that is never stored: its children are left out. */
#define NSP_NODE_CUT 0x80

enum nsp_ranking {
    NSP_RANK_BY_TOTAL,
    NSP_RANK_BY_SELF,
};

/* A node that sums several functions has NSP_FOLDED for its own. */
struct nsp_figures nsp_figures_of_node(const struct nsp_node *node,
                                       const struct nsp_summary *summary, enum nsp_times times);

/* The caller releases the vectors. Every function must be in the summary's catalog. */
struct nsp_function_rows nsp_figures_of_functions(const struct nsp_function_table *table,
                                                  const struct nsp_summary *summary,
                                                  enum nsp_times times);
struct nsp_tree nsp_figures_of_tree(const struct nsp_trie *trie, const struct nsp_summary *summary,
                                    enum nsp_times times);

/* For a trie whose nodes all hold figures of their root's function. */
struct nsp_tree nsp_figures_of_inverted_tree(const struct nsp_trie *trie,
                                             const struct nsp_summary *summary,
                                             enum nsp_times times, enum nsp_ranking ranking);

/* Adds what can be added: the calls, and the times of the functions themselves. */
void nsp_figures_add_own(struct nsp_figures *sum, const struct nsp_figures *more);
