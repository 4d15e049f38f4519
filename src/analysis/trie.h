/* The call trie: a node of statistics for each call path. */
#pragma once

#include "analysis/histogram.h"
#include "base/map.h"
#include "trace/cost.h"

#define NSP_TRIE_ROOT 0
#define NSP_TRIE_FOLDED UINT32_MAX /* The function of a node that stands for rare callees. */

/* What budgets count for a node, in bytes: itself, its map entry, and the slack in both. */
#define NSP_NODE_WEIGHT ((size_t)256)
#define NSP_DEFAULT_MAX_NODES 340000
#define NSP_MAX_NODES 2000000

enum {
    NSP_NODE_RECURSIVE = 1,    /* It also stands for deeper repeats of its caller and callee. */
    NSP_NODE_CALLS_LEAVES = 2, /* Its self time includes counted leaves. */
    NSP_NODE_STORED_FLAGS = 3,
    NSP_NODE_OUTERMOST = 4, /* While recording: no caller on its path is the same function. */
    NSP_NODE_INLINED = 8,   /* In some of its samples. */
    NSP_NODE_INTERPRETED = 16,
    NSP_NODE_SAMPLE_FLAGS = NSP_NODE_INLINED | NSP_NODE_INTERPRETED,
};

#define NSP_STEPS_PER_WAIT 256

/* What may have moved a time, besides the thread's own hooks. UINT32_MAX means any amount. */
struct nsp_doubt {
    uint32_t ends;  /* Steps by which unseen ends may have. */
    uint32_t waits; /* Its part in long gaps, where it may have waited for another traced thread. */
};

static inline struct nsp_doubt nsp_doubt_of(uint64_t ends, uint64_t waits)
{
    return (struct nsp_doubt){(uint32_t)NSP_MIN(ends, UINT32_MAX),
                              (uint32_t)NSP_MIN(waits, UINT32_MAX)};
}

/* Of one long gap. */
static inline struct nsp_doubt nsp_doubt_of_wait(uint64_t steps)
{
    return nsp_doubt_of(0, steps / NSP_STEPS_PER_WAIT + 1);
}

static inline void nsp_doubt_add(struct nsp_doubt *sum, struct nsp_doubt more)
{
    *sum = nsp_doubt_of((uint64_t)sum->ends + more.ends, (uint64_t)sum->waits + more.waits);
}

/* What every call updates fills the first of its two cache lines. */
struct nsp_node {
    _Alignas(64) uint64_t calls;
    struct nsp_cost total;
    uint32_t function, parent;
    /* Short durations that are not yet in the histogram. Most nodes never have more, and the rest
     * reach for their counters that much less often. Only a thread's own trie has any. A loop,
     * whose count is NSP_HOLDS_ITERATIONS, keeps its iterations here instead. */
    uint16_t recent[7];
    uint8_t recent_count;
    uint8_t flags;
    struct nsp_doubt total_doubt, self_doubt;
    struct nsp_histogram durations; /* Of finished calls, in steps, less overhead. */
    struct nsp_cost self;
};
_Static_assert(sizeof(struct nsp_node) == 128, "two cache lines");

#define NSP_HOLDS_ITERATIONS UINT8_MAX

static inline uint64_t nsp_node_iterations(const struct nsp_node *node)
{
    uint64_t iterations = 0;
    if (node->recent_count == NSP_HOLDS_ITERATIONS)
        memcpy(&iterations, node->recent, sizeof iterations);
    return iterations;
}

/* For a node with no recent durations. */
static inline void nsp_node_set_iterations(struct nsp_node *node, uint64_t iterations)
{
    node->recent_count = iterations ? NSP_HOLDS_ITERATIONS : 0;
    memcpy(node->recent, &iterations, sizeof iterations);
}

/* A zeroed one is empty, and gains its root with its first node. A parent precedes its children. */
struct nsp_trie {
    struct NSP_VECTOR(struct nsp_node) nodes;
    struct nsp_map children;
    size_t histogram_memory;
    unsigned folded_below; /* The least heat, as a grade, that survived its last folding. */
    uint64_t folded_paths, folded_calls; /* A path that returns and is folded again counts again. */
};

static inline uint64_t nsp_trie_key(uint32_t parent, uint32_t function)
{
    return (uint64_t)parent << 32 | function;
}

/* The child's index, or 0 if there is none. */
static inline uint32_t nsp_trie_find(const struct nsp_trie *trie, uint32_t parent,
                                     uint32_t function)
{
    return (uint32_t)nsp_map_get(&trie->children, nsp_trie_key(parent, function));
}

/* Finds or adds a child. Adding invalidates node pointers. */
uint32_t nsp_trie_child(struct nsp_trie *trie, uint32_t parent, uint32_t function);

/* Adds a node without entering it in the map. */
uint32_t nsp_trie_append(struct nsp_trie *trie, uint32_t parent, uint32_t function);

/* About its memory in bytes. */
static inline size_t nsp_trie_weight(const struct nsp_trie *trie)
{
    return trie->nodes.count * NSP_NODE_WEIGHT + trie->histogram_memory;
}

/* Makes room for `count` nodes in all. */
void nsp_trie_reserve(struct nsp_trie *trie, size_t count);

/* Moves the node's recent durations to its histogram. */
void nsp_trie_settle(struct nsp_trie *trie, struct nsp_node *node);

static inline void nsp_trie_add_duration(struct nsp_trie *trie, struct nsp_node *node,
                                         uint64_t steps)
{
    if (NSP_UNLIKELY(steps > UINT16_MAX || node->recent_count == NSP_HOLDS_ITERATIONS)) {
        nsp_histogram_add(&node->durations, steps, &trie->histogram_memory);
        return;
    }
    node->recent[node->recent_count++] = (uint16_t)steps;
    if (node->recent_count == NSP_LENGTH(node->recent))
        nsp_trie_settle(trie, node);
}

void nsp_trie_add_iterations(struct nsp_trie *trie, struct nsp_node *node, uint64_t iterations);

/* Adds the statistics of `from`, a node of another trie, to the node at `index`. */
void nsp_trie_absorb(struct nsp_trie *trie, uint32_t index, const struct nsp_node *from);

/* A new path that is colder than those which `into` last folded is folded at once. If `consume`,
 * `from` is left fit only for nsp_trie_deinit. */
void nsp_trie_merge(struct nsp_trie *into, struct nsp_trie *from, bool consume);

/* For a walk over all histograms that has reached node `index`: each is a cache miss otherwise. */
static inline void nsp_trie_fetch_ahead(const struct nsp_trie *trie, size_t index)
{
    if (index + 16 < trie->nodes.count)
        __builtin_prefetch(trie->nodes.items[index + 16].durations.counters);
}

/* Folds the coldest subtrees into a marked child of their parents, until the weight is at most
 * `weight` or only the root's folded child is left. Renumbers the nodes. */
void nsp_trie_fold(struct nsp_trie *trie, size_t weight);

/* Folds if the weight is over `budget`, far enough that it need not fold again soon. */
void nsp_trie_trim(struct nsp_trie *trie, size_t budget);

/* All the calls that went into it, folded ones included. */
uint64_t nsp_trie_calls(const struct nsp_trie *trie);

/* Leaves it empty. */
void nsp_trie_deinit(struct nsp_trie *trie);
