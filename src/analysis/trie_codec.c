#include "analysis/trie_codec.h"

/* Flags above the node's own, which say what fields follow. */
enum {
    HAS_TOTAL = 4,
    HAS_SELF = 8,
    HAS_DOUBT = 16,
    HAS_ITERATIONS = 32
};

#define MIN_NODE_SIZE 4
#define MAX_WEIGHT (2 * NSP_NODE_WEIGHT * NSP_MAX_NODES)

static bool same_cost(struct nsp_cost a, struct nsp_cost b)
{
    return a.steps == b.steps && a.overhead == b.overhead && a.error == b.error;
}

static void put_doubt(struct nsp_bytes *out, struct nsp_doubt doubt)
{
    nsp_put_uleb(out, doubt.ends);
    nsp_put_uleb(out, doubt.waits);
}

static struct nsp_doubt read_doubt(struct nsp_reader *block)
{
    uint64_t ends = nsp_read_uleb(block);
    return nsp_doubt_of(ends, nsp_read_uleb(block));
}

static void encode_node(const struct nsp_node *node, size_t index, struct nsp_bytes *out)
{
    unsigned flags = node->flags & NSP_NODE_STORED_FLAGS;
    if (!same_cost(node->total, (struct nsp_cost){0}) || !nsp_histogram_is_empty(&node->durations))
        flags |= HAS_TOTAL;
    if (!same_cost(node->self, node->total))
        flags |= HAS_SELF;
    if (node->total_doubt.ends | node->total_doubt.waits | node->self_doubt.ends |
        node->self_doubt.waits)
        flags |= HAS_DOUBT;
    if (nsp_node_iterations(node))
        flags |= HAS_ITERATIONS;
    nsp_put_uleb(out, index - node->parent);
    nsp_put_uleb(out, (uint32_t)(node->function + 1));
    nsp_put_uleb(out, flags);
    nsp_put_uleb(out, node->calls);
    if (flags & HAS_ITERATIONS)
        nsp_put_uleb(out, nsp_node_iterations(node));
    if (flags & HAS_SELF)
        nsp_put_cost(out, node->self);
    if (flags & HAS_DOUBT) {
        put_doubt(out, node->total_doubt);
        put_doubt(out, node->self_doubt);
    }
    if (flags & HAS_TOTAL) {
        nsp_put_cost(out, node->total);
        nsp_histogram_encode(&node->durations, out);
    }
}

void nsp_trie_encode(const struct nsp_trie *trie, struct nsp_bytes *out)
{
    nsp_put_uleb(out, trie->nodes.count ? trie->nodes.count - 1 : 0);
    nsp_put_uleb(out, trie->folded_paths);
    nsp_put_uleb(out, trie->folded_calls);
    for (size_t i = 1; i < trie->nodes.count; i++)
        encode_node(&trie->nodes.items[i], i, out);
}

static void decode_statistics(struct nsp_trie *into, uint32_t index, struct nsp_reader *block)
{
    struct nsp_node node = {.flags = (uint32_t)nsp_read_uleb(block)};
    node.calls = nsp_read_uleb(block);
    if (node.flags & HAS_ITERATIONS)
        nsp_node_set_iterations(&node, nsp_read_uleb(block));
    if (node.flags & HAS_SELF)
        node.self = nsp_read_cost(block);
    if (node.flags & HAS_DOUBT) {
        node.total_doubt = read_doubt(block);
        node.self_doubt = read_doubt(block);
    }
    if (node.flags & HAS_TOTAL) {
        node.total = nsp_read_cost(block);
        nsp_histogram_decode(&into->nodes.items[index].durations, block, &into->histogram_memory);
    }
    if (!(node.flags & HAS_SELF))
        node.self = node.total;
    nsp_trie_absorb(into, index, &node);
}

struct nsp_error *nsp_trie_decode(struct nsp_trie *into, struct nsp_reader block,
                                  size_t function_count)
{
    uint64_t count = nsp_read_uleb(&block);
    into->folded_paths += nsp_read_uleb(&block);
    into->folded_calls += nsp_read_uleb(&block);
    if (block.failed || count > nsp_reader_left(&block) / MIN_NODE_SIZE)
        return nsp_error_create("a call tree has an impossible size");
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(count + 1, sizeof *places);
    for (size_t i = 1; i <= count; i++) {
        uint64_t distance = nsp_read_uleb(&block);
        uint64_t function = nsp_read_uleb(&block);
        if (!distance || distance > i || function > function_count)
            return nsp_error_create("node %zu of a call tree is misplaced", i);
        places[i] = nsp_trie_child(into, places[i - distance], (uint32_t)function - 1);
        decode_statistics(into, places[i], &block);
        if (block.failed)
            return nsp_error_create("node %zu of a call tree is invalid", i);
        if (nsp_trie_weight(into) > MAX_WEIGHT)
            return nsp_error_create("a call tree is too large");
    }
    return NULL;
}
