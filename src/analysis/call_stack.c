/* Packing a cost's fields into vectors stalls on the narrower stores before it, and a jump table
 * predicts worse than the tests it replaces. Together they make the event loop half again as slow.
 */
#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize", "no-jump-tables")
#endif

#include "analysis/call_stack.h"

#include <assert.h>

#define FRACTION_BITS 16
#define MAX_HOOK_STEPS 1e9
#define NO_FUNCTION UINT32_MAX
#define ALWAYS_INLINE __attribute__((always_inline)) inline
#define RARE __attribute__((noinline))

/* A frame with any of these leaves by the slow path. */
enum {
    FRAME_ROOT = 1,
    FRAME_RESUMED = 2,   /* It has an entry in `earlier`. */
    FRAME_INDEXED = 4,   /* The maps know it, and every frame outside it. */
    FRAME_REPEAT = 8,    /* An outer frame has the same node, and counts the time for both. */
    FRAME_OUTERMOST = 16 /* A deep frame whose function is not open outside it. */
};

static uint64_t to_fixed_point(double steps)
{
    return steps > 0 ? (uint64_t)(NSP_MIN(steps, MAX_HOOK_STEPS) * (1 << FRACTION_BITS)) : 0;
}

struct nsp_hook_steps nsp_hook_steps_of(const struct nsp_overhead *overhead, double step_ns)
{
    return (struct nsp_hook_steps){to_fixed_point(overhead->timed_ns / step_ns),
                                   to_fixed_point(overhead->untimed_ns / step_ns)};
}

static struct nsp_node *node_of(struct nsp_call_stack *stack, const struct nsp_frame *frame)
{
    return &stack->trie.nodes.items[frame->node];
}

static RARE uint32_t add_callee(struct nsp_call_stack *stack, const struct nsp_frame *caller,
                                uint32_t function, bool counted)
{
    uint32_t index = nsp_trie_child(&stack->trie, caller->node, function);
    nsp_function_table_cover(stack->functions, function);
    if (counted)
        node_of(stack, caller)->flags |= NSP_NODE_CALLS_LEAVES;
    /* The callers of a deep node vary from call to call, so there its frames decide. */
    if (caller - stack->frames.items >= NSP_EXACT_DEPTH)
        return index;
    while (caller->function != function && caller != stack->frames.items)
        caller--;
    if (caller->function != function)
        stack->trie.nodes.items[index].flags |= NSP_NODE_OUTERMOST;
    return index;
}

static ALWAYS_INLINE uint32_t find_callee(struct nsp_call_stack *stack,
                                          const struct nsp_frame *caller, uint32_t function,
                                          bool counted)
{
    uint32_t index = nsp_trie_find(&stack->trie, caller->node, function);
    return NSP_LIKELY(index) ? index : add_callee(stack, caller, function, counted);
}

/* The outermost frame with the function of the one at `depth`. */
static size_t index_function(struct nsp_call_stack *stack, size_t depth)
{
    const struct nsp_frame *frames = stack->frames.items;
    size_t found = nsp_map_get(&stack->function_frames, frames[depth].function);
    if (found && found < depth && frames[found].function == frames[depth].function)
        return found;
    nsp_map_put(&stack->function_frames, frames[depth].function, depth);
    return depth;
}

/* The outermost deep frame with the caller and callee of the one at `depth`. */
static size_t index_pair(struct nsp_call_stack *stack, size_t depth)
{
    const struct nsp_frame *frames = stack->frames.items;
    uint32_t caller = frames[depth - 1].function, callee = frames[depth].function;
    uint64_t key = (uint64_t)caller << 32 | callee;
    size_t found = nsp_map_get(&stack->pair_frames, key);
    if (found && found < depth && frames[found - 1].function == caller &&
        frames[found].function == callee)
        return found;
    nsp_map_put(&stack->pair_frames, key, depth);
    return depth;
}

static RARE void place_deep_frame(struct nsp_call_stack *stack, struct nsp_frame *frame)
{
    struct nsp_frame *frames = stack->frames.items;
    size_t depth = (size_t)(frame - frames), first = depth;
    /* Shallow frames are indexed only now, which keeps the maps off the usual path. */
    while (!(frames[first - 1].flags & (FRAME_INDEXED | FRAME_ROOT)))
        first--;
    for (; first < depth; first++) {
        index_function(stack, first);
        frames[first].flags |= FRAME_INDEXED;
    }
    frame->flags |= FRAME_INDEXED;
    if (index_function(stack, depth) == depth)
        frame->flags |= FRAME_OUTERMOST;
    size_t pair = index_pair(stack, depth);
    if (pair == depth) {
        frame->node = find_callee(stack, frame - 1, frame->function, false);
        return;
    }
    frame->node = frames[pair].node;
    frame->flags |= FRAME_REPEAT;
    node_of(stack, frame)->flags |= NSP_NODE_RECURSIVE;
}

/* Makes room for a frame inside `top`, and returns it. */
static RARE struct nsp_frame *grow_frames(struct nsp_call_stack *stack, const struct nsp_frame *top)
{
    stack->frames.count = (size_t)(top - stack->frames.items) + 1;
    NSP_RESERVE(&stack->frames, 1);
    stack->usual_end = stack->frames.items + NSP_MIN(stack->frames.capacity, NSP_EXACT_DEPTH + 1);
    return stack->frames.items + stack->frames.count;
}

static ALWAYS_INLINE struct nsp_frame *open_frame(struct nsp_call_stack *stack,
                                                  struct nsp_frame *top, uint32_t function,
                                                  struct nsp_cost now)
{
    struct nsp_frame *frame = top + 1;
    bool deep = false;
    if (NSP_UNLIKELY(frame >= stack->usual_end)) {
        frame = grow_frames(stack, top);
        deep = frame >= stack->usual_end;
    }
    *frame = (struct nsp_frame){.start = now, .paused = stack->paused, .function = function};
    if (deep)
        place_deep_frame(stack, frame);
    else
        frame->node = find_callee(stack, frame - 1, function, false);
    return frame;
}

/* A node's self time is later found as its total less its children's. A repeat is in no total, so
 * it moves its time from its caller's self time to its own directly. */
static ALWAYS_INLINE void charge(struct nsp_call_stack *stack, const struct nsp_frame *frame,
                                 struct nsp_cost cost)
{
    struct nsp_node *node = node_of(stack, frame);
    if (!(frame->flags & FRAME_REPEAT)) {
        node->total = nsp_cost_plus(node->total, cost);
        return;
    }
    struct nsp_node *caller = node_of(stack, frame - 1);
    node->self = nsp_cost_plus(node->self, cost);
    caller->self = nsp_cost_minus(caller->self, cost);
}

static ALWAYS_INLINE void sample(struct nsp_call_stack *stack, struct nsp_node *node,
                                 uint32_t function, struct nsp_cost cost, uint64_t earlier)
{
    uint64_t overhead = (cost.timed * stack->hook_steps.timed +
                         cost.untimed * stack->hook_steps.untimed + (1 << (FRACTION_BITS - 1))) >>
                        FRACTION_BITS;
    uint64_t steps = cost.steps + earlier;
    struct nsp_function_table *functions = stack->functions;
    nsp_histogram_add(&node->durations, steps - NSP_MIN(overhead, steps),
                      &stack->trie.histogram_memory);
    nsp_histogram_add(&functions->raw.items[function], steps, &functions->raw_memory);
}

static RARE void close_unusual_frame(struct nsp_call_stack *stack, const struct nsp_frame *frame,
                                     const struct nsp_event *event)
{
    assert(!(frame->flags & FRAME_ROOT));
    struct nsp_cost cost = nsp_cost_minus(stack->now, frame->start);
    struct nsp_node *node = node_of(stack, frame);
    uint64_t earlier =
        frame->flags & FRAME_RESUMED ? stack->earlier.items[--stack->earlier.count] : 0;
    uint64_t doubt = 0;
    if (event->kind == NSP_EVENT_CLOSE_UNSEEN) {
        doubt = event->value;
        stack->unseen_ends++;
        node->total_doubt += frame->flags & FRAME_REPEAT ? 0 : doubt;
        node->self_doubt += doubt;
        node_of(stack, frame - 1)->self_doubt += doubt;
    }
    charge(stack, frame, cost);
    if (frame->flags & FRAME_OUTERMOST)
        nsp_function_table_add(stack->functions, &(struct nsp_node){.total = cost,
                                                                    .total_doubt = doubt,
                                                                    .function = frame->function,
                                                                    .flags = NSP_NODE_OUTERMOST});
    if (event->kind != NSP_EVENT_SUSPEND)
        sample(stack, node, frame->function, cost, earlier);
}

static ALWAYS_INLINE void close_frame(struct nsp_call_stack *stack, const struct nsp_frame *frame,
                                      const struct nsp_event *event, struct nsp_cost now)
{
    if (NSP_UNLIKELY(frame->flags)) {
        stack->now = now;
        close_unusual_frame(stack, frame, event);
        return;
    }
    struct nsp_cost cost = nsp_cost_minus(now, frame->start);
    struct nsp_node *node = node_of(stack, frame);
    node->total = nsp_cost_plus(node->total, cost);
    sample(stack, node, frame->function, cost, 0);
}

/* Events without a hook, other than CLOSE. Returns the new innermost frame. */
static RARE struct nsp_frame *apply_unusual(struct nsp_call_stack *stack, struct nsp_frame *top,
                                            const struct nsp_event *event)
{
    if (event->kind == NSP_EVENT_PAUSE) {
        stack->paused += event->value;
    } else if (event->kind == NSP_EVENT_RESUME) {
        top = open_frame(stack, top, event->function, stack->now);
        top->flags |= FRAME_RESUMED;
        NSP_PUSH(&stack->earlier, event->value);
    } else {
        close_unusual_frame(stack, top--, event);
    }
    return top;
}

void nsp_call_stack_apply(struct nsp_call_stack *stack, const struct nsp_event *events,
                          size_t count)
{
    if (!stack->frames.count) {
        NSP_PUSH(&stack->frames, (struct nsp_frame){.flags = FRAME_ROOT, .function = NO_FUNCTION});
        grow_frames(stack, stack->frames.items);
    }
    struct nsp_frame *top = &NSP_LAST(&stack->frames);
    struct nsp_cost now = stack->now;
    uint64_t untimed = stack->untimed_hooks;
    for (const struct nsp_event *event = events; event < events + count; event++) {
        if (event->kind == NSP_EVENT_ENTER) {
            now = (struct nsp_cost){now.steps + event->value, now.timed + 1, untimed};
            top = open_frame(stack, top, event->function, now);
            node_of(stack, top)->calls++;
        } else if (event->kind == NSP_EVENT_LEAVE) {
            now = (struct nsp_cost){now.steps + event->value, now.timed + 1, untimed};
            close_frame(stack, top--, event, now);
        } else if (event->kind == NSP_EVENT_COUNT) {
            uint32_t leaf = find_callee(stack, top, event->function, true);
            stack->trie.nodes.items[leaf].calls++;
            untimed++;
        } else if (event->kind == NSP_EVENT_CLOSE) {
            close_frame(stack, top--, event, now);
        } else if (event->kind == NSP_EVENT_TOUCH) {
            untimed++;
        } else if (event->kind == NSP_EVENT_TICK) {
            now = (struct nsp_cost){now.steps + event->value, now.timed + 1, untimed};
        } else {
            stack->now = now;
            top = apply_unusual(stack, top, event);
        }
    }
    stack->frames.count = (size_t)(top - stack->frames.items) + 1;
    stack->now = now;
    stack->untimed_hooks = untimed;
}

static void derive_self_times(struct nsp_trie *trie)
{
    for (size_t i = 1; i < trie->nodes.count; i++) {
        struct nsp_node *node = &trie->nodes.items[i], *parent = &trie->nodes.items[node->parent];
        node->self = nsp_cost_plus(node->self, node->total);
        parent->self = nsp_cost_minus(parent->self, node->total);
    }
}

/* Gives the open frames nodes in the stack's new trie. Each starts in debt for the time that
 * `taken` has, since a frame is charged in full when it closes. */
static void reopen_frames(struct nsp_call_stack *stack, const struct nsp_trie *taken)
{
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(taken->nodes.count, sizeof *places);
    for (size_t depth = 1; depth < stack->frames.count; depth++) {
        struct nsp_frame *frame = &stack->frames.items[depth];
        uint32_t old = frame->node;
        if (!places[old])
            places[old] = nsp_trie_child(&stack->trie, frame[-1].node, frame->function);
        frame->node = places[old];
        node_of(stack, frame)->flags = taken->nodes.items[old].flags;
        charge(stack, frame, nsp_cost_minus(frame->start, stack->now));
    }
}

struct nsp_trie nsp_call_stack_take(struct nsp_call_stack *stack)
{
    for (size_t depth = 1; depth < stack->frames.count; depth++) {
        const struct nsp_frame *frame = &stack->frames.items[depth];
        charge(stack, frame, nsp_cost_minus(stack->now, frame->start));
    }
    struct nsp_trie taken = stack->trie;
    stack->trie = (struct nsp_trie){0};
    reopen_frames(stack, &taken);
    derive_self_times(&taken);
    for (size_t i = 1; i < taken.nodes.count; i++)
        nsp_function_table_add(stack->functions, &taken.nodes.items[i]);
    return taken;
}

void nsp_call_stack_deinit(struct nsp_call_stack *stack)
{
    nsp_trie_deinit(&stack->trie);
    NSP_RELEASE(&stack->frames);
    NSP_RELEASE(&stack->earlier);
    nsp_map_deinit(&stack->function_frames);
    nsp_map_deinit(&stack->pair_frames);
}
