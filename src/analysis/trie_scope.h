/* What a scope leaves of a finished trie, for when the events are gone or too many. */
#pragma once

#include "analysis/function_table.h"
#include "events/scope.h"

/* Whether it tells every call's whole path, so that the results below are exact. */
bool nsp_trie_is_exact(const struct nsp_trie *trie);

/* The caller releases the result. */
struct nsp_trie nsp_trie_scope(const struct nsp_trie *trie, const struct nsp_scope *scope);

/* Of its outermost calls. */
struct nsp_cost nsp_trie_total(const struct nsp_trie *trie);

/* Adds every node that is not folded to its function's row. */
void nsp_trie_sum_functions(const struct nsp_trie *trie, struct nsp_function_table *table);
