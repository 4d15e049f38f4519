#include "itrace/shadow_stack.h"

enum {
    LANDING_SEARCH = 4096, /* Frames, past the first that will do. */
};

#define NO_FRAME SIZE_MAX

void nsp_shadow_stack_init(struct nsp_shadow_stack *stack, size_t function_count)
{
    *stack = (struct nsp_shadow_stack){.open = nsp_alloc(function_count, sizeof *stack->open)};
}

void nsp_shadow_stack_deinit(struct nsp_shadow_stack *stack)
{
    NSP_RELEASE(&stack->events);
    NSP_RELEASE(&stack->frames);
    free(stack->open);
    nsp_parked_stacks_deinit(&stack->parked);
}

static inline void tell(struct nsp_shadow_stack *stack, struct nsp_event event)
{
    if (nsp_event_is(event, NSP_TIMED_HOOKS)) {
        event.value = stack->now - stack->told;
        stack->told = stack->now;
    } else {
        nsp_shadow_stack_catch_up(stack);
    }
    NSP_PUSH(&stack->events, event);
}

static inline void tell_end(struct nsp_shadow_stack *stack, const struct nsp_shadow_frame *frame,
                            enum nsp_event_kind kind)
{
    if (frame->silent)
        return;
    stack->open[frame->function]--;
    tell(stack, (struct nsp_event){.kind = kind});
}

/* The frame that shares its place on the real stack with those up to `index`. */
static inline size_t base_of(const struct nsp_shadow_stack *stack, size_t index)
{
    while (stack->frames.items[index].link == NSP_LINK_BY_JUMP)
        index--;
    return index;
}

static inline size_t innermost_base(const struct nsp_shadow_stack *stack)
{
    return base_of(stack, stack->frames.count - 1);
}

static inline void pop_to(struct nsp_shadow_stack *stack, size_t count, enum nsp_event_kind kind)
{
    while (stack->frames.count > count) {
        struct nsp_shadow_frame *frame = &stack->frames.items[--stack->frames.count];
        tell_end(stack, frame, kind);
        if (NSP_UNLIKELY(frame->lookups) && stack->frames.count) {
            frame[-1].lookups += frame->lookups;
            frame[-1].last_lookups = frame->lookups;
        }
    }
    stack->kept = NSP_MIN(stack->kept, count);
}

void nsp_shadow_stack_clear(struct nsp_shadow_stack *stack, enum nsp_event_kind kind)
{
    pop_to(stack, 0, kind);
    stack->from = (struct nsp_leaving){0};
    stack->switched = true;
}

/* Arriving in the midst of a function counts as a call only if an instruction or a signal made it
 * one. */
static inline struct nsp_shadow_frame *push(struct nsp_shadow_stack *stack, struct nsp_arrival to,
                                            enum nsp_link link)
{
    if (NSP_UNLIKELY(to.traits & NSP_CODE_SAVES_CONTEXT) && stack->frames.count) {
        size_t base = link == NSP_LINK_BY_JUMP ? innermost_base(stack) : stack->frames.count;
        stack->frames.items[base - (base > 0)].has_saved = true;
    }
    NSP_RESERVE(&stack->frames, 1);
    struct nsp_shadow_frame *frame = &stack->frames.items[stack->frames.count++];
    *frame = (struct nsp_shadow_frame){.from = stack->from,
                                       .began = stack->now,
                                       .function = to.function,
                                       .lookups = !!(to.traits & NSP_CODE_LOOKS_UP_FRAME),
                                       .link = (uint8_t)link,
                                       .is_stub = to.traits & NSP_CODE_STUB};
    stack->open[to.function]++;
    if (to.traits & NSP_CODE_ENTRY || link == NSP_LINK_BY_CALL || link == NSP_LINK_BY_SIGNAL)
        tell(stack, (struct nsp_event){0, to.function, NSP_EVENT_ENTER});
    else
        tell(stack, (struct nsp_event){0, to.function, NSP_EVENT_RESUME});
    return frame;
}

/* Ends the calls from `first` on in the events, and keeps their frames. */
static void silence(struct nsp_shadow_stack *stack, size_t first)
{
    for (size_t i = stack->frames.count; i-- > first;) {
        tell_end(stack, &stack->frames.items[i], NSP_EVENT_LEAVE);
        stack->frames.items[i].silent = true;
    }
}

/* A cycle of tail calls is cut back after the call that closes it, which keeps each caller-callee
 * count. */
static void jump_on(struct nsp_shadow_stack *stack, struct nsp_arrival to)
{
    pop_to(stack, stack->frames.count - NSP_LAST(&stack->frames).repeats, NSP_EVENT_LEAVE);
    size_t count = stack->frames.count, repeats = 0;
    if (NSP_LAST(&stack->frames).is_stub)
        silence(stack, count - 1);
    for (size_t i = count, base = innermost_base(stack); !repeats && i-- > base;)
        repeats = stack->frames.items[i].function == to.function ? count - i : 0;
    push(stack, to, NSP_LINK_BY_JUMP)->repeats = (uint32_t)repeats;
}

/* Returns the frames, whose innermost call has ended and whose others are suspended. */
static struct nsp_shadow_frames switch_out(struct nsp_shadow_stack *stack)
{
    struct nsp_shadow_frames frames = stack->frames;
    for (size_t i = frames.count, base = innermost_base(stack); i-- > 0;) {
        tell_end(stack, &frames.items[i], i >= base ? NSP_EVENT_LEAVE : NSP_EVENT_SUSPEND);
        frames.items[i].began = stack->now - frames.items[i].began;
    }
    stack->frames = (struct nsp_shadow_frames){0};
    stack->kept = 0;
    stack->switched = true;
    return frames;
}

/* Coroutines that yield through the same functions return alike at first, so a switch may show only
 * some frames further out. The frames that have gone by then were really those of the stack that
 * was parked, and its copies take their place. */
static bool switch_to_parked(struct nsp_shadow_stack *stack, uint64_t address)
{
    struct nsp_shadow_frames found = {0};
    size_t index = 0;
    if (!nsp_parked_stacks_take(&stack->parked, address, &found, &index))
        return false;
    struct nsp_shadow_frames left = switch_out(stack);
    size_t inner = index + 1;
    while (inner < found.count && found.items[inner].link == NSP_LINK_BY_JUMP)
        inner++;
    for (; inner < found.count; inner++)
        NSP_PUSH(&left, found.items[inner]);
    nsp_parked_stacks_put(&stack->parked, &left);

    found.count = index;
    stack->frames = found;
    NSP_EACH (frame, &stack->frames) {
        stack->open[frame->function] += !frame->silent;
        if (!frame->silent)
            tell(stack, (struct nsp_event){frame->began, frame->function, NSP_EVENT_RESUME});
        frame->began = stack->now - frame->began;
    }
    return true;
}

/* The frame as far out as an unwinder has just walked, in its second pass. */
static size_t unwound_frame(const struct nsp_shadow_stack *stack)
{
    size_t index = stack->frames.count - 1;
    for (int64_t left = stack->frames.items[index].last_lookups; left > 0; index--) {
        index = base_of(stack, index);
        if (!index)
            return NO_FRAME;
        left -= 1 + (stack->frames.items[index].link == NSP_LINK_BY_SIGNAL);
    }
    return index;
}

/* Of the first `count` frames, the one in which control most likely goes on at `to`. */
static size_t find_landing(const struct nsp_shadow_stack *stack, struct nsp_arrival to,
                           size_t count)
{
    const struct nsp_shadow_frame *frames = stack->frames.items;
    size_t innermost = NO_FRAME, unwound = unwound_frame(stack);
    if (!stack->open[to.function])
        return NO_FRAME;
    if (unwound < count && frames[unwound].function == to.function && !frames[unwound].silent)
        return unwound;
    for (size_t i = count; i-- > 0 && (innermost == NO_FRAME || innermost - i < LANDING_SEARCH);) {
        if (frames[i].function != to.function || frames[i].silent)
            continue;
        bool returns_there = i + 1 < stack->frames.count && frames[i + 1].from.end == to.address &&
                             frames[i + 1].link == NSP_LINK_BY_CALL;
        if (returns_there || frames[i].has_saved)
            return i;
        if (innermost == NO_FRAME && !(to.traits & NSP_CODE_UNNAMED))
            innermost = i;
    }
    return innermost;
}

static bool land(struct nsp_shadow_stack *stack, struct nsp_arrival to, size_t count)
{
    size_t index = find_landing(stack, to, count);
    if (index != NO_FRAME)
        pop_to(stack, index + 1, NSP_EVENT_LEAVE);
    return index != NO_FRAME;
}

/* Where control has not left the real stack's innermost frame, as far as is known. */
static inline void go_on(struct nsp_shadow_stack *stack, struct nsp_arrival to)
{
    if (NSP_UNLIKELY(!stack->frames.count))
        push(stack, to, NSP_LINK_UNSEEN);
    else if (NSP_LAST(&stack->frames).function != to.function &&
             (to.traits & NSP_CODE_ENTRY || !land(stack, to, stack->frames.count)))
        jump_on(stack, to);
}

static void jump_anywhere(struct nsp_shadow_stack *stack, struct nsp_arrival to)
{
    if (!(to.traits & NSP_CODE_ENTRY) && NSP_LAST(&stack->frames).function != to.function)
        switch_to_parked(stack, to.address);
    go_on(stack, to);
}

static void return_elsewhere(struct nsp_shadow_stack *stack, struct nsp_arrival to, size_t base)
{
    struct nsp_shadow_frame *frame = &stack->frames.items[base];
    if (frame->link == NSP_LINK_BY_SIGNAL && !frame->has_returned) {
        frame->has_returned = true;
        silence(stack, base);
        to.traits |= NSP_CODE_ENTRY;
        push(stack, to, NSP_LINK_BY_JUMP);
        return;
    }
    if (base && frame->silent && frame->function == frame[-1].function) { /* A retpoline. */
        pop_to(stack, base, NSP_EVENT_LEAVE);
        jump_anywhere(stack, to);
        return;
    }
    if (switch_to_parked(stack, to.address) ||
        (!(to.traits & NSP_CODE_ENTRY) && land(stack, to, base))) {
        go_on(stack, to);
        return;
    }
    if (base) {
        struct nsp_shadow_frames left = switch_out(stack);
        nsp_parked_stacks_put(&stack->parked, &left);
    }
    stack->switched |= to.traits & NSP_CODE_ENTRY;
    if (stack->unseen_callers && !stack->switched)
        NSP_PUSH(stack->unseen_callers, to);
    pop_to(stack, 0, NSP_EVENT_LEAVE);
    push(stack, to, NSP_LINK_UNSEEN);
}

static inline void take_return(struct nsp_shadow_stack *stack, struct nsp_arrival to)
{
    size_t base = innermost_base(stack);
    const struct nsp_shadow_frame *frame = &stack->frames.items[base];
    if (NSP_UNLIKELY(frame->from.end != to.address || frame->link != NSP_LINK_BY_CALL)) {
        return_elsewhere(stack, to, base);
        return;
    }
    pop_to(stack, base, NSP_EVENT_LEAVE);
    go_on(stack, to);
}

static inline void take_call(struct nsp_shadow_stack *stack, struct nsp_arrival to)
{
    bool inside = !(to.traits & NSP_CODE_ENTRY) && NSP_LAST(&stack->frames).function == to.function;
    if (NSP_UNLIKELY(inside && to.address == stack->from.end))
        return; /* It only took its own address, or what it called was not traced. */
    if (NSP_UNLIKELY(inside && !(to.traits & NSP_CODE_UNNAMED)))
        NSP_PUSH(&stack->frames, {.from = stack->from, .function = to.function, .silent = true});
    else
        push(stack, to, NSP_LINK_BY_CALL);
}

/* After sigreturn, the instruction that was interrupted has yet to arrive. */
static void leave_handler(struct nsp_shadow_stack *stack)
{
    if (stack->from.flow != NSP_FLOW_SYSCALL || stack->from.handlers_due || !stack->frames.count)
        return;
    size_t base = innermost_base(stack);
    if (!stack->frames.items[base].has_returned)
        return;
    stack->from = stack->frames.items[base].from;
    pop_to(stack, base, NSP_EVENT_LEAVE);
}

/* Intel PT does not say that a signal came, but then a function begins that nothing led to. */
static bool is_unannounced_handler(struct nsp_leaving from, struct nsp_arrival to)
{
    return to.traits & NSP_CODE_ENTRY && to.address != from.end &&
           to.address != from.end + (uint64_t)from.reach && to.address != from.end - from.length &&
           from.flow != NSP_FLOW_CALL_INDIRECT && from.flow != NSP_FLOW_JUMP_INDIRECT;
}

/* False if the departure is still to be followed. */
static bool arrive_from_kernel(struct nsp_shadow_stack *stack, struct nsp_arrival to)
{
    struct nsp_leaving *from = &stack->from;
    leave_handler(stack);
    from->interrupted = true;
    if (from->handlers_due ||
        (!stack->announces_signals && stack->frames.count && is_unannounced_handler(*from, to))) {
        from->handlers_due -= from->handlers_due > 0;
        push(stack, to, NSP_LINK_BY_SIGNAL);
        return true;
    }
    /* An instruction that faulted runs again. */
    return stack->frames.count && NSP_LAST(&stack->frames).function == to.function &&
           to.address == from->end - from->length;
}

void nsp_shadow_stack_arrive(struct nsp_shadow_stack *stack, struct nsp_arrival to)
{
    if (NSP_UNLIKELY(stack->frames.count >= NSP_MOST_SHADOW_FRAMES))
        nsp_shadow_stack_clear(stack, NSP_EVENT_SUSPEND);
    if (NSP_UNLIKELY(stack->from.interrupted || stack->from.flow >= NSP_FLOW_SYSCALL) &&
        arrive_from_kernel(stack, to))
        return;
    enum nsp_flow flow = stack->frames.count ? stack->from.flow : NSP_FLOW_NEXT;
    if (flow == NSP_FLOW_RETURN)
        take_return(stack, to);
    else if (flow == NSP_FLOW_CALL || flow == NSP_FLOW_CALL_INDIRECT)
        take_call(stack, to);
    else if (flow == NSP_FLOW_JUMP_INDIRECT)
        jump_anywhere(stack, to);
    else
        go_on(stack, to);
}

void nsp_shadow_stack_begin(struct nsp_shadow_stack *stack, struct nsp_arrival to,
                            const struct nsp_arrivals *callers)
{
    for (size_t i = callers->count + 1; i-- > 0;) {
        struct nsp_shadow_frame *frame =
            push(stack, i ? callers->items[i - 1] : to, NSP_LINK_UNSEEN);
        if (i == callers->count)
            continue;
        frame->link = NSP_LINK_BY_CALL;
        frame->from.end = callers->items[i].address;
    }
}

void nsp_shadow_stack_interrupt(struct nsp_shadow_stack *stack, bool by_signal)
{
    leave_handler(stack);
    stack->announces_signals |= by_signal;
    stack->from.interrupted = true;
    stack->from.handlers_due += by_signal && stack->from.handlers_due < UINT8_MAX;
}

void nsp_shadow_stack_leave_trace(struct nsp_shadow_stack *stack)
{
    enum nsp_flow flow = stack->from.flow;
    if (!stack->frames.count || flow == NSP_FLOW_CALL || flow == NSP_FLOW_CALL_INDIRECT ||
        flow == NSP_FLOW_SYSCALL)
        return;
    size_t base = innermost_base(stack);
    if (flow != NSP_FLOW_RETURN && base && NSP_LAST(&stack->frames).is_stub) {
        stack->from = stack->frames.items[base].from;
        pop_to(stack, base, NSP_EVENT_LEAVE);
        return;
    }
    if (flow == NSP_FLOW_RETURN)
        pop_to(stack, base, NSP_EVENT_LEAVE);
    nsp_shadow_stack_clear(stack, NSP_EVENT_SUSPEND);
}

/* An exception or a longjmp ends in an indirect jump. A return from an inner call is a switch to
 * another stack, after which the outer ones have yet to finish. */
void nsp_shadow_stack_leave_calls(struct nsp_shadow_stack *stack)
{
    if (stack->frames.count && stack->from.flow == NSP_FLOW_RETURN)
        pop_to(stack, innermost_base(stack), NSP_EVENT_LEAVE);
    nsp_shadow_stack_clear(stack, stack->from.flow == NSP_FLOW_JUMP_INDIRECT ? NSP_EVENT_LEAVE
                                                                             : NSP_EVENT_SUSPEND);
}
