/* Sums up the events that a trace's focus leaves, on several CPUs at once. */
#pragma once

#include "query/trace.h"

/* Adds those of the threads with these numbers to `functions` and, unless it is NULL, to `tree`.
 * Returns each thread's facts, with the sums of what was left; the caller frees the array. */
struct nsp_trace_thread *nsp_scan(struct nsp_trace *trace, const size_t *threads, size_t count,
                                  struct nsp_function_table *functions, struct nsp_trie *tree);
