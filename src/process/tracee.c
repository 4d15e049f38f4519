#include "process/tracee.h"

#include <errno.h>
#include <linux/rseq.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "process/memory.h"

enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
    USER_CS_64 = 0x33
};

struct nsp_error *nsp_tracee_watch_exec(pid_t tid)
{
    if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) == 0)
        return NULL;
    return nsp_error_system(errno, "ptrace");
}

bool nsp_tracee_has_execed(pid_t pid, int status, pid_t *tid)
{
    unsigned long former = (unsigned long)pid;
    if (status >> 16 != PTRACE_EVENT_EXEC)
        return false;
    ptrace(PTRACE_GETEVENTMSG, pid, 0, &former);
    *tid = (pid_t)former;
    return true;
}

void nsp_tracee_pass_stop(pid_t tid, int status, bool detach)
{
    bool is_event = status >> 16;
    long signal = is_event ? 0 : WSTOPSIG(status);
    if (detach)
        ptrace(PTRACE_DETACH, tid, 0, signal);
    else if (is_event && WSTOPSIG(status) != SIGTRAP) /* Job control has stopped it. */
        ptrace(PTRACE_LISTEN, tid, 0, 0);
    else
        ptrace(PTRACE_CONT, tid, 0, signal);
}

void nsp_tracee_interrupt(pid_t tid)
{
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
}

struct nsp_error *nsp_tracee_resume(const struct nsp_tracee *tracee, int request, int signal,
                                    int *status)
{
    siginfo_t stop = {0};
    if (ptrace(request, tracee->pid, 0, (long)signal) < 0)
        return nsp_error_system(errno, "ptrace");
    /* An exit is left for whoever collects the status. */
    while (waitid(P_PID, (id_t)tracee->pid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) < 0)
        if (errno != EINTR)
            return nsp_error_system(errno, "waiting for it");
    *status = stop.si_status;
    return stop.si_code == CLD_TRAPPED ? NULL : nsp_error_system(ESRCH, "it ended");
}

struct nsp_error *nsp_tracee_run_until(const struct nsp_tracee *tracee, int request, int wanted)
{
    for (int status = 0;;) {
        /* The kernel remembers a stop that we run it through, unless it is continued meanwhile. */
        NSP_TRY(nsp_tracee_resume(tracee, request, status == SIGSTOP ? SIGSTOP : 0, &status));
        if (status == wanted)
            return NULL;
        /* Every other signal is blocked, unless a seccomp filter or a fault forces it. */
        if (status != SIGSTOP && !(status >> 8))
            return nsp_error_create("what it was made to run raised SIG%s", sigabbrev_np(status));
    }
}

/* Single-stepping would be quicker, but its SIGTRAP resets a disposition that the program has
 * inherited. */
struct nsp_error *nsp_tracee_run_to_syscall_stop(struct nsp_tracee *tracee)
{
    tracee->is_in_exec = false;
    return nsp_tracee_run_until(tracee, PTRACE_SYSCALL, SYSCALL_STOP);
}

struct nsp_error *nsp_tracee_init(struct nsp_tracee *tracee, pid_t pid)
{
    *tracee = (struct nsp_tracee){.pid = pid, .memory = -1};
    siginfo_t stop = {0};
    if (ptrace(PTRACE_GETSIGINFO, pid, 0, &stop) < 0 ||
        ptrace(PTRACE_GETREGS, pid, 0, &tracee->registers) < 0)
        return nsp_error_system(errno, "ptrace");
    tracee->is_in_exec = stop.si_code >> 8 == PTRACE_EVENT_EXEC;
    if (tracee->is_in_exec)
        tracee->registers.rax = 0; /* As the exec is about to return. */
    if (tracee->registers.cs != USER_CS_64)
        return nsp_error_create("it is a 32-bit program");
    nsp_task_status_read(pid, &tracee->status);
    return nsp_memory_open(pid, &tracee->memory);
}

/* The vDSO falls back on system calls, so nothing need be written where other threads may run. */
uint64_t nsp_find_syscall(int memory, const struct nsp_maps *maps)
{
    uint8_t code[8192];
    NSP_EACH (mapping, maps) {
        ssize_t size = strcmp(mapping->path, "[vdso]") == 0
                           ? pread(memory, code, sizeof code, (off_t)mapping->start)
                           : 0;
        const uint8_t *found =
            size > 0 ? memmem(code, (size_t)size, NSP_SYSCALL_CODE, NSP_SYSCALL_SIZE) : NULL;
        if (found)
            return mapping->start + (uint64_t)(found - code);
    }
    return 0;
}

struct nsp_error *nsp_tracee_adopt(struct nsp_tracee *tracee, const struct nsp_pause *pause,
                                   int memory, const struct nsp_maps *maps, bool exempt)
{
    const struct nsp_paused_thread *thread = pause->threads.items;
    NSP_EACH (other, &pause->threads) /* Only through the first can it be sent a file. */
        thread = other->tid == pause->pid ? other : thread;
    *tracee = (struct nsp_tracee){.pid = thread->tid,
                                  .memory = memory,
                                  .registers = thread->registers,
                                  .syscall_at = nsp_find_syscall(memory, maps)};
    if (tracee->registers.cs != USER_CS_64)
        return nsp_error_create("it is a 32-bit program");
    if (!tracee->syscall_at)
        return nsp_error_create("it has no vDSO");
    nsp_task_status_read(tracee->pid, &tracee->status);
    if (exempt && ptrace(PTRACE_SETOPTIONS, tracee->pid, 0,
                         PTRACE_O_TRACESYSGOOD | PTRACE_O_SUSPEND_SECCOMP) < 0)
        return nsp_error_system(EPERM, "suspending its seccomp filter");
    /* The kernel forgets the sequence once it sees the thread outside, and would not abort it. */
    struct __ptrace_rseq_configuration rseq = {0};
    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->pid, sizeof rseq, &rseq);
    if (!rseq.rseq_abi_pointer)
        return NULL;
    tracee->sequence_at = rseq.rseq_abi_pointer + offsetof(struct rseq, rseq_cs);
    return nsp_memory_read(memory, tracee->sequence_at, &tracee->sequence, sizeof tracee->sequence);
}

struct nsp_error *nsp_tracee_transfer(const struct nsp_tracee *tracee, int request,
                                      struct user_regs_struct *registers)
{
    return ptrace(request, tracee->pid, 0, registers) < 0 ? nsp_error_system(errno, "ptrace")
                                                          : NULL;
}

struct nsp_error *nsp_tracee_store_registers(struct nsp_tracee *tracee)
{
    return nsp_tracee_transfer(tracee, PTRACE_SETREGS, &tracee->registers);
}

void nsp_tracee_release(struct nsp_tracee *tracee)
{
    nsp_error_destroy(nsp_tracee_restore(tracee)); /* Fails only if it has been killed. */
    ptrace(PTRACE_DETACH, tracee->pid, 0, 0);
    nsp_close_slot(&tracee->memory);
    tracee->memory = -1;
}
