/* The stored form of a trie. */
#pragma once

#include "analysis/trie.h"
#include "base/error.h"

void nsp_trie_encode(const struct nsp_trie *trie, struct nsp_bytes *out);

/* Merges a stored trie in, which may be left partly done on error. Into an empty trie, nodes keep
 * their order. */
struct nsp_error *nsp_trie_decode(struct nsp_trie *into, struct nsp_reader block,
                                  size_t function_count);
