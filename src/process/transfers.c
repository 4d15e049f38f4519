#include "process/transfers.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "process/descriptors.h"
#include "process/memory.h"
#include "process/tracee.h"

enum {
    MOST_VECTORS = 64, /* They take room on its stack. */
};

/* Makes the call that the registers describe, and returns as the original one should have. rsp
 * points to a struct frame. Like `syscall`, it changes only rax, rcx and r11. */
static const uint8_t stub_code[] = {
    0x0f, 0x05,       /* syscall */
    0x59,             /* pop %rcx */
    0x48, 0x85, 0xc0, /* test %rax, %rax */
    0x79, 0x02,       /* jns past the next: an error does not undo what was done */
    0x31, 0xc0,       /* xor %eax, %eax */
    0x48, 0x01, 0xc8, /* add %rcx, %rax */
    0x5e,             /* pop %rsi */
    0x5a,             /* pop %rdx */
    0x9d,             /* popf */
    0x59,             /* pop %rcx */
    0x5c,             /* pop %rsp */
    0xff, 0xe1,       /* jmp *%rcx */
};

struct frame {
    uint64_t done, rsi, rdx, flags, rip, rsp;
    /* What is left to transfer, for the calls that take these. */
    struct msghdr message;
    struct iovec vectors[MOST_VECTORS];
};

/* Opened when first needed, which is seldom. */
struct process {
    int memory;
    struct nsp_maps maps;
    uint64_t stub;
};

static bool may_be_short(const struct user_regs_struct *call)
{
    if ((int64_t)call->rax <= 0)
        return false;
    switch (call->orig_rax) {
    case SYS_write:
        return call->rax < call->rdx;
    case SYS_sendto:
        return call->rax < call->rdx && !(call->r10 & (MSG_DONTWAIT | MSG_FASTOPEN | MSG_ZEROCOPY));
    case SYS_recvfrom:
        return call->rax < call->rdx && (int)call->r10 == MSG_WAITALL;
    case SYS_sendmsg:
        return !(call->rdx & (MSG_DONTWAIT | MSG_FASTOPEN | MSG_ZEROCOPY));
    default:
        return call->orig_rax == SYS_writev;
    }
}

/* Anything else may be short for a reason of its own, or has messages that must not be joined. */
static bool is_blocking_stream(pid_t tid, int fd)
{
    NSP_AUTO_FREE char *name = nsp_format("fdinfo/%d", fd);
    NSP_AUTO_FREE char *info = nsp_proc_read(tid, name, NULL);
    const char *flags = info ? strstr(info, "flags:") : NULL;
    if (!flags || strtol(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK)
        return false;
    NSP_AUTO_FREE char *path = nsp_descriptor_path(tid, fd);
    struct stat file;
    char kind[64] = "";
    if (stat(path, &file) < 0)
        return false;
    if (S_ISSOCK(file.st_mode))
        return getxattr(path, "system.sockprotoname", kind, sizeof kind - 1) > 0 &&
               (nsp_starts_with(kind, "TCP") || !strcmp(kind, "UNIX-STREAM"));
    return S_ISFIFO(file.st_mode) ||
           (readlink(path, kind, sizeof kind - 1) > 0 && nsp_starts_with(kind, "/dev/pts/"));
}

static uint64_t find_stub(const struct process *process)
{
    uint8_t code[sizeof stub_code];
    NSP_EACH (mapping, &process->maps)
        if (mapping->executable && !mapping->inode &&
            pread(process->memory, code, sizeof code, (off_t)mapping->start) == sizeof code &&
            !memcmp(code, stub_code, sizeof code))
            return mapping->start;
    return 0;
}

/* It stays for good, since a thread may. MAP_NORESERVE keeps the kernel from merging it with
 * trampolines. */
static struct nsp_error *map_stub(struct process *process, struct nsp_paused_thread *thread)
{
    const uint64_t arguments[6] = {0, sizeof stub_code, PROT_READ | PROT_EXEC,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX};
    struct nsp_pause alone = {.threads = {.items = thread, .count = 1}};
    struct nsp_tracee tracee;
    uint64_t address = 0;
    NSP_TRY(nsp_tracee_adopt(&tracee, &alone, process->memory, &process->maps,
                             nsp_thread_is_confined(thread->tid)));
    struct nsp_error *err = nsp_tracee_syscall(&tracee, "mmap", SYS_mmap, arguments, &address);
    nsp_error_destroy(nsp_tracee_restore(&tracee)); /* Fails only if it has been killed. */
    NSP_TRY(err);
    NSP_TRY(nsp_memory_write(process->memory, address, stub_code, sizeof stub_code));
    process->stub = address;
    return NULL;
}

/* Leaves `*count` at 0 if nothing is left, or too much. */
static struct nsp_error *copy_vectors_left(int memory, uint64_t address, uint64_t done,
                                           size_t *count, struct frame *frame)
{
    struct iovec all[IOV_MAX];
    size_t total = NSP_MIN(*count, NSP_LENGTH(all));
    *count = 0;
    NSP_TRY(nsp_memory_read(memory, address, all, total * sizeof *all));
    size_t first = 0;
    for (; first < total && done >= all[first].iov_len; first++)
        done -= all[first].iov_len;
    if (first == total || total - first > MOST_VECTORS)
        return NULL;
    all[first] = (struct iovec){(char *)all[first].iov_base + done, all[first].iov_len - done};
    *count = total - first;
    memcpy(frame->vectors, all + first, *count * sizeof *all);
    return NULL;
}

/* Makes `call` ask for the rest, and says whether there is any. `frame` is to lie at its rsp. */
static struct nsp_error *advance(int memory, struct user_regs_struct *call, struct frame *frame,
                                 bool *any)
{
    uint64_t vectors = call->rsp + offsetof(struct frame, vectors);
    struct msghdr *message = &frame->message;
    size_t left = call->rdx;
    if (call->orig_rax == SYS_writev) {
        NSP_TRY(copy_vectors_left(memory, call->rsi, call->rax, &left, frame));
        call->rsi = vectors;
        call->rdx = left;
    } else if (call->orig_rax == SYS_sendmsg) {
        NSP_TRY(nsp_memory_read(memory, call->rsi, message, sizeof *message));
        left = message->msg_iovlen;
        NSP_TRY(copy_vectors_left(memory, (uintptr_t)message->msg_iov, call->rax, &left, frame));
        /* Its control data went with the first byte. */
        *message = (struct msghdr){.msg_iov = (void *)(uintptr_t)vectors, .msg_iovlen = left};
        call->rsi = call->rsp + offsetof(struct frame, message);
    } else {
        call->rsi += call->rax;
        call->rdx -= call->rax;
    }
    *any = left;
    return NULL;
}

static struct nsp_error *resume(struct process *process, struct nsp_paused_thread *thread)
{
    if (process->memory < 0) {
        NSP_TRY(nsp_memory_open(thread->tid, &process->memory));
        NSP_TRY(nsp_maps_read(thread->tid, &process->maps));
        process->stub = find_stub(process);
    }
    struct user_regs_struct call = thread->registers;
    struct frame frame = {0, call.rsi, call.rdx, call.eflags, call.rip, call.rsp, {0}, {{0}}};
    if (process->stub && call.rip == process->stub + NSP_SYSCALL_SIZE)
        NSP_TRY(nsp_memory_read(process->memory, call.rsp, &frame, sizeof frame));
    else if (nsp_maps_is_in_libc(&process->maps, call.rip)) /* So its stack is an ordinary one. */
        call.rsp = nsp_stack_room(call.rsp, sizeof frame);
    else
        return NULL;
    bool any = false;
    NSP_TRY(advance(process->memory, &call, &frame, &any));
    if (!any)
        return NULL;
    if (!process->stub)
        NSP_TRY(map_stub(process, thread));
    frame.done += call.rax;
    NSP_TRY(nsp_memory_write(process->memory, call.rsp, &frame, sizeof frame));
    call.rip = process->stub + NSP_SYSCALL_SIZE;
    call.rax = (uint64_t)-NSP_ERESTARTNOHAND; /* A handler still cuts it short. */
    thread->registers = call;
    return NULL;
}

void nsp_transfers_resume(struct nsp_pause *pause)
{
    struct process process = {.memory = -1};
    NSP_EACH (thread, &pause->threads)
        if (may_be_short(&thread->registers) &&
            is_blocking_stream(thread->tid, (int)thread->registers.rdi))
            nsp_error_destroy(resume(&process, thread));
    nsp_close_slot(&process.memory);
    nsp_maps_deinit(&process.maps);
}
