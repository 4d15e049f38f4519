/* The system calls that translated code cannot simply make. */
#include <asm/prctl.h>
#include <asm/stat.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/rseq.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <linux/stat.h>
#include <sys/syscall.h>

#include "runtime/cache.h"

enum {
    SYSCALL_SIZE = 2,
    ARCH_ENABLE_SHADOW_STACK = 0x5001,
};

void nsp_cache_watch_syscalls(void)
{
    static const uint16_t numbers[] = {
        SYS_rt_sigaction, SYS_rt_sigreturn,  SYS_clone,  SYS_clone3,   SYS_fork,    SYS_vfork,
        SYS_exit,         SYS_exit_group,    SYS_execve, SYS_execveat, SYS_mmap,    SYS_munmap,
        SYS_mprotect,     SYS_pkey_mprotect, SYS_mremap, SYS_prctl,    SYS_seccomp, SYS_arch_prctl,
        SYS_rseq,         SYS_madvise,       SYS_open,   SYS_openat};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        nsp_cache()->watched[numbers[i]] = 1;
}

bool nsp_cache_announce(const uint64_t *registers)
{
    struct nsp_rt_registers theirs = {.rdi = registers[RDI],
                                      .rsi = registers[RSI],
                                      .rdx = registers[RDX],
                                      .r8 = registers[R8],
                                      .rax = registers[RAX]};
    nsp_rt_before_syscall(&theirs);
    return theirs.rcx;
}

static long make(const uint64_t *registers)
{
    return nsp_rt_syscall((long)registers[RAX], (long)registers[RDI], (long)registers[RSI],
                          (long)registers[RDX], (long)registers[R10], (long)registers[R8],
                          (long)registers[R9]);
}

/* The instruction is as good as run, and ends its piece. */
static void log_syscall(struct nsp_cache_thread *self)
{
    *self->cursor++ = 1;
    nsp_cache_mark(self, NSP_MARK_BREAK, 0, 0);
    self->target += SYSCALL_SIZE;
    self->registers[RCX] = self->target;
    self->registers[R11] = self->flags;
}

static nsp_cache_way finish(struct nsp_cache_thread *self, long result)
{
    self->registers[RAX] = (uint64_t)result;
    nsp_cache_mark(self, NSP_MARK_TIME, 0, 0);
    return nsp_cache_resume(self);
}

static void forget_code(uint64_t start, uint64_t size, bool *waited)
{
    const struct nsp_cache_ranges *ranges = &nsp_cache()->ranges;
    uint64_t end = (start + size + NSP_PAGE - 1) & -(uint64_t)NSP_PAGE;
    bool overlaps = false;
    if (!nsp_cache_lock())
        return;
    for (size_t i = 0; i < ranges->count; i++)
        overlaps |= start < ranges->items[i].end && ranges->items[i].start < end;
    nsp_cache_unlock();
    if (!overlaps || NSP_LOAD(nsp_cache()->gap))
        return;
    *waited = true;
    uint32_t thread = nsp_rt_start_thread(0);
    enum nsp_cache_gap gap =
        thread
            ? nsp_cache_ask(thread, (struct nsp_cache_request){start, end, NSP_VISIT_REMAP, false})
            : NSP_GAP_UNRECORDED;
    if (gap)
        NSP_STORE(nsp_cache()->gap, gap);
    nsp_cache_recall_threads();
}

/* Before, since another thread may reuse the place at once; and after, since one may have run the
 * old code meanwhile. */
static long change_mappings(const uint64_t *registers, bool *waited)
{
    forget_code(registers[RDI], registers[RSI], waited);
    long result = make(registers);
    forget_code(registers[RDI], registers[RSI], waited);
    if ((uint32_t)registers[RAX] == SYS_mremap && result > 0)
        forget_code((uint64_t)result, registers[RDX], waited);
    return result;
}

static uint64_t *sequence_in(const uint64_t *registers)
{
    return (uint64_t *)(registers[RDI] + offsetof(struct rseq, rseq_cs));
}

/* A thread that comes from native code finds its area by its FS base. */
static long register_sequences(const uint64_t *registers)
{
    const int64_t furthest = 1 << 20;
    struct nsp_cache *cache = nsp_cache();
    int64_t offset = (int64_t)((uint64_t)sequence_in(registers) - __builtin_ia32_rdfsbase64());
    long result = make(registers);
    if (result || !cache->is_partial)
        return result;
    if (offset < -furthest || offset > furthest ||
        (cache->sequence_offset && cache->sequence_offset != offset))
        NSP_STORE(cache->gap, NSP_GAP_SEQUENCES);
    else
        cache->sequence_offset = offset;
    return result;
}

bool nsp_cache_must_make(const uint64_t *registers)
{
    switch ((uint32_t)registers[RAX]) {
    case SYS_mmap:
        return registers[R10] & MAP_FIXED;
    case SYS_madvise:
        return (uint32_t)registers[RDX] == MADV_DONTNEED ||
               (uint32_t)registers[RDX] == MADV_DONTNEED_LOCKED;
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_mremap:
    case SYS_rt_sigaction:
    case SYS_rseq:
        return true;
    default:
        return false;
    }
}

long nsp_cache_make(const uint64_t *registers, bool *waited)
{
    switch ((uint32_t)registers[RAX]) {
    case SYS_rt_sigaction:
        return nsp_cache_sigaction(registers);
    case SYS_rseq:
        return register_sequences(registers);
    default:
        return change_mappings(registers, waited);
    }
}

struct nsp_cache_thread *nsp_cache_take_thread(void)
{
    struct nsp_cache *cache = nsp_cache();
    for (size_t i = 0; i < NSP_CACHE_THREADS; i++) {
        uint64_t bit = UINT64_C(1) << i % 64;
        if (!(NSP_LOAD(cache->used_threads[i / 64]) & bit) &&
            !(__atomic_fetch_or(&cache->used_threads[i / 64], bit, __ATOMIC_SEQ_CST) & bit))
            return &cache->threads[i];
    }
    return 0;
}

uint64_t *nsp_cache_word_of(const struct nsp_cache_thread *thread, uint64_t *bit)
{
    size_t number = (size_t)(thread - nsp_cache()->threads);
    *bit = UINT64_C(1) << number % 64;
    return &nsp_cache()->used_threads[number / 64];
}

static uint64_t clone_flags(const uint64_t *registers)
{
    switch ((uint32_t)registers[RAX]) {
    case SYS_vfork:
        return CLONE_VM | CLONE_VFORK;
    case SYS_clone:
        return (uint32_t)registers[RDI];
    case SYS_clone3:
        return nsp_rt_has_clone_arguments(registers[RDI], registers[RSI])
                   ? *(const uint64_t *)registers[RDI]
                   : 0;
    default:
        return 0;
    }
}

/* Its `reason` holds the flags, and its `status` whether the rest of the runtime is to hear of it.
 */
nsp_cache_way nsp_cache_start_child(struct nsp_cache_thread *self, uint64_t stack)
{
    struct nsp_cache *cache = nsp_cache();
    self->registers[RSP] = stack ? stack : self->registers[RSP];
    self->registers[RAX] = 0;
    if (!(self->reason & CLONE_VM)) {
        uint64_t bit = 0;
        for (size_t i = 0; i < NSP_CACHE_THREADS / 64; i++)
            cache->used_threads[i] = 0;
        *nsp_cache_word_of(self, &bit) = bit;
        cache->lock = cache->has_forked = 0;
    }
    if (self->reason & CLONE_CLEAR_SIGHAND)
        nsp_cache_catch_faults();
    if (self->status)
        nsp_rt_after_syscall(&(struct nsp_rt_registers){0});
    if (cache->is_partial && stack) /* The call's frame is not its own. */
        nsp_cache_run_natively(self);
    self->number = nsp_rt_start_thread(0);
    cache->process = nsp_rt_arena()->local.process;
    if (self->number && !self->status)
        nsp_rt_emit(self->number, NSP_HOOK_WAITED, 0, 0);
    return nsp_cache_resume(self);
}

static nsp_cache_way clone(struct nsp_cache_thread *self, struct nsp_cache_thread *child)
{
    uint64_t flags = clone_flags(self->registers);
    bool shares = flags & CLONE_VM;
    log_syscall(self);
    for (size_t i = 0; i < sizeof self->registers / sizeof *self->registers; i++)
        child->registers[i] = self->registers[i];
    child->target = self->target;
    child->flags = self->flags;
    child->mask = self->mask;
    child->self = (uint64_t)child;
    child->log = 0;
    child->frame = self->frame;
    child->other_stack = self->other_stack;
    child->sequence =
        shares || self->sequence == &self->unsequenced ? &child->unsequenced : self->sequence;
    child->reason = flags;
    child->status = nsp_cache_announce(self->registers);
    child->is_guest = shares && (self->is_guest || !(flags & CLONE_THREAD));
    child->is_lent = shares && flags & CLONE_VFORK;
    bool keeps = shares && !child->is_lent;
    bool is_locked = !shares && nsp_cache_lock(); /* So that the child's copy is whole. */
    long result = nsp_cache_clone(self->registers, child);
    if (is_locked) {
        nsp_cache()->has_forked = true;
        nsp_cache_unlock();
    }
    uint64_t bit = 0;
    uint64_t *word = nsp_cache_word_of(child, &bit);
    if (result < 0 || !keeps)
        __atomic_fetch_and(word, ~bit, __ATOMIC_SEQ_CST);
    return finish(self, result);
}

static nsp_cache_way make_here(struct nsp_cache_thread *self)
{
    const uint64_t *registers = self->registers;
    bool waited = false;
    log_syscall(self);
    long result = nsp_cache_make(registers, &waited);
    if (waited)
        nsp_cache_mark(self, NSP_MARK_HELD, 0, 0);
    if ((uint32_t)registers[RAX] == SYS_rseq && !result)
        self->sequence =
            registers[RDX] & RSEQ_FLAG_UNREGISTER ? &self->unsequenced : sequence_in(registers);
    return finish(self, result);
}

static _Noreturn void leave(struct nsp_cache_thread *self)
{
    log_syscall(self);
    nsp_cache_close_log(self);
    nsp_cache_announce(self->registers);
    uint64_t bit = 0;
    uint64_t *word = nsp_cache_word_of(self, &bit);
    if ((uint32_t)self->registers[RAX] == SYS_exit_group)
        make(self->registers);
    nsp_cache_exit((long)self->registers[RDI], word, self->is_lent ? UINT64_MAX : ~bit);
}

static bool find_file(long directory, const char *path, struct stat *file)
{
    return nsp_rt_syscall(SYS_newfstatat, directory, (long)path, (long)file, 0, 0, 0) == 0;
}

static bool is_same_file(const struct stat *file, const char *path)
{
    struct stat other = {0};
    return find_file(AT_FDCWD, path, &other) && other.st_dev == file->st_dev &&
           other.st_ino == file->st_ino;
}

/* Through that file, code can be written whatever its protection. */
static bool opens_own_memory(long directory, uint64_t path, uint64_t flags)
{
    struct stat file = {0};
    return (flags & O_ACCMODE) != O_RDONLY && !nsp_rt_arena()->image.settings.confined &&
           find_file(directory, (const char *)path, &file) &&
           file.st_mode == (S_IFREG | S_IRUSR | S_IWUSR) && !file.st_size &&
           (is_same_file(&file, "/proc/self/mem") || is_same_file(&file, "/proc/thread-self/mem"));
}

enum nsp_cache_gap nsp_cache_find_obstacle(const uint64_t *registers)
{
    uint32_t first = (uint32_t)registers[RDI];
    if (nsp_rt_seccomp_mode((uint32_t)registers[RAX], first, registers[RSI], registers[RDX]) !=
        SECCOMP_MODE_DISABLED)
        return NSP_GAP_SECCOMP;
    switch ((uint32_t)registers[RAX]) {
    case SYS_prctl:
        return (first == PR_SET_TSC && registers[RSI] == PR_TSC_SIGSEGV) ||
                       first == PR_SET_SYSCALL_USER_DISPATCH
                   ? NSP_GAP_TAKES_OVER
                   : NSP_GAP_NONE;
    case SYS_arch_prctl:
        return first == ARCH_SET_GS || first == ARCH_ENABLE_SHADOW_STACK ? NSP_GAP_TAKES_OVER
                                                                         : NSP_GAP_NONE;
    case SYS_open:
        return opens_own_memory(AT_FDCWD, registers[RDI], registers[RSI]) ? NSP_GAP_UNSEEN_CHANGES
                                                                          : NSP_GAP_NONE;
    case SYS_openat:
        return opens_own_memory((int)first, registers[RSI], registers[RDX]) ? NSP_GAP_UNSEEN_CHANGES
                                                                            : NSP_GAP_NONE;
    case SYS_rt_sigaction:
        return nsp_cache_can_catch() ? NSP_GAP_NONE : NSP_GAP_HANDLERS;
    default:
        return NSP_GAP_NONE;
    }
}

nsp_cache_way nsp_cache_syscall(struct nsp_cache_thread *self)
{
    const uint64_t *registers = self->registers;
    enum nsp_cache_gap gap = nsp_cache_find_obstacle(registers);
    if (gap)
        return nsp_cache_give_up(self, gap);
    nsp_rt_current_thread(); /* It may have a new FS base. */
    if (nsp_cache_must_make(registers))
        return make_here(self);
    switch ((uint32_t)registers[RAX]) {
    case SYS_rt_sigreturn:
        *self->cursor++ = 1;
        nsp_cache_mark(self, NSP_MARK_BREAK, 0, 0);
        return nsp_cache_sigreturn(self);
    case SYS_fork:
    case SYS_vfork:
    case SYS_clone:
    case SYS_clone3: {
        struct nsp_cache_thread *child = nsp_cache_take_thread();
        return child ? clone(self, child) : nsp_cache_give_up(self, NSP_GAP_THREADS);
    }
    case SYS_exit:
    case SYS_exit_group:
        leave(self);
    case SYS_execve:
    case SYS_execveat: /* With the program's own signal mask, which the new one inherits. */
        if (nsp_cache_announce(registers))
            self->marks_full = 0;
        break;
    default:
        break;
    }
    return nsp_cache_take(self, nsp_cache_go_to_kernel);
}
