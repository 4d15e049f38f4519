/* The statistics of many threads, within a memory budget. Recording and rebuilding share it.
 *
 * Each thread gathers its own trie, and hands it in to the merged one when it ends or when memory
 * is short. Only then are paths folded, so many threads that do the same thing lose nothing. */
#pragma once

#include "analysis/call_stack.h"

struct nsp_profile_thread {
    /* The owner sets who it is and when it started, and owns the name. The rest is whole once the
     * thread has ended. */
    struct nsp_trace_thread facts;
    struct nsp_call_stack stack;
    size_t slot; /* Its place in the profile's `threads`. */
};

/* Takes a part of a thread's tree; the parts add up to the whole. A thread that is alone in having
 * made calls gets none, since the merged trie is its tree. */
typedef void nsp_tree_sink(void *context, uint64_t track, const struct nsp_trie *part);

struct nsp_profile {
    struct nsp_function_table functions;
    struct nsp_trie merged;
    struct NSP_VECTOR(struct nsp_profile_thread *) threads; /* Those that have not ended. */
    struct nsp_hook_costs costs;                            /* Set before a thread has events. */

    nsp_tree_sink *sink; /* May be NULL. */
    void *sink_context;
    size_t budget;      /* For the merged trie's weight. */
    size_t live_weight; /* Of the threads' own tries. */
    size_t live_floor;  /* Below this, handing those in again would free too little. */
    bool shared;        /* More than one thread has gone into `merged`. */
    uint64_t owner;     /* Else, the track of the one that has. */
};

/* `max_nodes` may be 0, for the default. */
void nsp_profile_init(struct nsp_profile *profile, uint32_t max_nodes);

/* Borrows `thread`, which must not move, until it ends. */
void nsp_profile_begin(struct nsp_profile *profile, struct nsp_profile_thread *thread);

/* The events must nest. */
void nsp_profile_apply(struct nsp_profile *profile, struct nsp_profile_thread *thread,
                       const struct nsp_event *events, size_t count);

/* Calls that are still open keep their time so far, as if suspended. */
void nsp_profile_end(struct nsp_profile *profile, struct nsp_profile_thread *thread);

/* The thread's place on the timeline. */
static inline uint64_t nsp_profile_step(const struct nsp_profile_thread *thread)
{
    return thread->facts.start_step + nsp_thread_time_steps(&thread->stack.open.time);
}

/* Its threads must all have ended. */
void nsp_profile_deinit(struct nsp_profile *profile);
