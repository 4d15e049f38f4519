/* A thread that ptrace holds, and in which we can make system calls: the only one of a new program,
 * before its first instruction, or one of a paused process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "process/pause.h"
#include "process/procfs.h"

#define NSP_SYSCALL_CODE "\x0f\x05"
#define NSP_SYSCALL_SIZE 2

struct nsp_queued_call {
    const char *action; /* Names its failure. If NULL, that is no error. */
    long number;
    uint64_t arguments[6], result;
};

struct nsp_tracee {
    pid_t pid;
    int memory;
    struct user_regs_struct registers; /* What it resumes with. */
    uint64_t syscall_at; /* In a paused process, an instruction that it has already. Else 0. */
    struct nsp_task_status status;
    bool is_in_exec; /* The kernel has reported it, and has yet to return from it. */
    struct nsp_queued_call calls[8];
    size_t queued;
    /* While it is borrowed: */
    bool borrowed;
    bool loops; /* It makes a batch of calls with one stop. */
    uint64_t signal_mask;
    uint8_t code[24]; /* What it had where it stands. */
    size_t code_size;
    uint64_t sequence_at, sequence; /* The restartable sequence that it may be in. */
};

/* Where `size` bytes can be put on a stack, aligned, and clear of its red zone. */
static inline uint64_t nsp_stack_room(uint64_t sp, size_t size)
{
    const uint64_t red_zone = 128, alignment = 16;
    return (sp - red_zone - size) & -alignment;
}

/* Traces thread `tid` without stopping it, until its exec is reported. */
struct nsp_error *nsp_tracee_watch_exec(pid_t tid);

/* For a stop that waitpid reported: whether it is that exec, which thread `*tid` made. */
bool nsp_tracee_has_execed(pid_t pid, int status, pid_t *tid);

/* Lets a watched thread go on from any other stop, as it would untraced. */
void nsp_tracee_pass_stop(pid_t tid, int status, bool detach);

/* Makes a watched thread stop, so that it can be detached. */
void nsp_tracee_interrupt(pid_t tid);

/* Takes over at the exec, or where it was left after that. Whatever the result, nsp_tracee_release
 * must follow. */
struct nsp_error *nsp_tracee_init(struct nsp_tracee *tracee, pid_t pid);

/* Takes one of the threads, and borrows `memory`. nsp_tracee_restore must follow. If `exempt`, its
 * seccomp filter does not apply meanwhile, which fails with EPERM without CAP_SYS_ADMIN. */
struct nsp_error *nsp_tracee_adopt(struct nsp_tracee *tracee, const struct nsp_pause *pause,
                                   int memory, const struct nsp_maps *maps, bool exempt);

/* PTRACE_GETREGS or PTRACE_SETREGS. */
struct nsp_error *nsp_tracee_transfer(const struct nsp_tracee *tracee, int request,
                                      struct user_regs_struct *registers);

/* Each lets it run by that request of ptrace's: to its next stop; or, with its signals blocked
 * already, to the stop that waitid reports as `wanted`. */
struct nsp_error *nsp_tracee_resume(const struct nsp_tracee *tracee, int request, int signal,
                                    int *status);
struct nsp_error *nsp_tracee_run_until(const struct nsp_tracee *tracee, int request, int wanted);

/* Blocks its signals until nsp_tracee_restore. A system call in it does so by itself. */
struct nsp_error *nsp_tracee_borrow(struct nsp_tracee *tracee);

/* Lets it run, with its signals blocked already, to the next entry to or exit from a system call.
 */
struct nsp_error *nsp_tracee_run_to_syscall_stop(struct nsp_tracee *tracee);

/* The address of some `syscall` instruction in a process, or 0. */
uint64_t nsp_find_syscall(int memory, const struct nsp_maps *maps);

/* Puts off a system call until the next flush, which makes all that are queued, in order, whatever
 * their results. There is room for 8. The call can be read until the next batch is begun. */
const struct nsp_queued_call *nsp_tracee_queue(struct nsp_tracee *tracee, const char *action,
                                               long number, const uint64_t arguments[6]);
struct nsp_error *nsp_tracee_flush(struct nsp_tracee *tracee);

/* Queues a system call, and flushes. */
struct nsp_error *nsp_tracee_syscall(struct nsp_tracee *tracee, const char *action, long number,
                                     const uint64_t arguments[6], uint64_t *result);

/* Each gives it our descriptor `fd`, as number `*copy`, and writes to one page at `scratch`. The
 * first goes through our /proc entry, which another user or a container may not see; the second
 * through a socket, which needs pidfd_getfd. */
struct nsp_error *nsp_tracee_open_file(struct nsp_tracee *tracee, int fd, uint64_t scratch,
                                       uint64_t *copy);
struct nsp_error *nsp_tracee_send_file(struct nsp_tracee *tracee, int fd, uint64_t scratch,
                                       uint64_t *copy);

/* Flushes, undoes what running system calls did to it, and sets its registers. From here on it is
 * unharmed if we die. */
struct nsp_error *nsp_tracee_restore(struct nsp_tracee *tracee);

/* For one that is not borrowed, and whose `registers` have changed. */
struct nsp_error *nsp_tracee_store_registers(struct nsp_tracee *tracee);

/* Restores it and lets it run, untraced. */
void nsp_tracee_release(struct nsp_tracee *tracee);
