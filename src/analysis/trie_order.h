/* A trie's nodes in depth-first order, for adding up nodes that may lie beneath one another. */
#pragma once

#include "analysis/trie.h"

/* A node's descendants take the places right after its own. The root has place 0. */
struct nsp_place {
    uint32_t node;
    uint32_t end; /* The place after its last descendant. */
};

/* One for each node. The caller frees the array. */
struct nsp_place *nsp_trie_order(const struct nsp_trie *trie);

/* What the node at `place` adds to a sum of nodes that are taken in order: no total, if an earlier
 * one holds it. `*covered` starts as 0 for each sum. The result borrows the node's histogram. */
static inline struct nsp_node nsp_trie_share(const struct nsp_trie *trie,
                                             const struct nsp_place *order, uint32_t place,
                                             uint32_t *covered)
{
    struct nsp_node share = trie->nodes.items[order[place].node];
    if (place < *covered) {
        share.total = (struct nsp_cost){0};
        share.total_doubt = (struct nsp_doubt){0};
    } else {
        *covered = order[place].end;
    }
    return share;
}
