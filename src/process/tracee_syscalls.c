/* Makes system calls in a tracee. ptrace stops it twice for each, and the stops cost more than the
 * calls. So a new program makes a whole batch from a loop, which ends in a trap. */
#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "process/memory.h"
#include "process/tracee.h"

/* rsp points to ebx rows of `struct row`. */
static const uint8_t loop_code[] = {
    0x58, 0x5f, 0x5e, 0x5a,             /* pop %rax, %rdi, %rsi, %rdx */
    0x41, 0x5a, 0x41, 0x58, 0x41, 0x59, /* pop %r10, %r8, %r9 */
    0x0f, 0x05,                         /* syscall */
    0x48, 0x89, 0x44, 0x24, 0xc8,       /* mov %rax, -56(%rsp) */
    0xff, 0xcb,                         /* dec %ebx */
    0x75, 0xeb,                         /* jnz to the start */
    0xcc,                               /* int3 */
};
_Static_assert(sizeof loop_code <= sizeof((struct nsp_tracee *)0)->code, "it can be undone");

struct row {
    uint64_t number_then_result, arguments[6];
};

#define TRAP_BIT (UINT64_C(1) << (SIGTRAP - 1))

/* A trap would unblock SIGTRAP, or stop its being ignored. Only a program that has yet to run has
 * no other thread that might come to the loop. */
static bool can_loop(const struct nsp_tracee *tracee)
{
    return tracee->is_in_exec &&
           !((tracee->signal_mask | tracee->status.ignored_signals) & TRAP_BIT) &&
           tracee->registers.rip % PAGE_SIZE + sizeof loop_code <= PAGE_SIZE;
}

struct nsp_error *nsp_tracee_borrow(struct nsp_tracee *tracee)
{
    if (ptrace(PTRACE_GETSIGMASK, tracee->pid, sizeof tracee->signal_mask, &tracee->signal_mask) <
        0)
        return nsp_error_system(errno, "ptrace");
    tracee->loops = can_loop(tracee);
    tracee->code_size = tracee->loops ? sizeof loop_code : NSP_SYSCALL_SIZE;
    uint64_t rip = tracee->registers.rip, blocked = tracee->loops ? ~TRAP_BIT : UINT64_MAX;
    if (!tracee->syscall_at)
        NSP_TRY(nsp_memory_read(tracee->memory, rip, tracee->code, tracee->code_size));
    if (ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof blocked, &blocked) < 0)
        return nsp_error_system(errno, "ptrace");
    tracee->borrowed = true;
    const void *code = tracee->loops ? (const void *)loop_code : NSP_SYSCALL_CODE;
    return tracee->syscall_at ? NULL
                              : nsp_memory_write(tracee->memory, rip, code, tracee->code_size);
}

static struct nsp_error *make_one(struct nsp_tracee *tracee, struct nsp_queued_call *call)
{
    if (tracee->is_in_exec) /* Its result would overwrite the call's number. */
        NSP_TRY(nsp_tracee_run_to_syscall_stop(tracee));
    struct user_regs_struct registers = tracee->registers;
    registers.rip = tracee->syscall_at ? tracee->syscall_at : registers.rip;
    registers.orig_rax = UINT64_MAX; /* No call of its own is to be restarted yet. */
    registers.rax = (uint64_t)call->number;
    registers.rdi = call->arguments[0];
    registers.rsi = call->arguments[1];
    registers.rdx = call->arguments[2];
    registers.r10 = call->arguments[3];
    registers.r8 = call->arguments[4];
    registers.r9 = call->arguments[5];
    NSP_TRY(nsp_tracee_transfer(tracee, PTRACE_SETREGS, &registers));
    NSP_TRY(nsp_tracee_run_to_syscall_stop(tracee));
    NSP_TRY(nsp_tracee_run_to_syscall_stop(tracee));
    NSP_TRY(nsp_tracee_transfer(tracee, PTRACE_GETREGS, &registers));
    call->result = registers.rax;
    return NULL;
}

static struct nsp_error *run_to_trap(struct nsp_tracee *tracee)
{
    siginfo_t trap = {0};
    tracee->is_in_exec = false;
    NSP_TRY(nsp_tracee_run_until(tracee, PTRACE_CONT, SIGTRAP));
    if (ptrace(PTRACE_GETSIGINFO, tracee->pid, 0, &trap) == 0 && trap.si_code != SI_KERNEL)
        return nsp_tracee_resume(tracee, PTRACE_CONT, SIGTRAP, &(int){0}); /* Sent, to end it. */
    /* Until the stop is collected, our death would deliver the signal. */
    waitid(P_PID, (id_t)tracee->pid, &trap, WSTOPPED | WNOHANG | __WALL);
    return NULL;
}

static struct nsp_error *make_in_loop(struct nsp_tracee *tracee, size_t count)
{
    static const struct row blank[NSP_LENGTH(tracee->calls)];
    struct row rows[NSP_LENGTH(blank)];
    for (size_t i = 0; i < count; i++) {
        rows[i].number_then_result = (uint64_t)tracee->calls[i].number;
        memcpy(rows[i].arguments, tracee->calls[i].arguments, sizeof rows[i].arguments);
    }
    size_t size = count * sizeof *rows;
    struct user_regs_struct registers = tracee->registers;
    registers.rsp -= size;
    registers.rbx = count;
    NSP_TRY(nsp_memory_write(tracee->memory, registers.rsp, rows, size));
    NSP_TRY(nsp_tracee_transfer(tracee, PTRACE_SETREGS, &registers));
    NSP_TRY(run_to_trap(tracee));
    NSP_TRY(nsp_memory_read(tracee->memory, registers.rsp, rows, size));
    for (size_t i = 0; i < count; i++)
        tracee->calls[i].result = rows[i].number_then_result;
    return nsp_memory_write(tracee->memory, registers.rsp, blank, size);
}

struct nsp_error *nsp_tracee_flush(struct nsp_tracee *tracee)
{
    size_t count = tracee->queued;
    tracee->queued = 0;
    if (!count)
        return NULL;
    if (!tracee->borrowed)
        NSP_TRY(nsp_tracee_borrow(tracee));
    if (tracee->loops)
        NSP_TRY(make_in_loop(tracee, count));
    for (size_t i = 0; !tracee->loops && i < count; i++)
        NSP_TRY(make_one(tracee, &tracee->calls[i]));
    for (const struct nsp_queued_call *call = tracee->calls; call < tracee->calls + count; call++)
        if (call->action && call->result > -PAGE_SIZE)
            return nsp_error_system((int)-call->result, "%s", call->action);
    return NULL;
}

const struct nsp_queued_call *nsp_tracee_queue(struct nsp_tracee *tracee, const char *action,
                                               long number, const uint64_t arguments[6])
{
    assert(tracee->queued < NSP_LENGTH(tracee->calls));
    struct nsp_queued_call *call = &tracee->calls[tracee->queued++];
    *call = (struct nsp_queued_call){.action = action, .number = number};
    memcpy(call->arguments, arguments, sizeof call->arguments);
    return call;
}

struct nsp_error *nsp_tracee_syscall(struct nsp_tracee *tracee, const char *action, long number,
                                     const uint64_t arguments[6], uint64_t *result)
{
    const struct nsp_queued_call *call = nsp_tracee_queue(tracee, action, number, arguments);
    NSP_TRY(nsp_tracee_flush(tracee));
    if (result)
        *result = call->result;
    return NULL;
}

/* Leads it back to the kind of stop that it was found in, after which the kernel restarts calls. */
static struct nsp_error *return_to_pause(struct nsp_tracee *tracee)
{
    if (tracee->sequence)
        NSP_TRY(nsp_memory_write(tracee->memory, tracee->sequence_at, &tracee->sequence,
                                 sizeof tracee->sequence));
    nsp_tracee_interrupt(tracee->pid);
    return nsp_tracee_resume(tracee, PTRACE_CONT, 0, &(int){0});
}

static struct nsp_error *give_back(struct nsp_tracee *tracee)
{
    tracee->borrowed = false;
    NSP_TRY(nsp_tracee_store_registers(tracee));
    if (ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof tracee->signal_mask, &tracee->signal_mask) <
        0)
        return nsp_error_system(errno, "ptrace");
    return tracee->syscall_at ? return_to_pause(tracee)
                              : nsp_memory_write(tracee->memory, tracee->registers.rip,
                                                 tracee->code, tracee->code_size);
}

struct nsp_error *nsp_tracee_restore(struct nsp_tracee *tracee)
{
    struct nsp_error *err = nsp_tracee_flush(tracee);
    struct nsp_error *later = tracee->borrowed ? give_back(tracee) : NULL;
    nsp_error_destroy(err ? later : NULL);
    return err ? err : later;
}
