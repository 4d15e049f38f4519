/* Adds one part's stored figures to the joined trace's. */
#pragma once

#include "analysis/function_table.h"
#include "events/translation.h"

/* False, with nothing added, if it names a function that the translation lacks. */
bool nsp_trie_add_part(struct nsp_trie *into, const struct nsp_trie *part,
                       const struct nsp_translation *translation);

void nsp_function_table_add_part(struct nsp_function_table *into,
                                 const struct nsp_function_table *part,
                                 const struct nsp_translation *translation);
