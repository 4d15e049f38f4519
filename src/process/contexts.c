#include "process/contexts.h"

#include <ucontext.h>

#include "process/memory.h"

enum {
    DEEPEST_HANDLER = 256 * 1024, /* Bytes of stack below its frame. */
    MOST_STACKS = 4,              /* Each frame may lead from a signal stack to another. */
    /* The part of ucontext_t that the kernel's has too. */
    HEAD_SIZE = offsetof(ucontext_t, uc_mcontext) + sizeof(mcontext_t),
    FRAME_ALIGNMENT = 16,
};

static bool is_signal_frame(const ucontext_t *frame, uint64_t address)
{
    const uint64_t user_segments = UINT64_C(0x002b000000000033);
    const uint64_t most_flags = 7;
    const uint64_t furthest_vectors = 1024;
    return (uint64_t)frame->uc_mcontext.gregs[REG_CSGSFS] == user_segments && !frame->uc_link &&
           frame->uc_flags <= most_flags &&
           (uint64_t)frame->uc_mcontext.fpregs - address <= furthest_vectors;
}

/* Returns the stack pointer of a frame that interrupted another stack, or 0. */
static uint64_t search_stack(struct nsp_paused_thread *thread, int memory,
                             const struct nsp_maps *maps, uint64_t sp, uint8_t *stack,
                             struct nsp_contexts *contexts)
{
    const struct nsp_mapping *mapping = nsp_maps_find(maps, sp);
    sp &= -(uint64_t)FRAME_ALIGNMENT;
    ssize_t size =
        mapping ? pread(memory, stack, NSP_MIN(mapping->end - sp, DEEPEST_HANDLER), (off_t)sp) : 0;
    uint64_t elsewhere = 0;
    for (ssize_t at = 0; at + HEAD_SIZE <= size; at += FRAME_ALIGNMENT) {
        const ucontext_t *frame = (const void *)(stack + at);
        uint64_t address = sp + (uint64_t)at;
        if (!is_signal_frame(frame, address))
            continue;
        const greg_t *saved = frame->uc_mcontext.gregs;
        NSP_PUSH(contexts, {(uint64_t)saved[REG_RIP], thread,
                            address + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP])});
        if (!elsewhere && (uint64_t)saved[REG_RSP] - sp >= (uint64_t)size)
            elsewhere = (uint64_t)saved[REG_RSP];
    }
    return elsewhere;
}

void nsp_contexts_find(struct nsp_pause *pause, int memory, const struct nsp_maps *maps,
                       struct nsp_contexts *contexts)
{
    NSP_AUTO_FREE uint8_t *stack = nsp_resize(NULL, DEEPEST_HANDLER + sizeof(ucontext_t), 1);
    NSP_EACH (thread, &pause->threads) {
        NSP_PUSH(contexts, {thread->registers.rip, thread, 0});
        uint64_t sp = thread->registers.rsp;
        for (int stacks = 0; sp && stacks < MOST_STACKS; stacks++)
            sp = search_stack(thread, memory, maps, sp, stack, contexts);
    }
}

struct nsp_error *nsp_context_move(struct nsp_context *context, int memory, uint64_t ip)
{
    context->ip = ip;
    if (context->saved_at)
        return nsp_memory_write(memory, context->saved_at, &ip, sizeof ip);
    context->thread->registers.rip = ip;
    return NULL;
}
