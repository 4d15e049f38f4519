/* Signals. The kernel builds each frame as ever, but calls a thunk. That puts the program's own
 * state in the frame, and goes on with the handler's translation. */
#include "runtime/cache.h"
#include "runtime/signals.h"

enum {
    SIGNALS = 64,
    ALIGNMENT_EXCEPTION = 17,
};

struct nsp_signal_frame {
    uint64_t restorer;
    struct nsp_signal_context context;
    siginfo_t info; /* Filled in only under SA_SIGINFO, which each fault's action has. */
};

static __u64 *register_in(struct sigcontext *context, unsigned number)
{
#define AT(name) offsetof(struct sigcontext, name)
    static const uint8_t offsets[] = {AT(rax), AT(rcx), AT(rdx), AT(rbx), AT(rsp), AT(rbp),
                                      AT(rsi), AT(rdi), AT(r8),  AT(r9),  AT(r10), AT(r11),
                                      AT(r12), AT(r13), AT(r14), AT(r15)};
#undef AT
    return (__u64 *)((char *)context + offsets[number]);
}

static bool is_crash(int number)
{
    return nsp_is_fault(number) || number == SIGTRAP || number == SIGABRT;
}

/* NULL if `address` is in none. */
static const struct nsp_cache_thunk *thunk_at(uint64_t address)
{
    const struct nsp_cache_thunk *thunks = nsp_cache()->thunks;
    uint64_t number = (address - (uint64_t)thunks) / sizeof *thunks;
    return number < NSP_CACHE_HANDLERS ? &thunks[number] : 0;
}

bool nsp_cache_can_catch(void)
{
    return NSP_LOAD(nsp_cache()->thunk_count) < NSP_CACHE_HANDLERS - SIGNALS;
}

static uint64_t thunk_for(uint64_t handler, bool hides_info)
{
    struct nsp_cache *cache = nsp_cache();
    if (!nsp_cache_lock())
        return handler;
    struct nsp_cache_thunk *thunk = cache->thunks;
    while (thunk < cache->thunks + cache->thunk_count &&
           (thunk->handler != handler || thunk->hides_info != hides_info))
        thunk++;
    if (thunk == cache->thunks + cache->thunk_count) {
        *thunk = (struct nsp_cache_thunk){{0x49, 0xb9},
                                          handler,
                                          0xe9,
                                          (int32_t)(nsp_cache_catch - (char *)&thunk->hides_info),
                                          hides_info};
        cache->thunk_count++;
    }
    nsp_cache_unlock();
    return (uint64_t)thunk;
}

static void wrap_handler(struct nsp_signal_action *action, bool adds_info)
{
    action->handler = thunk_for(action->handler, adds_info);
    action->flags |= adds_info && thunk_at(action->handler) ? SA_SIGINFO : 0;
}

static void wrap(int number, struct nsp_signal_action *action)
{
    if (action->handler == (uint64_t)SIG_DFL && is_crash(number))
        *action = (struct nsp_signal_action){thunk_for(0, false),
                                             SA_SIGINFO | SA_ONSTACK | SA_RESTORER, 0, UINT64_MAX};
    else if (action->handler > (uint64_t)SIG_IGN)
        wrap_handler(action, nsp_is_fault(number) && !(action->flags & SA_SIGINFO));
}

/* Returns whether it was wrapped. */
static bool unwrap(struct nsp_signal_action *action)
{
    const struct nsp_cache_thunk *thunk = thunk_at(action->handler);
    if (thunk && thunk->hides_info)
        action->flags &= ~(uint64_t)SA_SIGINFO;
    if (thunk && !thunk->handler)
        *action = (struct nsp_signal_action){0};
    else if (thunk)
        action->handler = thunk->handler;
    return thunk;
}

static void catch_crash(int number)
{
    struct nsp_signal_action action = {0};
    if (!is_crash(number) || nsp_set_action(number, 0, &action) < 0 || action.handler)
        return;
    wrap(number, &action);
    nsp_set_action(number, &action, 0);
}

void nsp_cache_catch_faults(void)
{
    for (int number = 1; number < SIGRTMIN; number++)
        catch_crash(number);
}

void nsp_cache_restore_handlers(void)
{
    for (int number = 1; number <= SIGNALS; number++) {
        struct nsp_signal_action action = {0};
        if (nsp_set_action(number, 0, &action) == 0 && unwrap(&action))
            nsp_set_action(number, &action, 0);
    }
}

/* Lets the kernel say whether it can be read, by blocking no more signals than are blocked. */
static bool is_readable(const struct nsp_signal_action *action)
{
    long failed = nsp_rt_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)action, 0, 8, 0, 0);
    return !failed && !nsp_rt_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)action + 24, 0, 8, 0, 0);
}

long nsp_cache_sigaction(const uint64_t *registers)
{
    const struct nsp_signal_action *given = (const struct nsp_signal_action *)registers[RSI];
    struct nsp_signal_action *old = (struct nsp_signal_action *)registers[RDX];
    struct nsp_signal_action wrapped;
    if (given && is_readable(given)) {
        wrapped = *given;
        wrap((int)registers[RDI], &wrapped);
        given = &wrapped;
    }
    long result = nsp_rt_syscall(SYS_rt_sigaction, (long)registers[RDI], (long)given, (long)old,
                                 (long)registers[R10], 0, 0);
    if (!result && old)
        unwrap(old);
    return result;
}

/* NULL outside the cache. */
static const struct nsp_cache_row *find_row(uint64_t pc)
{
    const struct nsp_cache *cache = nsp_cache();
    uint64_t offset = pc - (uint64_t)cache;
    if (offset >= NSP_IN_CACHE(rows))
        return 0;
    bool is_routine = offset < sizeof cache->runtime;
    const struct nsp_cache_row *row = is_routine ? nsp_cache_rows : cache->rows;
    size_t count = is_routine ? (size_t)(nsp_cache_rows_end - row) : NSP_LOAD(cache->row_count);
    for (; count > 1; count -= count / 2)
        if (row[count / 2].offset <= offset)
            row += count / 2;
    return row;
}

/* Returns how many instructions have run since the log's last byte. */
static uint8_t apply_row(struct nsp_cache_thread *self, const struct nsp_cache_row *row,
                         struct sigcontext *context)
{
    uint32_t state = row->state;
    uint64_t pc = row->address;
    pc += state & NSP_ROW_PC_IN_RAX ? context->rax : 0;
    pc += state & NSP_ROW_PC_IN_TARGET ? self->target : 0;
    if (state & NSP_ROW_AT_SYSCALL && context->rcx) {
        context->rcx = pc + 2;
        state = NSP_ROW_CURSOR_IN_SLOT;
    }
    if (!(state & NSP_ROW_CURSOR_IN_SLOT))
        self->cursor = (uint8_t *)context->r11;
    if (state & NSP_ROW_UNLOG)
        self->cursor--;
    __builtin_memset(self->cursor, 0, 8); /* Bytes are written before the cursor moves. */
    for (unsigned number = 0; number < 16; number++)
        if (state >> number & 1)
            *register_in(context, number) = self->registers[number];
    if (state & NSP_ROW_STATUS_IN_SLOT)
        nsp_restore_status(context, self->status);
    context->rsp += state & NSP_ROW_PUSHED ? 8 : 0;
    context->rcx = state & NSP_ROW_RCX_IS_PC ? pc : context->rcx;
    context->rip = pc;
    return (uint8_t)(state >> NSP_ROW_DONE_SHIFT);
}

static void enter_handler(struct sigcontext *context, int number, struct nsp_signal_frame *frame,
                          uint64_t handler)
{
    uint64_t flags = context->eflags;
    for (unsigned i = 0; i < 16; i++)
        *register_in(context, i) = *register_in(&frame->context.machine, i);
    context->eflags = flags;
    context->rax = 0;
    context->rdi = (uint64_t)number;
    context->rsi = (uint64_t)&frame->info;
    context->rdx = (uint64_t)&frame->context;
    context->rsp = (uint64_t)frame;
    context->rip = handler;
}

/* The frame of the signal whose thunk this one has interrupted, or NULL. */
static struct nsp_signal_frame *interrupted_frame(const struct nsp_signal_frame *frame)
{
    uint64_t pc = frame->context.machine.rip;
    bool in_catch = pc >= (uint64_t)nsp_cache_catch && pc < (uint64_t)nsp_cache_caught;
    return in_catch || thunk_at(pc) ? (struct nsp_signal_frame *)frame->context.machine.rsp : 0;
}

/* Returns whether an instruction faulted, so that it will again. */
static bool restore_innermost(struct nsp_cache_thread *self, int number,
                              struct nsp_signal_frame *frame)
{
    struct sigcontext *context = &frame->context.machine;
    uint64_t pc = context->rip;
    const struct nsp_cache_row *row = find_row(pc);
    bool faulted = nsp_is_fault(number) && frame->info.si_code > 0 &&
                   pc - (uint64_t)nsp_cache() >= NSP_IN_CACHE(code);
    uint8_t done = row && self->log ? apply_row(self, row, context) : 0;
    if (row && is_crash(number) && (uint64_t)frame->info.si_addr == pc)
        frame->info.si_addr = (void *)context->rip;
    if (!row && pc != self->target)
        nsp_cache_mark(self, NSP_MARK_GAP, NSP_GAP_NOT_CODE, 0);
    nsp_cache_mark(self, NSP_MARK_SIGNAL, (uint16_t)number,
                   done + (faulted && row && row->state & NSP_ROW_UNLOG));
    return faulted;
}

/* Signals that come together stack their frames before any thunk has run. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each signal that is not blocked by another. */
static bool restore(struct nsp_cache_thread *self, int number, struct nsp_signal_frame *frame)
{
    struct nsp_signal_frame *outer = interrupted_frame(frame);
    if (!outer)
        return restore_innermost(self, number, frame);
    struct sigcontext *context = &frame->context.machine;
    const struct nsp_cache_thunk *thunk = thunk_at(context->rip);
    int its_number =
        (int)(thunk || context->rip == (uint64_t)nsp_cache_catch ? context->rdi : context->r8);
    uint64_t handler = thunk ? thunk->handler : context->r9;
    restore(self, its_number, outer);
    enter_handler(context, its_number, outer, handler);
    nsp_cache_mark(self, NSP_MARK_SIGNAL, (uint16_t)number, 0);
    return false;
}

static void resend(int number)
{
    nsp_rt_syscall(SYS_tkill, nsp_rt_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0), number, 0, 0, 0, 0);
}

void nsp_cache_die_natively(int number, const struct nsp_signal_frame *frame)
{
    nsp_set_action(number, &(struct nsp_signal_action){0}, 0);
    if (frame->info.si_code <= 0 || frame->info.si_code == SI_KERNEL)
        resend(number);
}

static nsp_cache_way go_back_natively(struct nsp_cache_thread *self, struct nsp_signal_frame *frame)
{
    frame->context.machine.rip = nsp_cache_native_address(frame->context.machine.rip);
    self->registers[RSP] = (uint64_t)&frame->context;
    return nsp_cache_take(self, nsp_cache_go_back);
}

/* Goes back to the instruction itself, so that a core file shows the program as it was. */
static nsp_cache_way die(struct nsp_cache_thread *self, int number, struct nsp_signal_frame *frame,
                         bool faulted)
{
    nsp_set_action(number, &(struct nsp_signal_action){0}, 0);
    if (!faulted)
        resend(number);
    return go_back_natively(self, frame);
}

/* The log is written at any alignment. If the access was the program's, it will fault again. */
static nsp_cache_way retry_natively(struct nsp_cache_thread *self, struct nsp_signal_frame *frame)
{
    uint8_t done = apply_row(self, find_row(frame->context.machine.rip), &frame->context.machine);
    nsp_cache_mark(self, NSP_MARK_BREAK, 0, done);
    nsp_cache_stop(self, NSP_GAP_TAKES_OVER);
    return go_back_natively(self, frame);
}

nsp_cache_way nsp_cache_signal(struct nsp_cache_thread *self, int number,
                               struct nsp_signal_frame *frame, uint64_t handler)
{
    nsp_rt_use_slot(self->number);
    if (number == SIGBUS && frame->context.machine.trapno == ALIGNMENT_EXCEPTION && self->log &&
        !interrupted_frame(frame) && find_row(frame->context.machine.rip))
        return retry_natively(self, frame);
    bool faulted = restore(self, number, frame);
    if (!handler)
        return die(self, number, frame, faulted);
    if (!NSP_LOAD(nsp_cache()->gap))
        catch_crash(number); /* In case its handler was for once only. */
    struct sigcontext start;
    start.eflags = self->flags;
    enter_handler(&start, number, frame, handler);
    for (unsigned i = 0; i < 16; i++)
        self->registers[i] = *register_in(&start, i);
    self->target = handler;
    self->other_stack = (struct nsp_cache_range){frame->context.stack[0],
                                                 frame->context.stack[0] + frame->context.stack[2]};
    return frame->context.machine.eflags & TRAP_FLAG ? nsp_cache_give_up(self, NSP_GAP_TAKES_OVER)
                                                     : nsp_cache_resume(self);
}

nsp_cache_way nsp_cache_sigreturn(struct nsp_cache_thread *self)
{
    struct sigcontext *context =
        &((struct nsp_signal_frame *)(self->registers[RSP] - 8))->context.machine;
    uint64_t rip = context->rip;
    context->rip = nsp_cache_native_address(rip);
    nsp_cache_way way = context->eflags & TRAP_FLAG ? nsp_cache_give_up(self, NSP_GAP_TAKES_OVER)
                                                    : nsp_cache_resume(self);
    if (way == nsp_cache_go_on) {
        self->registers[RAX] = context->rax;
        self->registers[RCX] = context->rcx;
        self->registers[R11] = context->r11;
        nsp_cache_watch_stack(self, context->rsp);
        context->rax = rip;
        context->r11 = (uint64_t)self->cursor;
        context->rip = (uint64_t)nsp_cache_look_up;
    }
    return nsp_cache_go_back;
}
