/* A fault's handler may judge it by where it happened, as OCaml's does a stack overflow. So the
 * kernel is given a thunk in place of each such handler, which hides the trampolines from it:
 *
 *   - A moved instruction that faults is shown at its own address.
 *   - A hook that runs out of stack is done from here, and the program goes on until it runs out.
 *
 * Any other fault goes straight to the handler. */
#include "runtime/origins.h"
#include "runtime/signals.h"

typedef void fault_handler(int number, siginfo_t *info, struct nsp_signal_context *context);

/* An instruction of a routine that may be the first to find no stack, before anything is recorded.
 */
struct stack_use {
    uint32_t position;
    uint16_t saved;   /* How much of what `save` pushes is there by then, */
    uint16_t skipped; /* and how many bytes lie between that and the routine's return address. */
};

#pragma GCC visibility push(hidden)
extern const struct stack_use nsp_rt_stack_uses[], nsp_rt_stack_uses_end[];
extern const char nsp_rt_fault_thunks[];
void nsp_rt_take_fault(int number, siginfo_t *info, struct nsp_signal_context *context,
                       uint32_t thunk);
#pragma GCC visibility pop

/* The one whose code holds `address`, or NULL. */
static const struct nsp_rt_region *region_at(uint64_t address)
{
    const struct nsp_rt_image *image = &nsp_rt_arena()->image;
    for (uint32_t i = NSP_LOAD(image->region_count); i-- > 0;)
        if (address - image->regions[i].address < image->regions[i].origins)
            return &image->regions[i];
    return NULL;
}

/* Takes a context in a routine back to where that was entered. False if it cannot. */
static bool rewind_routine(const struct nsp_rt_region *region, struct sigcontext *context)
{
    const struct stack_use *use = nsp_rt_stack_uses;
    while (use->position != context->rip - region->address)
        if (++use == nsp_rt_stack_uses_end)
            return false;
    const uint64_t *top = (const uint64_t *)(context->rsp + use->saved);
    __u64 *const saved[] = {&context->rax, &context->rcx, &context->rdx};
    for (size_t i = 0; i < sizeof saved / sizeof *saved && i < use->saved / 8; i++)
        *saved[i] = *(top - 1 - i);
    if (use->saved == NSP_HOOK_SAVED)
        nsp_restore_status(context, *(const uint64_t *)context->rsp);
    context->rsp = (uint64_t)top + use->skipped;
    if (use->skipped == NSP_RED_ZONE) { /* The one routine that is not called. */
        context->rip = region->address + nsp_rt_header.routines[NSP_RT_EXIT_AND_RETURN];
    } else {
        context->rip = *(const uint64_t *)context->rsp - NSP_HOOK_CALL_SIZE;
        context->rsp += sizeof context->rip;
    }
    return true;
}

static uint32_t field_at(uint64_t address)
{
    const uint8_t *bytes = (const uint8_t *)address; /* The program may be checking alignment. */
    uint32_t value = 0;
    for (int i = sizeof value; i-- > 0;)
        value = value << 8 | ((const volatile uint8_t *)bytes)[i];
    return value;
}

/* Of the `call` at that address in the region; NSP_RT_ROUTINES if it is anything else. */
static enum nsp_rt_routine routine_called_at(const struct nsp_rt_region *region, uint64_t address)
{
    const uint8_t call = 0xe8;
    if (*(const uint8_t *)address != call)
        return NSP_RT_ROUTINES;
    uint32_t target =
        (uint32_t)(address + NSP_HOOK_CALL_SIZE - region->address) + field_at(address + 1);
    enum nsp_rt_routine routine = 0;
    while (routine < NSP_RT_ROUTINES && nsp_rt_header.routines[routine] != target)
        routine++;
    return routine;
}

/* Records an entry or an exit as the routine would have, and counts any other event as lost. False
 * for a routine that does more than record. */
static bool do_without(enum nsp_rt_routine routine, uint32_t site, uint64_t frame)
{
    switch (routine) {
    case NSP_RT_TIMED:
    case NSP_RT_UNTIMED:
    case NSP_RT_LIBRARY_ENTRY:
        break;
    case NSP_RT_EXIT:
    case NSP_RT_EXIT_AND_RETURN:
        site = NSP_HOOK_EXIT << NSP_HOOK_SHIFT;
        break;
    case NSP_RT_RETURNED:
    case NSP_RT_LIBRARY_RETURN: /* The recorder infers such an end. */
        return true;
    case NSP_RT_BEFORE_SYSCALL:
    case NSP_RT_AFTER_SYSCALL:
    case NSP_RT_MODULES_CHANGED:
    case NSP_RT_FIND_FDE:
    case NSP_RT_STAND_IN:
    case NSP_RT_ROUTINES:
        return false;
    default:
        site = 0;
    }
    uint32_t thread = nsp_rt_start_thread(0);
    if (thread && site)
        nsp_rt_emit(thread, site >> NSP_HOOK_SHIFT, site & NSP_HOOK_ID_MASK, frame);
    else if (thread)
        __atomic_fetch_add(&nsp_rt_arena()->pool.threads[thread].dropped, 1, __ATOMIC_RELAXED);
    return true;
}

/* For a context in `row` that is about to call a routine, or to push its argument. */
static bool skip_hook(const struct nsp_rt_region *region, const struct nsp_rt_origin *row,
                      struct sigcontext *context)
{
    bool is_plain = row->kind == NSP_ORIGIN_HOOK;
    uint64_t call = is_plain ? region->address + row->start + NSP_HOOK_ARGUMENT_END : context->rip;
    uint64_t frame = context->rsp + nsp_rt_origin_depth(row, context->rip - region->address);
    if ((!is_plain && row->kind != NSP_ORIGIN_STACK_136) ||
        !do_without(routine_called_at(region, call), field_at(call - sizeof(uint32_t)), frame))
        return false;
    context->rip = call + NSP_HOOK_CALL_SIZE;
    context->rsp = frame;
    return true;
}

/* A handler that returns to the instruction it was shown, or steps over it, must go on in the copy:
 * a jump may cover the original. */
static void show_original(const struct nsp_rt_region *region, const struct nsp_rt_origin *row,
                          int number, siginfo_t *info, struct nsp_signal_context *whole,
                          fault_handler *handler)
{
    struct sigcontext *context = &whole->machine;
    uint64_t copy = context->rip, offset = copy - region->address;
    uint64_t original = nsp_rt_origin_address(region, row, offset);
    uint32_t depth = nsp_rt_origin_depth(row, offset);
    uint64_t copied = row->kind == NSP_ORIGIN_COPY ? row[1].start - offset : 0;
    if ((uint64_t)info->si_addr == copy)
        info->si_addr = (void *)original;
    context->rip = original;
    context->rsp += depth;
    handler(number, info, whole);
    uint64_t advance = context->rip - original;
    if (advance <= copied) {
        context->rip = copy + advance;
        context->rsp -= depth;
    }
}

__attribute__((noinline)) static void take_fault_in(const struct nsp_rt_region *region, int number,
                                                    siginfo_t *info,
                                                    struct nsp_signal_context *whole,
                                                    fault_handler *handler)
{
    struct sigcontext *context = &whole->machine;
    /* This comes at any instruction, in place of a signal whose frame did not fit. */
    bool may_be_hooks = info->si_code != SI_KERNEL;
    bool in_runtime = context->rip - region->address < nsp_rt_header.eh_frame;
    if (may_be_hooks && in_runtime && rewind_routine(region, context) &&
        context->rip - region->address == nsp_rt_header.routines[NSP_RT_EXIT_AND_RETURN]) {
        do_without(NSP_RT_EXIT_AND_RETURN, 0, context->rsp);
        context->rip = *(const uint64_t *)context->rsp;
        context->rsp += sizeof context->rip;
        return;
    }
    const struct nsp_rt_origin *row = nsp_rt_region_origin(region, context->rip - region->address);
    if (may_be_hooks && row && skip_hook(region, row, context))
        return;
    if (row && row->address != NSP_ORIGIN_ANY_ENTRY)
        show_original(region, row, number, info, whole, handler);
    else
        handler(number, info, whole);
}

/* Both of its calls are jumps, so that most handlers find the stack as the kernel left it. */
void nsp_rt_take_fault(int number, siginfo_t *info, struct nsp_signal_context *context,
                       uint32_t thunk)
{
    fault_handler *handler = (fault_handler *)nsp_rt_arena()->image.fault_handlers[thunk];
    const struct nsp_rt_region *region =
        info && context && info->si_code > 0 ? region_at(context->machine.rip) : NULL;
    if (region)
        take_fault_in(region, number, info, context, handler);
    else
        handler(number, info, context);
}

/* The handler itself if there is none left. A thunk keeps its handler for good, since a child of
 * vfork shares the table but not the actions. */
static uint64_t thunk_for(uint64_t handler)
{
    uint64_t *handlers = nsp_rt_arena()->image.fault_handlers;
    for (size_t thunk = 0; thunk < NSP_FAULT_THUNKS; thunk++) {
        uint64_t seen = 0;
        if (__atomic_compare_exchange_n(&handlers[thunk], &seen, handler, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED) ||
            seen == handler)
            return (uint64_t)nsp_rt_fault_thunks + thunk * NSP_FAULT_THUNK_SIZE;
    }
    return handler;
}

/* The thunk may be any region's. Any other address comes back as it is. */
static uint64_t handler_behind(uint64_t address)
{
    const struct nsp_rt_region *region = region_at(address);
    uint64_t first = (uint64_t)nsp_rt_fault_thunks - (uint64_t)&nsp_rt_header;
    uint64_t thunk =
        region ? (address - region->address - first) / NSP_FAULT_THUNK_SIZE : UINT64_MAX;
    return thunk < NSP_FAULT_THUNKS ? nsp_rt_arena()->image.fault_handlers[thunk] : address;
}

static void wrap(int number, struct nsp_signal_action action)
{
    uint64_t handler = action.handler;
    if (!(action.flags & SA_SIGINFO) || handler <= (uint64_t)SIG_IGN)
        return;
    action.handler = thunk_for(handler_behind(handler));
    struct nsp_signal_action replaced = action;
    nsp_set_action(number, &action, &replaced);
    /* Another thread may have set a newer one. */
    if (handler_behind(replaced.handler) != handler_behind(handler))
        nsp_set_action(number, &replaced, NULL);
}

/* The program's own call comes first, so that the kernel has judged its pointers. */
void nsp_rt_sigaction(struct nsp_rt_registers *registers)
{
    const struct nsp_rt_settings *settings = &nsp_rt_arena()->image.settings;
    int number = (int)registers->rdi;
    const struct nsp_signal_action *given = (const void *)registers->rsi;
    struct nsp_signal_action *old = (void *)registers->rdx;
    registers->rcx = (uint32_t)registers->rax == SYS_rt_sigaction && nsp_is_fault(number);
    if (!registers->rcx)
        return;
    registers->rax = (uint64_t)nsp_rt_syscall(SYS_rt_sigaction, number, (long)given, (long)old,
                                              (long)registers->r10, 0, 0);
    if (registers->rax)
        return;
    if (old)
        old->handler = handler_behind(old->handler);
    /* Nothing is to stay behind in a process that was attached to. */
    if (given && given != old && !settings->attached && !settings->confined)
        wrap(number, *given);
}
