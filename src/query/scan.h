/* Sums up the events that a trace's focus leaves, on several CPUs at once. */
#pragma once

#include "query/trace.h"

/* A range of one thread's time, in steps. */
struct nsp_scan_piece {
    size_t index, number; /* Of its thread: among those scanned, and in the trace. */
    uint64_t from, to;
};

struct nsp_scan_pieces NSP_VECTOR(struct nsp_scan_piece);

/* Appends the pieces that the focused time of these threads is read in, and returns how many chunks
 * they have. */
size_t nsp_scan_cut(const struct nsp_trace *trace, const size_t *threads, size_t count,
                    struct nsp_scan_pieces *pieces);

/* One who needs a pass over the focus too, and thins it for the reader who makes that pass. */
struct nsp_scan_guest {
    /* Sets the stage of a piece's lane, which then leaves calls of `least_steps` or more, in the
     * guest's times. Any that has `levels` calls around it may be left out too. `worker` is below
     * NSP_MOST_WORKERS, and reads one lane at a time, to its end. */
    void (*attach)(void *context, size_t worker, size_t piece, struct nsp_lane *lane,
                   uint64_t least_steps, size_t levels);
    void *context;
};

/* Adds those of the threads with these numbers to `functions` and, unless it is NULL, to `tree`.
 * Returns each thread's facts, with the sums of what was left; the caller frees the array. */
struct nsp_trace_thread *nsp_scan(struct nsp_trace *trace, const size_t *threads, size_t count,
                                  struct nsp_function_table *functions, struct nsp_trie *tree);
