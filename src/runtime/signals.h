/* Signal actions and frames, as the kernel has them. */
#pragma once

#include <asm/sigcontext.h>
#include <asm/siginfo.h>
#include <asm/signal.h>
#include <sys/syscall.h>

#include "runtime/runtime.h"

/* What a handler's third argument points to. */
struct nsp_signal_context {
    uint64_t flags, link, stack[3];
    struct sigcontext machine;
    uint64_t mask;
};

struct nsp_signal_action {
    uint64_t handler, flags, restorer, mask;
};

static inline bool nsp_is_fault(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL;
}

static inline long nsp_set_action(int number, const struct nsp_signal_action *action,
                                  struct nsp_signal_action *old)
{
    return nsp_rt_syscall(SYS_rt_sigaction, number, (long)action, (long)old, sizeof action->mask, 0,
                          0);
}

/* `status` is rax as `lahf; seto %al` leave it. */
static inline void nsp_restore_status(struct sigcontext *context, uint64_t status)
{
    const uint64_t in_ah = 0xd5, overflow = 1 << 11;
    context->eflags = (context->eflags & ~(in_ah | overflow)) | (status >> 8 & in_ah) |
                      (status & 1 ? overflow : 0);
}
