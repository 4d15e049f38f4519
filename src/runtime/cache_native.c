/* --under: how a thread passes between the program's own code and translated code, and what the
 * cache must hear of while it runs natively. Its GS base tells which of the two a thread is in.
 *
 * The hooks call in on the program's stack, with its signal mask. */
#include <asm/signal.h>
#include <sys/syscall.h>

#include "runtime/cache.h"

#define BEING_EMPTIED (1U << 31)

/* Returns the mask that it replaced. */
static uint64_t set_mask(uint64_t mask)
{
    uint64_t old = 0;
    nsp_rt_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, (long)&old, sizeof mask, 0, 0);
    return old;
}

/* A fork in the program's own code is not seen until the child first needs its copy of the cache.
 * Returns the thread's number, or 0. */
static uint32_t adopt_cache(void)
{
    struct nsp_cache *cache = nsp_cache();
    uint32_t number = nsp_rt_start_thread(0);
    uint32_t process = nsp_rt_arena()->local.process;
    for (uint32_t seen; number && (seen = NSP_LOAD(cache->process)) != process;) {
        if (seen == (process | BEING_EMPTIED) ||
            !__atomic_compare_exchange_n(&cache->process, &seen, process | BEING_EMPTIED, false,
                                         __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
            continue;
        nsp_cache_empty();
        NSP_STORE(cache->process, process);
    }
    return number;
}

static bool is_usable(void)
{
    const struct nsp_rt_settings *settings = &nsp_rt_arena()->image.settings;
    return !settings->off && !settings->confined && !NSP_LOAD(nsp_cache()->gap);
}

static void count_missed_call(void)
{
    const struct nsp_rt_settings *settings = &nsp_rt_arena()->image.settings;
    if (!settings->off)
        __atomic_fetch_add(&nsp_rt_arena()->pool.missed_calls, 1, __ATOMIC_RELAXED);
}

void nsp_cache_enter(const struct nsp_rt_state *state)
{
    if (!is_usable() || state->flags & TRAP_FLAG) {
        count_missed_call();
        return;
    }
    uint64_t mask = set_mask(UINT64_MAX);
    uint32_t number = adopt_cache();
    struct nsp_cache_thread *self = number ? nsp_cache_take_thread() : 0;
    if (!self) {
        count_missed_call();
        set_mask(mask);
        return;
    }
    for (size_t i = 0; i < sizeof self->registers / sizeof *self->registers; i++)
        self->registers[i] = state->registers[i];
    self->target = state->rip;
    self->flags = state->flags;
    self->mask = mask;
    self->self = (uint64_t)self;
    self->number = number;
    self->is_guest = nsp_rt_arena()->pool.threads[number].is_guest;
    self->is_lent = self->told_loader = false;
    self->frame = state->registers[RSP];
    self->other_stack = (struct nsp_cache_range){0};
    int64_t offset = nsp_cache()->sequence_offset;
    self->sequence =
        offset ? (uint64_t *)(__builtin_ia32_rdfsbase64() + (uint64_t)offset) : &self->unsequenced;
    /* Its track starts with its first record, and earlier instructions would have no time. */
    if (NSP_LOAD(nsp_rt_arena()->pool.threads[number].link) >= NSP_RT_BLOCKS)
        nsp_rt_emit(number, NSP_HOOK_WAITED, 0, 0);
    nsp_cache_reopen_log(self);
    nsp_cache_mark(self, NSP_MARK_TIME, 0, 0);
    nsp_cache_switch(self, nsp_cache_resume(self));
}

static bool holds(struct nsp_cache_range range, uint64_t address)
{
    return address - range.start < range.end - range.start;
}

static bool is_on_higher_stack(const struct nsp_cache_thread *self, uint64_t rsp)
{
    return holds(self->other_stack, rsp) && self->other_stack.start > self->frame;
}

bool nsp_cache_has_returned(const struct nsp_cache_thread *self)
{
    uint64_t rsp = self->registers[RSP];
    return nsp_cache()->is_partial && rsp > self->frame && !is_on_higher_stack(self, rsp);
}

/* Doors watch for rsp plus the floor to have a top byte of 0. */
void nsp_cache_watch_stack(struct nsp_cache_thread *self, uint64_t rsp)
{
    const uint64_t top = UINT64_C(1) << 56;
    if (!nsp_cache()->is_partial)
        self->floor = 2 * top;
    else
        self->floor = is_on_higher_stack(self, rsp) ? top - self->other_stack.start : ~self->frame;
}

uint64_t nsp_cache_native_address(uint64_t address)
{
    const struct nsp_cache *cache = nsp_cache();
    const struct nsp_cache_move *move = cache->moves;
    size_t count = NSP_LOAD(cache->move_count);
    if (!count)
        return address;
    for (; count > 1; count -= count / 2)
        if (move[count / 2].address <= address)
            move += count / 2;
    return move->address == address ? move->instead : address;
}

void nsp_cache_run_natively(struct nsp_cache_thread *self)
{
    struct nsp_rt_state *state = (struct nsp_rt_state *)(self->registers[RSP] - NSP_RED_ZONE) - 1;
    for (size_t i = 0; i < sizeof self->registers / sizeof *self->registers; i++)
        state->registers[i] = self->registers[i];
    state->registers[RSP] = self->mask;
    state->flags = self->flags;
    state->rip = nsp_cache_native_address(self->target);
    uint64_t bit = 0;
    uint64_t *word = nsp_cache_word_of(self, &bit);
    nsp_cache_leave(state, word, self->is_lent ? UINT64_MAX : ~bit);
}

void nsp_cache_stand_in(struct nsp_rt_registers *theirs)
{
    const uint64_t registers[16] = {
        [RAX] = theirs->rax, [RDX] = theirs->rdx, [RSI] = theirs->rsi, [RDI] = theirs->rdi,
        [R8] = theirs->r8,   [R9] = theirs->r9,   [R10] = theirs->r10};
    theirs->rcx = false;
    const struct nsp_rt_settings *settings = &nsp_rt_arena()->image.settings;
    struct nsp_cache *cache = nsp_cache();
    if (settings->confined || NSP_LOAD(cache->is_retired))
        return;
    enum nsp_cache_gap gap = NSP_LOAD(cache->gap);
    gap = gap ? gap : settings->off ? NSP_GAP_UNRECORDED : nsp_cache_find_obstacle(registers);
    if (!gap && !nsp_cache_must_make(registers))
        return;
    uint64_t trap_flag = nsp_cache_swap_trap_flag(0); /* A trap while it is blocked would kill. */
    uint64_t mask = set_mask(UINT64_MAX);
    if (NSP_LOAD(cache->process) != nsp_rt_arena()->local.process &&
        (NSP_LOAD(cache->row_count) || NSP_LOAD(cache->lock)))
        adopt_cache();
    if (gap) {
        NSP_STORE(cache->gap, gap);
        nsp_cache_recall_threads();
        nsp_cache_restore_handlers();
        NSP_STORE(cache->is_retired, true);
    } else {
        theirs->rax = (uint64_t)nsp_cache_make(registers, &(bool){false});
        theirs->rcx = true;
    }
    set_mask(mask);
    nsp_cache_swap_trap_flag(trap_flag);
}
