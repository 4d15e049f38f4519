/* Infers one thread's calls from its calls, returns and jumps. A trace has no stack pointers, so
 * this keeps the return addresses itself. docs/instruction-views.md has the rules. */
#pragma once

#include "itrace/parked_stacks.h"
#include "trace/event.h"
#include "x86/decode.h"

enum nsp_code_trait {
    NSP_CODE_ENTRY = 1,   /* The first instruction of its function. */
    NSP_CODE_UNNAMED = 2, /* Its "function" stands for all the code around that has none. */
    NSP_CODE_STUB = 4,
    NSP_CODE_SAVES_CONTEXT = 8,   /* As setjmp does. */
    NSP_CODE_LOOKS_UP_FRAME = 16, /* The unwinder calls it once for each frame. */
    NSP_CODE_OUTERMOST = 32,      /* Threads start in it. */
};

struct nsp_arrival {
    uint64_t address;
    uint32_t function;
    uint32_t traits; /* enum nsp_code_trait */
};

struct nsp_arrivals NSP_VECTOR(struct nsp_arrival);

enum {
    NSP_MOST_SHADOW_FRAMES = 1 << 22 /* More than a real stack holds: these calls never return. */
};

struct nsp_shadow_stack {
    /* The owner sets these two before each step. */
    struct nsp_leaving from;
    uint64_t now; /* Steps, without pauses. */

    struct nsp_events events; /* They nest. The owner may add its own, and takes them away. */
    struct nsp_shadow_frames frames;
    /* The owner resets these two: the frames that have stayed, and whether it is another stack. */
    size_t kept;
    bool switched;
    struct nsp_arrivals *unseen_callers; /* If set, it gets each return into one. */

    uint64_t told;          /* The time that the events have reached. */
    bool announces_signals; /* So none has to be guessed. */
    uint32_t *open;         /* Frames, by function. */
    struct nsp_parked_stacks parked;
};

void nsp_shadow_stack_init(struct nsp_shadow_stack *stack, size_t function_count);
void nsp_shadow_stack_deinit(struct nsp_shadow_stack *stack);

/* Afterwards the innermost frame has that function. A jump within a function need not be told. */
void nsp_shadow_stack_arrive(struct nsp_shadow_stack *stack, struct nsp_arrival to);

/* For an empty stack: begins at `to`, inside the callers that it is known to return into, innermost
 * first. */
void nsp_shadow_stack_begin(struct nsp_shadow_stack *stack, struct nsp_arrival to,
                            const struct nsp_arrivals *callers);

/* The kernel ran; and if `by_signal`, a handler comes next. */
void nsp_shadow_stack_interrupt(struct nsp_shadow_stack *stack, bool by_signal);

/* The thread goes on untraced. Calls stay open only if that is in a call of theirs. */
void nsp_shadow_stack_leave_trace(struct nsp_shadow_stack *stack);

/* As that, where the stack pointer is known to have risen above every call. */
void nsp_shadow_stack_leave_calls(struct nsp_shadow_stack *stack);

/* Ends all calls with events of that kind. */
void nsp_shadow_stack_clear(struct nsp_shadow_stack *stack, enum nsp_event_kind kind);

/* Lets the time up to `now` pass in the events. */
static inline void nsp_shadow_stack_catch_up(struct nsp_shadow_stack *stack)
{
    if (stack->now != stack->told)
        NSP_PUSH(&stack->events, {stack->now - stack->told, 0, NSP_EVENT_ELAPSE});
    stack->told = stack->now;
}

/* As nsp_shadow_stack_arrive, for a plain call or the return from one, which most arrivals are.
 * Returns the kind of event for the caller to tell; or else NSP_EVENT_KINDS, and changes nothing.
 * The stack must have a frame, and room for another. `from` is in place of its own, and is not
 * interrupted. */
static inline enum nsp_event_kind nsp_shadow_stack_arrive_plainly(struct nsp_shadow_stack *stack,
                                                                  const struct nsp_leaving *from,
                                                                  struct nsp_arrival to)
{
    struct nsp_shadow_frame *top = &NSP_LAST(&stack->frames);
    if ((from->flow == NSP_FLOW_CALL || from->flow == NSP_FLOW_CALL_INDIRECT) &&
        to.traits == NSP_CODE_ENTRY) {
        top[1] = (struct nsp_shadow_frame){
            .from = *from, .began = stack->now, .function = to.function, .link = NSP_LINK_BY_CALL};
        stack->frames.count++;
        stack->open[to.function]++;
        return NSP_EVENT_ENTER;
    }
    if (from->flow != NSP_FLOW_RETURN || top->link != NSP_LINK_BY_CALL ||
        top->from.end != to.address || top->silent || top->lookups || top == stack->frames.items ||
        top[-1].function != to.function)
        return NSP_EVENT_KINDS;
    stack->open[top->function]--;
    stack->frames.count--;
    stack->kept = NSP_MIN(stack->kept, stack->frames.count);
    return NSP_EVENT_LEAVE;
}
