#pragma once

#include "analysis/figures.h"

/* The figures of what nsp_summary_add_trie gives. The caller releases *out. */
static inline struct nsp_error *read_stored_tree(struct nsp_summary *summary, size_t thread,
                                                 enum nsp_times times, struct nsp_tree *out)
{
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie trie = {0};
    NSP_TRY(nsp_summary_add_trie(summary, thread, &trie));
    *out = nsp_figures_of_tree(&trie, summary, times);
    return NULL;
}
