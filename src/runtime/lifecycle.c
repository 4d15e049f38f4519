/* Follows a process through the system calls and loader events that change what it is. */
#include <asm/prctl.h>
#include <asm/stat.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <linux/stat.h>
#include <sys/syscall.h>

#include "runtime/clip_request.h"
#include "runtime/runtime.h"

enum {
    TRANSLATION_TICKS = 200000, /* Most take less, and a sleep would add as much again. */
    REMINDER_TICKS = 1 << 27,
};

bool nsp_rt_ask(uint32_t thread, enum nsp_rt_request request, uint64_t address)
{
    struct nsp_rt_pool *pool = &nsp_rt_arena()->pool;
    struct nsp_rt_mailbox *mailbox = &pool->threads[thread].mailbox;
    uint64_t start = __builtin_ia32_rdtsc(), asked = start;
    mailbox->request = request;
    const struct nsp_rt_settings *settings = &nsp_rt_arena()->image.settings;
    if ((request == NSP_REQUEST_MODULES || request == NSP_REQUEST_CLIP) && settings->confined &&
        settings->pid)
        mailbox->tid = settings->pid;
    else if (request != NSP_REQUEST_GIVE_UP) /* A filter that allows exec will allow this. */
        mailbox->tid = (uint32_t)nsp_rt_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0);
    mailbox->address = address;
    NSP_STORE(mailbox->turn, NSP_TURN_RECORDER);
    nsp_rt_set_bit(pool->asking_threads, thread);
    nsp_rt_ring(&pool->request_bell);
    for (uint32_t turn;
         (turn = NSP_LOAD(mailbox->turn)) == NSP_TURN_RECORDER || turn == NSP_TURN_MAP;) {
        if (turn == NSP_TURN_MAP) {
            mailbox->address = (uint64_t)nsp_rt_syscall(
                SYS_mmap, (long)mailbox->address, (long)mailbox->size, PROT_READ | PROT_EXEC,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
            NSP_STORE(mailbox->turn, NSP_TURN_RECORDER);
            nsp_rt_wake(&mailbox->turn);
        } else if (request == NSP_REQUEST_TRANSLATE &&
                   __builtin_ia32_rdtsc() - start < TRANSLATION_TICKS) {
            __builtin_ia32_pause(); /* To yield would lose a whole time slice on a busy machine. */
        } else if (!nsp_rt_wait(&mailbox->turn, turn)) {
            return false;
        } else if (__builtin_ia32_rdtsc() - asked > REMINDER_TICKS) {
            asked = __builtin_ia32_rdtsc();
            nsp_rt_set_bit(pool->asking_threads, thread); /* A process may have wiped it. */
        }
    }
    nsp_rt_emit(thread, NSP_HOOK_WAITED, 0, __builtin_ia32_rdtsc() - start);
    return true;
}

static void ask_if_traced(enum nsp_rt_request request, uint64_t address)
{
    if (!nsp_rt_start_thread(0) || nsp_rt_arena()->image.settings.attached)
        return;
    NSP_DEFER_SIGNALS();
    uint32_t thread = nsp_rt_current_thread();
    if (thread)
        nsp_rt_ask(thread, request, address);
}

/* Then it will give notice again. */
static bool is_loader_busy(struct nsp_rt_settings *settings)
{
    /* As in <link.h>, which clashes with the kernel's headers. */
    const struct {
        uint64_t version, list, hook;
        enum {
            RT_CONSISTENT,
            RT_ADD,
            RT_DELETE
        } r_state;
    } *debug = settings->debug_slot ? *(void **)settings->debug_slot : NULL;
    if (debug && debug->r_state == RT_DELETE)
        settings->last_library = 0;
    return debug && debug->r_state != RT_CONSISTENT;
}

void nsp_rt_modules_changed(void)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    if (is_loader_busy(&arena->image.settings))
        return;
    if (arena->image.settings.attached && !arena->image.settings.off) {
        __atomic_fetch_add(&arena->pool.loads, 1, __ATOMIC_SEQ_CST);
        nsp_rt_ring(&arena->pool.request_bell);
    }
    ask_if_traced(NSP_REQUEST_MODULES, 0);
}

static void before_exit(bool whole_process, uint8_t status)
{
    /* A process's other threads need its end time even if this one has had no events. */
    if (!(whole_process ? nsp_rt_start_thread(0) : nsp_rt_current_thread()))
        return;
    NSP_DEFER_SIGNALS();
    uint32_t thread = nsp_rt_current_thread();
    if (!thread)
        return;
    nsp_rt_read_name(thread);
    nsp_rt_emit(thread, NSP_HOOK_END, whole_process, status);
}

/* True if the recorder must hear how the exec ends. */
static bool before_exec(long directory, uint64_t path, long flags)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    bool privileged = false;
    if (!arena->image.settings.confined && !arena->image.settings.off) {
        /* Most of a PATH search fails, and need not trouble the recorder. */
        struct stat file;
        file.st_mode = 0;
        if (nsp_rt_syscall(SYS_newfstatat, directory, (long)path, (long)&file,
                           flags & AT_EMPTY_PATH, 0, 0) < 0)
            return false;
        privileged =
            (file.st_mode & S_ISUID) ||
            (file.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) ||
            nsp_rt_syscall(SYS_getxattr, (long)path, (long)"security.capability", 0, 0, 0, 0) > 0;
    }
    NSP_DEFER_SIGNALS();
    uint32_t thread = nsp_rt_start_thread(0);
    if (!thread)
        return false;
    if (arena->image.settings.attached) { /* If the exec fails, the thread starts afresh. */
        __atomic_fetch_add(&arena->pool.execs, 1, __ATOMIC_SEQ_CST);
        before_exit(false, 0);
        return false;
    }
    nsp_rt_ask(thread, privileged ? NSP_REQUEST_EXEC_PRIVILEGED : NSP_REQUEST_EXEC, path);
    arena->local.slots[thread].held = !privileged;
    return !privileged;
}

/* True if the child must be told apart from its parent. */
static bool before_clone(uint64_t flags)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    if ((flags & CLONE_THREAD) && (flags & CLONE_SETTLS))
        return false; /* Its FS base does that. */
    uint32_t thread = nsp_rt_start_thread(0);
    uint32_t lineage = 0;
    if (thread && !(flags & CLONE_THREAD) && !arena->image.settings.only_pid) {
        lineage = __atomic_add_fetch(&arena->pool.serial, 1, __ATOMIC_SEQ_CST) & NSP_HOOK_ID_MASK;
        nsp_rt_emit(thread, NSP_HOOK_FORK, lineage, 0);
    }
    if (thread && !(flags & CLONE_VM) && arena->image.settings.confined)
        NSP_STORE(arena->pool.threads[thread].has_forked, 1);
    else if (thread && !(flags & CLONE_VM))
        nsp_rt_find_torn_blocks(thread);
    arena->image.lineage[thread] = lineage;
    arena->image.copies[thread] = !(flags & CLONE_VM);
    return true;
}

/* For a program that is about to take the clock or the GS base away. */
static void stop_recording(void)
{
    ask_if_traced(NSP_REQUEST_GIVE_UP, 0);
    before_exit(false, 0);
    nsp_rt_arena()->image.settings.off = 1;
}

static void before_seccomp(bool strict)
{
    if (strict) /* That mode disables rdtsc. */
        stop_recording();
    else
        nsp_rt_start_thread(0); /* While it may still ask for its ids. */
    nsp_rt_arena()->image.settings.confined = 1;
}

void nsp_rt_before_syscall(struct nsp_rt_registers *registers)
{
    uint64_t first = registers->rdi;
    uint64_t second = registers->rsi;
    bool watch = false;
    int seccomp =
        nsp_rt_seccomp_mode((uint32_t)registers->rax, (uint32_t)first, second, registers->rdx);
    if (seccomp != SECCOMP_MODE_DISABLED)
        before_seccomp(seccomp == SECCOMP_MODE_STRICT);
    switch ((uint32_t)registers->rax) {
    case SYS_execve:
        watch = before_exec(AT_FDCWD, first, 0);
        break;
    case SYS_execveat:
        watch = before_exec((int)first, second, (long)registers->r8);
        break;
    case SYS_fork:
        watch = before_clone(0);
        break;
    case SYS_vfork:
        watch = before_clone(CLONE_VM);
        break;
    case SYS_clone:
        watch = before_clone(first);
        break;
    case SYS_clone3:
        watch = nsp_rt_has_clone_arguments(first, second) && before_clone(*(const uint64_t *)first);
        break;
    case SYS_exit:
        before_exit(false, 0);
        break;
    case SYS_exit_group:
        before_exit(true, (uint8_t)first);
        break;
    case SYS_prctl:
        if ((int)first == PR_SET_TSC && second == PR_TSC_SIGSEGV)
            stop_recording();
        else if ((int)first == NSP_PRCTL_CLIP)
            ask_if_traced(NSP_REQUEST_CLIP, second);
        break;
    case SYS_arch_prctl:
        if ((int)first == ARCH_SET_GS)
            stop_recording();
        break;
    case SYS_userfaultfd:
        nsp_rt_arena()->image.settings.handles_faults = 1;
        break;
    default:
        break;
    }
    registers->rcx = watch;
}

void nsp_rt_after_syscall(struct nsp_rt_registers *registers)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    if (arena->image.settings.off) /* The GS base may be the program's by now. */
        return;
    if (registers->rax == 0) { /* A child, whose GS base is still its parent's. */
        uint32_t parent = nsp_rt_slot_number();
        if (parent && arena->image.copies[parent]) /* Under seccomp, fork wipes nothing. */
            arena->local.slots[parent].owner = arena->local.process = arena->image.settings.pid = 0;
        nsp_rt_use_slot(0);
        uint32_t thread = nsp_rt_start_thread(parent);
        if (thread)
            nsp_rt_emit(thread, NSP_HOOK_WAITED, 0, 0);
        return;
    }
    uint32_t thread = nsp_rt_current_thread();
    if (thread && arena->local.slots[thread].held) {
        arena->local.slots[thread].held = 0;
        ask_if_traced(NSP_REQUEST_EXEC_FAILED, 0);
    }
}

void nsp_rt_enter_cache(const struct nsp_rt_state *state)
{
    ((void (*)(const struct nsp_rt_state *))nsp_rt_arena()->image.settings.enter_cache)(state);
}

void nsp_rt_stand_in(struct nsp_rt_registers *registers)
{
    uint64_t of_cache = nsp_rt_arena()->image.settings.stand_in;
    (of_cache ? (void (*)(struct nsp_rt_registers *))of_cache : nsp_rt_sigaction)(registers);
}
