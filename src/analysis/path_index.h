/* Finds the nodes of a thread's own trie by a hash of the functions on their path. Unlike a
 * parent's index, that hash is known from the events alone, so one call's cache misses need not
 * wait for those of the call before. A node that is found is still checked against its parent and
 * function. */
#pragma once

#include "analysis/trie.h"

struct nsp_path_slot {
    uint32_t path, node; /* Node 0 marks a free slot. */
};

/* A zeroed one is empty, and must not be searched. */
struct nsp_path_index {
    struct nsp_path_slot *slots;
    uint32_t count, mask;
    unsigned shift;
};

static inline uint32_t nsp_path_extend(uint32_t path, uint32_t function)
{
    /* The mixing stays off the chain from one call to the next. */
    return path * 9 + (uint32_t)(((uint64_t)function + 1) * 0x9e3779b97f4a7c15U >> 16) *
                          (function * 2 + 0x85ebca6bU);
}

/* Where the search for `path` starts. Its node is nearly always there. */
static inline const struct nsp_path_slot *nsp_path_home(const struct nsp_path_index *index,
                                                        uint32_t path)
{
    return &index->slots[path >> index->shift];
}

/* 0 if there is none. */
static inline uint32_t nsp_path_find(const struct nsp_path_index *index,
                                     const struct nsp_node *nodes, uint32_t path, uint32_t parent,
                                     uint32_t function)
{
    for (uint32_t at = path >> index->shift;; at = (at + 1) & index->mask) {
        struct nsp_path_slot slot = index->slots[at];
        if (NSP_LIKELY(slot.path == path && nodes[slot.node].function == function &&
                       nodes[slot.node].parent == parent) ||
            !slot.node)
            return slot.node;
    }
}

void nsp_path_add(struct nsp_path_index *index, uint32_t path, uint32_t node);

/* Makes room for `count` paths in all. */
void nsp_path_reserve(struct nsp_path_index *index, size_t count);

/* Leaves it empty. */
void nsp_path_index_deinit(struct nsp_path_index *index);
