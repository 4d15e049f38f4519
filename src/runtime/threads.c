/* Gives each thread a slot, and keeps its cursor in a block with room. */
#include <linux/futex.h>
#include <linux/prctl.h>
#include <sys/syscall.h>

#include "runtime/runtime.h"

#define NONE UINT32_MAX
#define SEQUENCE_MASK 0xfffffU

const uint64_t nsp_rt_iterations_offset = NSP_SLOT_ITERATIONS;

static long plain_syscall(long number)
{
    return nsp_rt_arena()->image.settings.confined ? 0 : nsp_rt_syscall(number, 0, 0, 0, 0, 0, 0);
}

static bool recorder_serves(void)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    if (!(NSP_LOAD(arena->pool.recorder) & FUTEX_TID_MASK))
        arena->image.settings.off = 1;
    return !arena->image.settings.off;
}

bool nsp_rt_wait(uint32_t *word, uint32_t value)
{
    static const long timeout[2] = {0, 20000000}; /* The longest that a dead recorder holds us. */
    if (!recorder_serves())
        return false;
    if (nsp_rt_arena()->image.settings.confined)
        __builtin_ia32_pause();
    else
        nsp_rt_syscall(SYS_futex, (long)word, FUTEX_WAIT, value, (long)timeout, 0, 0);
    return true;
}

void nsp_rt_wake(uint32_t *word)
{
    if (!nsp_rt_arena()->image.settings.confined)
        nsp_rt_syscall(SYS_futex, (long)word, FUTEX_WAKE, 1, 0, 0, 0);
}

/* Takes the lowest, so that a quiet recording keeps to a few warm pages. `barred` may be NULL. */
static uint32_t take_bit(uint64_t *set, uint32_t bits, const uint64_t *barred)
{
    for (uint32_t word = 0; word < bits / 64; word++) {
        uint64_t seen = NSP_LOAD(set[word]), allowed = barred ? ~barred[word] : UINT64_MAX;
        for (uint64_t left; (left = seen & allowed);)
            if (__atomic_compare_exchange_n(&set[word], &seen, seen ^ (left & -left), false,
                                            __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
                return word * 64 + (uint32_t)__builtin_ctzll(left);
    }
    return NONE;
}

/* Once one thread finds none, all drop until the recorder has caught up, so that losses are few. */
static uint32_t take_block_at_once(struct nsp_rt_pool *pool)
{
    if (!recorder_serves() || NSP_LOAD(pool->starving))
        return NONE;
    uint32_t block =
        take_bit(pool->free_blocks, NSP_RT_BLOCKS, nsp_rt_arena()->image.covered_blocks);
    if (block == NONE)
        NSP_STORE(pool->starving, 1);
    return block;
}

static uint32_t await_bit(uint64_t *set, uint32_t bits, const uint64_t *barred)
{
    struct nsp_rt_pool *pool = &nsp_rt_arena()->pool;
    for (;;) {
        uint32_t bell = NSP_LOAD(pool->supply_bell);
        uint32_t number = take_bit(set, bits, barred);
        if (number != NONE || NSP_LOAD(pool->exhausted))
            return number;
        NSP_STORE(pool->starving, 1);
        nsp_rt_ring(&pool->drain_bell);
        if (!nsp_rt_wait(&pool->supply_bell, bell))
            return NONE;
    }
}

uint32_t nsp_rt_await_bit(uint64_t *set, uint32_t bits)
{
    return await_bit(set, bits, NULL);
}

static uint32_t take_block(struct nsp_rt_pool *pool)
{
    return nsp_rt_arena()->image.settings.attached
               ? take_block_at_once(pool)
               : await_bit(pool->free_blocks, NSP_RT_BLOCKS, nsp_rt_arena()->image.covered_blocks);
}

static uint32_t sequence_of(uint64_t cursor)
{
    return (uint32_t)(cursor >> 32) & SEQUENCE_MASK;
}

static uint64_t make_cursor(const uint64_t *link, uint32_t sequence, uint64_t room)
{
    uint64_t end = (uint64_t)link - nsp_rt_header.pool + sizeof(struct nsp_rt_block);
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it misses the cast. */
    return room << NSP_CURSOR_ROOM_SHIFT | (uint64_t)sequence << 32 |
           (end - room * sizeof(struct nsp_rt_record));
}

/* Replaces the cursor unless a signal handler has moved it to another block meanwhile. */
static void move_cursor(struct nsp_rt_slot *slot, uint32_t from_sequence, uint64_t cursor)
{
    uint64_t seen = NSP_LOAD(slot->cursor);
    while (sequence_of(seen) == from_sequence &&
           !__atomic_compare_exchange_n(&slot->cursor, &seen, cursor, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED))
        continue;
}

/* Gives a block that has just been taken its link. False if `process` has forked since before that,
 * and this is the child: then the block may be the parent's. */
static bool prepare_block(uint32_t block, uint32_t thread, uint64_t link, uint32_t process)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    if (!(arena->local.taken_blocks[block / 64] >> block % 64 & 1))
        nsp_rt_set_bit(arena->local.taken_blocks, block);
    NSP_STORE(arena->image.block_uses[block], (uint16_t)(thread | NSP_BLOCK_IN_HAND));
    bool is_ours = NSP_LOAD(arena->local.process) == process;
    if (is_ours)
        NSP_STORE(arena->pool.blocks[block].link, link);
    NSP_STORE(arena->image.block_uses[block], (uint16_t)thread);
    return is_ours;
}

static void give_back_block(uint32_t block, uint32_t process)
{
    NSP_DEFER_SIGNALS();
    if (NSP_LOAD(nsp_rt_arena()->local.process) == process)
        nsp_rt_set_bit(nsp_rt_arena()->pool.free_blocks, block);
}

/* Links first and moves second, each only if nobody has, so that a signal handler can finish what
 * it interrupted at any point. One that forks has done so, by recording the fork. */
static bool move_to_next_block(uint32_t thread)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    struct nsp_rt_pool *pool = &arena->pool;
    struct nsp_rt_slot *slot = &arena->local.slots[thread];
    uint32_t process = NSP_LOAD(arena->local.process), salt = NSP_LOAD(slot->salt);
    uint64_t cursor = NSP_LOAD(slot->cursor);
    if (!NSP_LOAD(slot->owner)) /* A signal handler forked, and this is the child. */
        return false;
    if (nsp_rt_room_of(cursor) > 0)
        return true;
    uint64_t *link = nsp_rt_link_of(cursor);
    uint32_t sequence = sequence_of(cursor);
    uint32_t following = (sequence + 1) & SEQUENCE_MASK;

    uint32_t block = take_block(pool);
    uint64_t linked = nsp_rt_unlinked(thread, sequence + salt);
    if (block != NONE) {
        /* Take the page faults here, where they are timed. A read maps the neighbours too. The
         * second page waits until a thread shows that it is not idle. */
        uint64_t *mapped = &arena->local.mapped_blocks[block / 64];
        if (sequence && !(*mapped >> block % 64 & 1)) {
            NSP_LOAD(pool->blocks[block].records[0].site);
            NSP_LOAD(pool->blocks[block].records[NSP_RT_BLOCK_RECORDS - 1].site);
            *mapped |= UINT64_C(1) << block % 64;
        }
        if (!prepare_block(block, thread, nsp_rt_unlinked(thread, following + salt), process))
            return false;
        if (__atomic_compare_exchange_n(link, &linked, block, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED))
            linked = block;
        else
            give_back_block(block, process);
    }
    if (linked < NSP_RT_BLOCKS) {
        cursor = make_cursor(&pool->blocks[linked].link, following, NSP_RT_BLOCK_RECORDS);
        move_cursor(slot, sequence, cursor);
        if (!(NSP_LOAD(pool->busy_threads[thread / 64]) >> thread % 64 & 1))
            nsp_rt_set_bit(pool->busy_threads, thread);
        return true;
    }
    /* Undo the failed reservations, which would wrap round in the end. */
    move_cursor(slot, sequence, make_cursor(link, sequence, 0));
    return sequence_of(NSP_LOAD(slot->cursor)) != sequence;
}

/* The first block after a loss starts with a mark of it. */
/* NOLINTNEXTLINE(misc-no-recursion): the mark has room, unless a signal handler fills the block. */
static bool next_block(uint32_t thread)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    struct nsp_rt_thread *shared = &arena->pool.threads[thread];
    bool moved = move_to_next_block(thread);
    if (!moved && !arena->image.settings.off && arena->local.slots[thread].owner)
        shared->is_losing = 1;
    if (moved && shared->is_losing) {
        shared->is_losing = 0;
        nsp_rt_emit(thread, NSP_HOOK_WAITED, NSP_HOOK_AFTER_LOSS, 0);
    }
    return moved;
}

/* NULL if the block is full, or is that of a parent whose signal handler forked. */
static struct nsp_rt_record *try_reserve(uint32_t thread)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    uint64_t cursor = NSP_CURSOR_STEP;
    __asm__ volatile("xadd %0, %1"
                     : "+r"(cursor), "+m"(arena->local.slots[thread].cursor)
                     :
                     : "memory");
    return nsp_rt_room_of(cursor) > 0 && arena->local.slots[thread].owner
               ? (void *)((char *)&arena->pool + (uint32_t)cursor)
               : NULL;
}

struct nsp_rt_record *nsp_rt_reserve(uint32_t thread)
{
    struct nsp_rt_record *record = NULL;
    while (!(record = try_reserve(thread)) && next_block(thread))
        continue;
    return record;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void nsp_rt_emit(uint32_t thread, uint32_t kind, uint32_t id, uint64_t frame)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    struct nsp_rt_slot *slot = &arena->local.slots[thread];
    uint64_t time = 0;
    struct nsp_rt_record *record = NULL;
    for (;;) {
        time = __builtin_ia32_rdtsc();
        record = try_reserve(thread);
        if (record)
            break;
        if (!next_block(thread))
            return;
    }
    bool last = kind == NSP_HOOK_END;
    if (last) { /* Before the recorder can hand the slot to another thread. */
        slot->tid = 0;
        NSP_STORE(slot->owner, 0);
    }
    record->frame = (frame & NSP_RECORD_MASK) | time << 48;
    record->time = (uint32_t)(time >> 16);
    NSP_STORE(record->site, kind << NSP_HOOK_SHIFT | id);
    if (last)
        nsp_rt_set_bit(arena->pool.busy_threads, thread);
}

void nsp_rt_read_name(uint32_t thread)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    if (!arena->image.settings.confined)
        nsp_rt_syscall(SYS_prctl, PR_GET_NAME, (long)arena->pool.threads[thread].name, 0, 0, 0, 0);
}

uint32_t nsp_rt_current_thread(void)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    uint32_t thread = nsp_rt_slot_number();
    struct nsp_rt_slot *slot = &arena->local.slots[thread];
    uint64_t owner = ~__builtin_ia32_rdfsbase64();
    if (arena->image.settings.off)
        return 0;
    /* The same thread with new thread-local storage, as when a static program starts. */
    if (slot->owner != owner && slot->tid && slot->tid == plain_syscall(SYS_gettid))
        slot->owner = owner;
    return slot->owner == owner ? thread : 0;
}

/* Whether this process is traced; numbers it if it is new. */
static bool join_process(struct nsp_rt_arena *arena, uint32_t pid)
{
    uint32_t process = NSP_LOAD(arena->local.process);
    if (!process)
        nsp_rt_cover_torn_blocks();
    if (arena->image.settings.only_pid &&
        (pid ? pid : arena->image.settings.pid) != arena->image.settings.only_pid) {
        if (!process) /* A vfork child shares this flag with its parent. */
            arena->image.settings.off = 1;
        return false;
    }
    if (process)
        return true;
    /* A parent outside our pid namespace has no id in it. */
    if (pid && plain_syscall(SYS_getppid) == 0)
        arena->image.settings.foreign = 1;
    if (pid)
        arena->image.settings.pid = pid;
    uint32_t number = __atomic_add_fetch(&arena->pool.serial, 1, __ATOMIC_SEQ_CST);
    __atomic_compare_exchange_n(&arena->local.process, &process, number, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_RELAXED);
    return true;
}

/* The id that the recorder gave this thread, or 0. A later thread may have the same FS base. */
static uint32_t take_introduction(struct nsp_rt_local *local)
{
    for (uint32_t i = 0; i < local->introduction_count; i++)
        if (local->introductions[i].fs_base == __builtin_ia32_rdfsbase64())
            return (uint32_t)__atomic_exchange_n(&local->introductions[i].tid, 0, __ATOMIC_RELAXED);
    return 0;
}

uint32_t nsp_rt_start_thread(uint32_t parent)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    uint32_t thread = nsp_rt_current_thread();
    if (thread || !recorder_serves())
        return thread;
    NSP_DEFER_SIGNALS();
    uint32_t pid = (uint32_t)plain_syscall(SYS_getpid);
    if (!join_process(arena, pid))
        return 0;
    if (parent && arena->image.copies[parent]) /* A signal handler may return into its hook. */
        nsp_rt_set_bit(arena->local.barred_threads, parent);
    thread = take_bit(arena->pool.free_threads, NSP_RT_THREADS, arena->local.barred_threads);
    if (thread == NONE) {
        __atomic_fetch_add(&arena->pool.lost, 1, __ATOMIC_RELAXED);
        nsp_rt_use_slot(0); /* Or its loops would count for the thread that started it. */
        return 0;
    }

    uint32_t tid = (uint32_t)plain_syscall(SYS_gettid);
    if (!tid && !parent && (tid = take_introduction(&arena->local)))
        pid = arena->image.settings.pid;
    struct nsp_rt_thread *shared = &arena->pool.threads[thread];
    uint32_t salt = (uint32_t)__builtin_ia32_rdtsc();
    shared->link = nsp_rt_unlinked(thread, salt);
    shared->pid = pid;
    shared->tid = tid;
    shared->process = arena->local.process;
    shared->image = arena->image.settings.number;
    shared->lineage = arena->image.lineage[parent];
    shared->parent = parent;
    shared->has_forked = 0;
    shared->is_guest = parent && !arena->image.copies[parent];
    shared->foreign = arena->image.settings.foreign;
    nsp_rt_read_name(thread);
    nsp_rt_open_counters(thread, shared->is_guest);
    struct nsp_rt_slot *slot = &arena->local.slots[thread];
    slot->cursor = make_cursor(&shared->link, 0, 0);
    slot->jumped =
        parent != 0; /* It may have inherited a tail jump, at a frame that we do not know. */
    slot->held = 0;
    slot->salt = salt;
    arena->pool.iterations[thread].count = 0;
    slot->tid = tid;

    /* A signal handler may have started this thread meanwhile. */
    uint32_t rival = nsp_rt_current_thread();
    if (rival && rival != thread) {
        slot->tid = 0;
        nsp_rt_set_bit(arena->pool.free_threads, thread);
        return rival;
    }
    NSP_STORE(slot->owner, ~__builtin_ia32_rdfsbase64());
    nsp_rt_use_slot(thread);
    NSP_STORE(shared->started, 1);
    nsp_rt_set_bit(arena->pool.busy_threads, thread);
    return thread;
}

void nsp_rt_jump_has_ended(void)
{
    uint32_t thread = nsp_rt_slot_number();
    struct nsp_rt_slot *slot = &nsp_rt_arena()->local.slots[thread];
    uint64_t frame = slot->jumped;
    slot->jumped = 0;
    if (nsp_rt_current_thread())
        nsp_rt_emit(thread, NSP_HOOK_GONE, 0, frame);
}

bool nsp_rt_make_room(void)
{
    struct nsp_rt_arena *arena = nsp_rt_arena();
    uint32_t thread = 0;
    if (!arena->image.settings.off) {
        uint64_t start = __builtin_ia32_rdtsc();
        thread = nsp_rt_start_thread(0);
        if (thread && next_block(thread)) {
            unsigned processor = 0; /* Linux keeps the CPU's number in the low 12 bits. */
            uint64_t end = __builtin_ia32_rdtscp(&processor);
            if (arena->pool.threads[thread].cpu != (processor & 0xfff))
                arena->pool.threads[thread].cpu = processor & 0xfff;
            nsp_rt_emit(thread, NSP_HOOK_WAITED, 0, end - start);
            return true;
        }
    }
    if (thread && thread != nsp_rt_slot_number()) /* A forked child, which has its own by now. */
        return true;
    if (arena->image.settings.off) /* Keep the hooks from counting the cursor down any further. */
        arena->local.slots[nsp_rt_slot_number()].owner = 0;
    else if (thread)
        __atomic_fetch_add(&arena->pool.threads[thread].dropped, 1, __ATOMIC_RELAXED);
    return false;
}
