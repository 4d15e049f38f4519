#include "analysis/trie_order.h"

struct nsp_place *nsp_trie_order(const struct nsp_trie *trie)
{
    size_t count = trie->nodes.count;
    NSP_AUTO_FREE uint32_t *descendants = nsp_alloc(count, sizeof *descendants);
    for (size_t i = count; i-- > 1;)
        descendants[trie->nodes.items[i].parent] += descendants[i] + 1;

    struct nsp_place *order = nsp_alloc(count, sizeof *order);
    NSP_AUTO_FREE uint32_t *last_taken = nsp_alloc(count, sizeof *last_taken);
    for (uint32_t i = 1; i < count; i++) {
        uint32_t parent = trie->nodes.items[i].parent, place = last_taken[parent] + 1;
        order[place] = (struct nsp_place){i, place + descendants[i] + 1};
        last_taken[parent] = place + descendants[i];
        last_taken[i] = place;
    }
    return order;
}
