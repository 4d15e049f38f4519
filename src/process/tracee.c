#include "process/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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

static const uint8_t syscall_code[] = {0x0f, 0x05};

static struct nsp_error *await_stop(const struct nsp_tracee *tracee, siginfo_t *stop)
{
    /* An exit is left for whoever collects the status. */
    while (waitid(P_PID, (id_t)tracee->pid, stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) < 0)
        if (errno != EINTR)
            return nsp_error_system(errno, "waiting for it");
    return stop->si_code == CLD_TRAPPED ? NULL : nsp_error_system(ESRCH, "it ended");
}

/* Single-stepping would be quicker, but its SIGTRAP resets a disposition that the program has
 * inherited. */
struct nsp_error *nsp_tracee_run_to_syscall_stop(struct nsp_tracee *tracee)
{
    for (long signal = 0;;) {
        siginfo_t stop = {0};
        if (ptrace(PTRACE_SYSCALL, tracee->pid, 0, signal) < 0)
            return nsp_error_system(errno, "ptrace");
        NSP_TRY(await_stop(tracee, &stop));
        if (stop.si_status == SYSCALL_STOP)
            return NULL;
        /* The kernel remembers a stop that we run it through, unless it is continued meanwhile.
         * Every other signal is blocked, unless a seccomp filter or a fault forces it. */
        signal = stop.si_status == SIGSTOP ? SIGSTOP : 0;
        if (!signal && !(stop.si_status >> 8))
            return nsp_error_create("what it was made to run raised SIG%s",
                                    sigabbrev_np(stop.si_status));
    }
}

struct nsp_error *nsp_tracee_init(struct nsp_tracee *tracee, pid_t pid)
{
    *tracee = (struct nsp_tracee){.pid = pid, .memory = -1};
    siginfo_t stop = {0};
    ptrace(PTRACE_GETSIGINFO, pid, 0, &stop);
    if (stop.si_code != SYSCALL_STOP) /* The exec is reported before it returns. */
        NSP_TRY(nsp_tracee_run_to_syscall_stop(tracee));
    if (ptrace(PTRACE_GETREGS, pid, 0, &tracee->registers) < 0)
        return nsp_error_system(errno, "ptrace");
    if (tracee->registers.cs != USER_CS_64)
        return nsp_error_create("it is a 32-bit program");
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
            size > 0 ? memmem(code, (size_t)size, syscall_code, sizeof syscall_code) : NULL;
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

struct nsp_error *nsp_tracee_borrow(struct nsp_tracee *tracee)
{
    uint64_t all = UINT64_MAX;
    if (!tracee->syscall_at)
        NSP_TRY(nsp_memory_read(tracee->memory, tracee->registers.rip, tracee->code,
                                sizeof tracee->code));
    if (ptrace(PTRACE_GETSIGMASK, tracee->pid, sizeof all, &tracee->signal_mask) < 0 ||
        ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof all, &all) < 0)
        return nsp_error_system(errno, "ptrace");
    tracee->borrowed = true;
    if (tracee->syscall_at)
        return NULL;
    return nsp_memory_write(tracee->memory, tracee->registers.rip, syscall_code,
                            sizeof syscall_code);
}

struct nsp_error *nsp_tracee_syscall(struct nsp_tracee *tracee, const char *action, long number,
                                     const uint64_t arguments[6], uint64_t *result)
{
    if (!tracee->borrowed)
        NSP_TRY(nsp_tracee_borrow(tracee));
    struct user_regs_struct registers = tracee->registers;
    registers.rip = tracee->syscall_at ? tracee->syscall_at : registers.rip;
    registers.orig_rax = UINT64_MAX; /* No call of its own is to be restarted yet. */
    registers.rax = (uint64_t)number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    if (ptrace(PTRACE_SETREGS, tracee->pid, 0, &registers) < 0)
        return nsp_error_system(errno, "ptrace");
    NSP_TRY(nsp_tracee_run_to_syscall_stop(tracee));
    NSP_TRY(nsp_tracee_run_to_syscall_stop(tracee));
    if (ptrace(PTRACE_GETREGS, tracee->pid, 0, &registers) < 0)
        return nsp_error_system(errno, "ptrace");
    if (registers.rax > (uint64_t)-4096)
        return nsp_error_system((int)-registers.rax, "%s", action);
    if (result)
        *result = registers.rax;
    return NULL;
}

/* A message of one byte and one descriptor. */
struct parcel {
    struct msghdr header;
    struct iovec vector;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    int sockets[2];
    char byte;
};

/* Points its fields to one another, for when it stands at `address`. */
static void address_parcel(struct parcel *parcel, uintptr_t address)
{
    parcel->vector = (struct iovec){(void *)(address + offsetof(struct parcel, byte)), 1};
    parcel->header =
        (struct msghdr){.msg_iov = (void *)(address + offsetof(struct parcel, vector)),
                        .msg_iovlen = 1,
                        .msg_control = (void *)(address + offsetof(struct parcel, control)),
                        .msg_controllen = sizeof parcel->control};
}

static struct nsp_error *pass_parcel(struct nsp_tracee *tracee, int fd, uint64_t scratch,
                                     const int sockets[2], uint64_t *copy)
{
    struct parcel parcel = {0};
    address_parcel(&parcel, (uintptr_t)&parcel);
    struct cmsghdr *control = (struct cmsghdr *)parcel.control;
    control->cmsg_len = CMSG_LEN(sizeof fd);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(control), &fd, sizeof fd);
    NSP_AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, tracee->pid, 0);
    NSP_AUTO_CLOSE int sender =
        process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, sockets[0], 0);
    if (sender < 0 || sendmsg(sender, &parcel.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return nsp_error_system(errno, "sending it the event buffers");

    address_parcel(&parcel, scratch);
    NSP_TRY(nsp_memory_write(tracee->memory, scratch, &parcel, sizeof parcel));
    NSP_TRY(nsp_tracee_syscall(tracee, "receiving the event buffers", SYS_recvmsg,
                               (uint64_t[6]){(uint64_t)sockets[1], scratch, MSG_DONTWAIT}, NULL));
    NSP_TRY(nsp_memory_read(tracee->memory, scratch, &parcel, sizeof parcel));
    if (parcel.header.msg_flags & MSG_CTRUNC)
        return nsp_error_system(EMFILE, "receiving the event buffers");
    memcpy(&fd, CMSG_DATA(control), sizeof fd);
    *copy = (uint64_t)fd;
    return NULL;
}

struct nsp_error *nsp_tracee_send_file(struct nsp_tracee *tracee, int fd, uint64_t scratch,
                                       uint64_t *copy)
{
    int sockets[2];
    NSP_TRY(nsp_tracee_syscall(tracee, "making a socket pair", SYS_socketpair,
                               (uint64_t[6]){AF_UNIX, SOCK_DGRAM, 0, scratch}, NULL));
    NSP_TRY(nsp_memory_read(tracee->memory, scratch, sockets, sizeof sockets));
    struct nsp_error *err = pass_parcel(tracee, fd, scratch, sockets, copy);
    for (size_t i = 0; i < NSP_LENGTH(sockets); i++)
        nsp_error_destroy(nsp_tracee_syscall(tracee, "close", SYS_close,
                                             (uint64_t[6]){(uint64_t)sockets[i]}, NULL));
    return err;
}

struct nsp_error *nsp_tracee_open_file(struct nsp_tracee *tracee, int fd, uint64_t scratch,
                                       uint64_t *copy)
{
    /* Its own /proc may be another namespace's, where our id means some other process. */
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/fd/%d", getpid(), fd);
    NSP_AUTO_FREE char *as_it_sees = nsp_format("/proc/%d/root%s", tracee->pid, path);
    struct stat ours;
    struct stat seen;
    if (fstat(fd, &ours) < 0 || stat(as_it_sees, &seen) < 0 || ours.st_ino != seen.st_ino ||
        ours.st_dev != seen.st_dev)
        return nsp_error_create("its sandbox keeps the event buffers out");
    NSP_TRY(nsp_memory_write(tracee->memory, scratch, path, strlen(path) + 1));
    return nsp_tracee_syscall(tracee, "opening the event buffers", SYS_openat,
                              (uint64_t[6]){(uint64_t)AT_FDCWD, scratch, O_RDWR | O_CLOEXEC}, copy);
}

/* Leads it back to the kind of stop that it was found in, after which the kernel restarts calls. */
static struct nsp_error *return_to_pause(struct nsp_tracee *tracee)
{
    if (tracee->sequence)
        NSP_TRY(nsp_memory_write(tracee->memory, tracee->sequence_at, &tracee->sequence,
                                 sizeof tracee->sequence));
    if (ptrace(PTRACE_INTERRUPT, tracee->pid, 0, 0) < 0 ||
        ptrace(PTRACE_CONT, tracee->pid, 0, 0) < 0)
        return nsp_error_system(errno, "ptrace");
    return await_stop(tracee, &(siginfo_t){0});
}

struct nsp_error *nsp_tracee_restore(struct nsp_tracee *tracee)
{
    if (!tracee->borrowed)
        return NULL;
    tracee->borrowed = false;
    if (ptrace(PTRACE_SETREGS, tracee->pid, 0, &tracee->registers) < 0 ||
        ptrace(PTRACE_SETSIGMASK, tracee->pid, sizeof tracee->signal_mask, &tracee->signal_mask) <
            0)
        return nsp_error_system(errno, "ptrace");
    if (tracee->syscall_at)
        return return_to_pause(tracee);
    return nsp_memory_write(tracee->memory, tracee->registers.rip, tracee->code,
                            sizeof tracee->code);
}

struct nsp_error *nsp_tracee_store_registers(struct nsp_tracee *tracee)
{
    return ptrace(PTRACE_SETREGS, tracee->pid, 0, &tracee->registers) < 0
               ? nsp_error_system(errno, "ptrace")
               : NULL;
}

void nsp_tracee_release(struct nsp_tracee *tracee)
{
    nsp_error_destroy(nsp_tracee_restore(tracee)); /* Fails only if it has been killed. */
    ptrace(PTRACE_DETACH, tracee->pid, 0, 0);
    nsp_close_slot(&tracee->memory);
    tracee->memory = -1;
}
