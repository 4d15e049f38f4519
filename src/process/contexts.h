/* The places at which a paused process will go on: where each thread stands, and where each signal
 * handler that is running will return to. */
#pragma once

#include "process/pause.h"
#include "process/procfs.h"

struct nsp_context {
    uint64_t ip;
    struct nsp_paused_thread *thread;
    uint64_t saved_at; /* Where a signal frame holds `ip`, or 0 for the thread's own. */
};
struct nsp_contexts NSP_VECTOR(struct nsp_context);

/* Signal frames are known by their looks, so a few may be dead ones. Those on a stack that a
 * handler has switched away from are missed. */
void nsp_contexts_find(struct nsp_pause *pause, int memory, const struct nsp_maps *maps,
                       struct nsp_contexts *contexts);

static inline bool nsp_context_is_in_syscall(const struct nsp_context *context)
{
    return !context->saved_at && nsp_paused_thread_is_in_syscall(context->thread);
}

struct nsp_error *nsp_context_move(struct nsp_context *context, int memory, uint64_t ip);
