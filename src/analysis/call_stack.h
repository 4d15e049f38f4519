/* Follows one thread's events and gathers them in a trie of its own.
 *
 * Paths are exact down to NSP_EXACT_DEPTH. Below it, a call whose caller and callee already appear
 * as a pair in the deep part of the stack shares that pair's node. So deep recursion takes few
 * nodes, and each caller-callee count, summed over nodes, is still exact. */
#pragma once

#include "analysis/function_table.h"
#include "analysis/path_index.h"
#include "events/open_calls.h"

#define NSP_EXACT_DEPTH 512
#define NSP_MOST_EVENTS_AT_ONCE 512 /* More are applied rightly, but more slowly. */

/* Set `functions` and `costs`, and zero the rest. It allocates nothing until it has
 * events. */
struct nsp_call_stack {
    struct nsp_function_table *functions; /* Borrowed. */
    const struct nsp_hook_costs *costs;   /* Borrowed. */

    /* Its self times are not valid until nsp_call_stack_take, and `paths` stands in for its map. */
    struct nsp_trie trie;
    struct nsp_path_index paths;
    struct nsp_open_calls open;
    /* From a function, and from a deep caller-callee pair, to the outermost frame that has it. Only
     * deep calls fill these, and nothing clears them: an entry holds if its frame still matches. */
    struct nsp_map function_frames, pair_frames;

    uint64_t unseen_ends;
    /* Time off the CPU: in all, by the node that was innermost, and before each frame that is deep
     * and the outermost of its function. */
    struct nsp_absence off_cpu;
    struct nsp_map off_cpu_in; /* Owns its values, which are absences. */
    struct NSP_VECTOR(struct nsp_absence) off_cpu_before;
};

/* The events must nest. */
void nsp_call_stack_apply(struct nsp_call_stack *stack, const struct nsp_event *events,
                          size_t count);

/* Readies it for a trie of `nodes` nodes, which then need not be copied as it grows. */
void nsp_call_stack_reserve(struct nsp_call_stack *stack, size_t nodes);

/* Returns what was gathered since the last take, with the time so far of open calls, and adds it to
 * the function table. The result has no map of children. The stack keeps only the nodes of its open
 * calls. */
struct nsp_trie nsp_call_stack_take(struct nsp_call_stack *stack);

void nsp_call_stack_deinit(struct nsp_call_stack *stack);
