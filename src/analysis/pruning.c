#include "analysis/pruning.h"

/* Quickselect: the weight that has `rank` before it, in falling order. */
static double select_weight(double *weights, size_t count, size_t rank)
{
    for (uint64_t random = 1; count > 1;) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        double pivot = weights[(random >> 16) % count];
        size_t above = 0, below = count;
        for (size_t at = 0; at < below;) {
            double weight = weights[at];
            size_t place = weight > pivot ? above++ : weight < pivot ? --below : at;
            weights[at] = weights[place];
            weights[place] = weight;
            at += !(weight < pivot);
        }
        if (rank >= above && rank < below)
            return pivot;
        size_t skipped = rank < above ? 0 : below;
        count = rank < above ? above : count - below;
        weights += skipped;
        rank -= skipped;
    }
    return *weights;
}

double nsp_weights_cutoff(struct nsp_weights *weights, size_t most)
{
    double cutoff =
        weights->count > most ? select_weight(weights->items, weights->count, most) : -1;
    NSP_RELEASE(weights);
    return cutoff;
}

struct nsp_pruning nsp_tree_prune(struct nsp_tree *tree, enum nsp_ranking ranking, size_t most)
{
    struct nsp_weights weights = {0};
    NSP_EACH (node, tree)
        NSP_PUSH(&weights, nsp_node_weight(node, ranking));
    double cutoff = nsp_weights_cutoff(&weights, most);
    struct nsp_pruning pruning = {.cutoff = NSP_MAX(cutoff, 0)};

    NSP_AUTO_FREE uint32_t *places = nsp_alloc(tree->count, sizeof *places);
    uint32_t kept = 0;
    for (size_t i = 0; i < tree->count; i++) {
        struct nsp_tree_node node = tree->items[i];
        double weight = nsp_node_weight(&node, ranking);
        bool is_root = node.parent == NSP_NO_PARENT;
        pruning.whole += is_root ? weight : 0;
        node.parent = is_root ? NSP_NO_PARENT : places[node.parent];
        if (weight > pruning.cutoff && (is_root || node.parent != NSP_NO_PARENT)) {
            places[i] = kept;
            tree->items[kept++] = node;
        } else {
            places[i] = NSP_NO_PARENT;
            pruning.hidden += pruning.cutoff > 0 && weight > 0;
        }
    }
    tree->count = kept;
    return pruning;
}
