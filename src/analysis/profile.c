#include "analysis/profile.h"

#include <assert.h>

/* Events between checks of the budget. */
#define MAX_SLICE NSP_MOST_EVENTS_AT_ONCE

/* A part that a thread hands in before it ends is stored with at most one node for this many calls,
 * so that a program with millions of paths does not spend its file on them. */
#define CALLS_PER_STORED_NODE 32

#define LARGE_TRIE 32768

/* The function table cannot be folded. What it weighs beyond this comes out of the tries' budget.
 */
#define FREE_TABLE_WEIGHT ((size_t)16 << 20)

void nsp_profile_init(struct nsp_profile *profile, uint32_t max_nodes)
{
    size_t nodes = max_nodes ? NSP_MIN(max_nodes, NSP_MAX_NODES) : NSP_DEFAULT_MAX_NODES;
    size_t budget = nodes * NSP_NODE_WEIGHT;
    *profile = (struct nsp_profile){.budget = budget};
}

void nsp_profile_begin(struct nsp_profile *profile, struct nsp_profile_thread *thread)
{
    thread->stack =
        (struct nsp_call_stack){.functions = &profile->functions, .costs = &profile->costs};
    thread->slot = profile->threads.count;
    NSP_PUSH(&profile->threads, thread);
}

static void emit(struct nsp_profile *profile, uint64_t track, const struct nsp_trie *part)
{
    if (profile->sink)
        profile->sink(profile->sink_context, track, part);
}

static void merge_part(struct nsp_profile *profile, uint64_t track, struct nsp_trie *part,
                       bool last)
{
    if (!profile->merged.nodes.count)
        profile->owner = track;
    if (!profile->shared && profile->owner != track) {
        emit(profile, profile->owner, &profile->merged);
        profile->shared = true;
    }
    bool stored = profile->shared && profile->sink;
    nsp_trie_merge(&profile->merged, part, !stored);
    if (!stored)
        return;
    if (!last)
        nsp_trie_fold(part, nsp_trie_calls(part) / CALLS_PER_STORED_NODE * NSP_NODE_WEIGHT);
    NSP_EACH (node, &part->nodes)
        nsp_trie_settle(part, node);
    emit(profile, track, part);
}

static size_t trie_budget(const struct nsp_profile *profile)
{
    size_t table = nsp_function_table_weight(&profile->functions);
    size_t excess = table - NSP_MIN(table, FREE_TABLE_WEIGHT);
    return profile->budget - NSP_MIN(excess / 2, profile->budget / 4 * 3);
}

/* The threads may use what the merged trie does not, and half of the budget in any case. */
static size_t live_budget(const struct nsp_profile *profile)
{
    size_t budget = trie_budget(profile), merged = nsp_trie_weight(&profile->merged);
    return budget - NSP_MIN(merged, budget / 2);
}

static void hand_in(struct nsp_profile *profile, struct nsp_profile_thread *thread, bool last)
{
    struct nsp_trie part = nsp_call_stack_take(&thread->stack);
    profile->live_weight += nsp_trie_weight(&thread->stack.trie) - nsp_trie_weight(&part);
    if (!part.nodes.count) {
        nsp_trie_deinit(&part);
        return;
    }
    NSP_EACH (node, &part.nodes) {
        thread->facts.calls += node->calls;
        if (node->parent == NSP_TRIE_ROOT)
            thread->facts.traced = nsp_cost_plus(thread->facts.traced, node->total);
    }
    size_t nodes = part.nodes.count;
    /* Folding first spares a copy of all that the merged trie could not keep. */
    nsp_trie_trim(&part, trie_budget(profile));
    profile->merged.folded_below = NSP_MAX(profile->merged.folded_below, part.folded_below);
    if (last && !profile->merged.nodes.count)
        nsp_trie_reserve(&profile->merged, part.nodes.count + 2);
    merge_part(profile, thread->facts.track, &part, last);
    nsp_trie_deinit(&part);
    nsp_trie_trim(&profile->merged, trie_budget(profile));
    /* It will grow as large again, if it may, and need not be copied. */
    size_t most = live_budget(profile) / NSP_NODE_WEIGHT + MAX_SLICE;
    if (!last && nodes > LARGE_TRIE)
        nsp_call_stack_reserve(&thread->stack, NSP_MIN(nodes + nodes / 8, most));
}

static void relieve(struct nsp_profile *profile)
{
    /* Threads with over half the mean hold at least half of it all. */
    size_t threshold = profile->live_weight / profile->threads.count / 2;
    NSP_EACH (thread, &profile->threads)
        if (nsp_trie_weight(&(*thread)->stack.trie) > threshold)
            hand_in(profile, *thread, false);
    /* The nodes of open calls stay, and may be over the budget by themselves. */
    profile->live_floor = profile->live_weight + profile->live_weight / 2;
}

void nsp_profile_apply(struct nsp_profile *profile, struct nsp_profile_thread *thread,
                       const struct nsp_event *events, size_t count)
{
    thread->facts.events += count;
    for (size_t done = 0; done < count; done += MAX_SLICE) {
        size_t before = nsp_trie_weight(&thread->stack.trie);
        nsp_call_stack_apply(&thread->stack, events + done, NSP_MIN(count - done, MAX_SLICE));
        profile->live_weight += nsp_trie_weight(&thread->stack.trie) - before;
        if (NSP_UNLIKELY(profile->live_weight > live_budget(profile) &&
                         profile->live_weight > profile->live_floor))
            relieve(profile);
    }
}

void nsp_profile_end(struct nsp_profile *profile, struct nsp_profile_thread *thread)
{
    while (nsp_open_calls_depth(&thread->stack.open))
        nsp_call_stack_apply(&thread->stack, &(struct nsp_event){.kind = NSP_EVENT_SUSPEND}, 1);
    hand_in(profile, thread, true);
    thread->facts.end_step = nsp_profile_step(thread);
    thread->facts.paused = thread->stack.open.time.paused;
    thread->facts.unseen_ends = thread->stack.unseen_ends;
    nsp_call_stack_deinit(&thread->stack);

    struct nsp_profile_thread *moved = profile->threads.items[--profile->threads.count];
    profile->threads.items[thread->slot] = moved;
    moved->slot = thread->slot;
}

void nsp_profile_deinit(struct nsp_profile *profile)
{
    assert(!profile->threads.count);
    NSP_RELEASE(&profile->threads);
    nsp_trie_deinit(&profile->merged);
    nsp_function_table_deinit(&profile->functions);
}
