/* Holds every thread of a running process still for a moment, such that the process cannot tell. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/user.h>

#include "process/procfs.h"

/* The kernel's result for a system call that it is to make again, unless a handler runs. */
#define NSP_ERESTARTNOHAND 514

struct nsp_paused_thread {
    pid_t tid;
    struct user_regs_struct registers; /* What it resumes with. */
    struct user_regs_struct found;
};

static inline bool nsp_paused_thread_is_in_syscall(const struct nsp_paused_thread *thread)
{
    return (int64_t)thread->registers.orig_rax >= 0;
}

struct nsp_pause {
    /* Given. */
    pid_t pid;
    pid_t only;         /* If not 0, the other threads run on. */
    pid_t except;       /* A thread that the caller holds already, or 0. */
    bool is_descendant; /* Of ours. */
    /* Runs while they are held, perhaps in a child that shares our memory but not our descriptors.
     * If it fails with EAGAIN, the threads run on for a moment and it is called again. */
    struct nsp_error *(*work)(struct nsp_pause *pause);
    void *context;

    struct NSP_VECTOR(struct nsp_paused_thread) threads; /* For `work`; never empty. */
    bool awaits_busy_thread; /* From `work`: one that may only lack a CPU is in its way. */
    unsigned attempt;        /* From 0. */
    uint64_t longest_ns;     /* That one attempt held them. */
};

/* Appends the threads that it would stop now. */
void nsp_pause_list(const struct nsp_pause *pause, struct nsp_pids *tids);

/* Fails with ESRCH if the process has ended. */
struct nsp_error *nsp_pause_run(struct nsp_pause *pause);
