/* Keeps the heaviest part of something that is too large to draw. */
#pragma once

#include "analysis/figures.h"

struct nsp_weights NSP_VECTOR(double);

/* The least limit that no more than `most` of the weights are above; -1 if there are no more than
 * that in all. Releases them. */
double nsp_weights_cutoff(struct nsp_weights *weights, size_t most);

static inline double nsp_node_weight(const struct nsp_tree_node *node, enum nsp_ranking ranking)
{
    return !node->figures.timed          ? 0
           : ranking == NSP_RANK_BY_SELF ? nsp_figures_self(&node->figures)
                                         : nsp_figures_total(&node->figures);
}

struct nsp_pruning {
    double whole;  /* The weight of all roots, before. */
    size_t hidden; /* Nodes that had any weight. */
    double cutoff; /* None of those had more. */
};

/* Leaves at most `most` nodes, in their order, and none that weighs nothing. */
struct nsp_pruning nsp_tree_prune(struct nsp_tree *tree, enum nsp_ranking ranking, size_t most);
