/* Packing a cost's fields into vectors stalls on the narrower stores before it, and a jump table
 * predicts worse than the tests it replaces. Together they make the event loop half again as slow.
 */
#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize", "no-jump-tables")
#endif

#include "analysis/call_stack.h"

#include <assert.h>

#define CACHED_NODES 16384
#define ALWAYS_INLINE __attribute__((always_inline)) inline
#define VALUES (1 << NSP_EVENT_ARGUMENT | 1 << NSP_EVENT_RESULT | 1 << NSP_EVENT_DATUM)
#define RARE __attribute__((noinline))

/* A frame with any of these, or that is resumed, leaves by the slow path. */
enum {
    FRAME_INDEXED = 8,   /* The maps know it, and every frame outside it. */
    FRAME_REPEAT = 16,   /* An outer frame has the same node, and counts the time for both. */
    FRAME_OUTERMOST = 32 /* A deep frame whose function is not open outside it. */
};

static struct nsp_node *node_of(struct nsp_call_stack *stack, const struct nsp_frame *frame)
{
    return &stack->trie.nodes.items[frame->node];
}

static uint32_t add_node(struct nsp_call_stack *stack, const struct nsp_frame *caller,
                         uint32_t function)
{
    uint32_t index = nsp_trie_append(&stack->trie, caller->node, function);
    nsp_path_add(&stack->paths, nsp_path_extend(caller->path, function), index);
    return index;
}

static uint32_t find_callee(struct nsp_call_stack *stack, const struct nsp_frame *caller,
                            uint32_t function, bool counted)
{
    uint32_t index =
        stack->trie.nodes.count
            ? nsp_path_find(&stack->paths, stack->trie.nodes.items,
                            nsp_path_extend(caller->path, function), caller->node, function)
            : 0;
    if (index)
        return index;
    index = add_node(stack, caller, function);
    nsp_function_table_cover(stack->functions, function);
    if (counted)
        node_of(stack, caller)->flags |= NSP_NODE_CALLS_LEAVES;
    /* The callers of a deep node vary from call to call, so there its frames decide. */
    if (caller - stack->open.frames.items >= NSP_EXACT_DEPTH)
        return index;
    while (caller->function != function && caller != stack->open.frames.items)
        caller--;
    if (caller->function != function)
        stack->trie.nodes.items[index].flags |= NSP_NODE_OUTERMOST;
    return index;
}

/* The outermost frame with the function of the one at `depth`. */
static size_t index_function(struct nsp_call_stack *stack, size_t depth)
{
    const struct nsp_frame *frames = stack->open.frames.items;
    size_t found = nsp_map_get(&stack->function_frames, frames[depth].function);
    if (found && found < depth && frames[found].function == frames[depth].function)
        return found;
    nsp_map_put(&stack->function_frames, frames[depth].function, depth);
    return depth;
}

/* The outermost deep frame with the caller and callee of the one at `depth`. */
static size_t index_pair(struct nsp_call_stack *stack, size_t depth)
{
    const struct nsp_frame *frames = stack->open.frames.items;
    uint32_t caller = frames[depth - 1].function, callee = frames[depth].function;
    uint64_t key = nsp_trie_key(caller, callee);
    size_t found = nsp_map_get(&stack->pair_frames, key);
    if (found && found < depth && frames[found - 1].function == caller &&
        frames[found].function == callee)
        return found;
    nsp_map_put(&stack->pair_frames, key, depth);
    return depth;
}

static RARE void place_deep_frame(struct nsp_call_stack *stack, struct nsp_frame *frame)
{
    struct nsp_frame *frames = stack->open.frames.items;
    size_t depth = (size_t)(frame - frames), first = depth;
    /* Shallow frames are indexed only now, which keeps the maps off the usual path. */
    while (!(frames[first - 1].flags & (FRAME_INDEXED | NSP_FRAME_ROOT)))
        first--;
    for (; first < depth; first++) {
        index_function(stack, first);
        frames[first].flags |= FRAME_INDEXED;
    }
    frame->flags |= FRAME_INDEXED;
    if (index_function(stack, depth) == depth) {
        frame->flags |= FRAME_OUTERMOST;
        NSP_PUSH(&stack->off_cpu_before, stack->off_cpu);
    }
    size_t pair = index_pair(stack, depth);
    if (pair == depth) {
        frame->node = find_callee(stack, frame - 1, frame->function, false);
        return;
    }
    frame->node = frames[pair].node;
    frame->path = frames[pair].path;
    frame->flags |= FRAME_REPEAT;
    node_of(stack, frame)->flags |= NSP_NODE_RECURSIVE;
}

static void open_frame(struct nsp_call_stack *stack, uint32_t function)
{
    uint32_t path = nsp_path_extend(NSP_LAST(&stack->open.frames).path, function);
    NSP_PUSH(&stack->open.frames, {.start = stack->open.time.now,
                                   .paused = stack->open.time.paused,
                                   .function = function,
                                   .path = path});
    struct nsp_frame *frame = &NSP_LAST(&stack->open.frames);
    if (nsp_open_calls_depth(&stack->open) > NSP_EXACT_DEPTH)
        place_deep_frame(stack, frame);
    else
        frame->node = find_callee(stack, frame - 1, function, false);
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
                                 struct nsp_cost cost, struct nsp_run earlier)
{
    struct nsp_function_table *functions = stack->functions;
    cost.steps += earlier.net;
    nsp_trie_add_duration(&stack->trie, node, nsp_net_steps(cost));
    nsp_histogram_add(&functions->raw.items[node->function], cost.steps + earlier.overhead,
                      &functions->raw_memory);
}

static void close_frame(struct nsp_call_stack *stack, const struct nsp_event *event)
{
    const struct nsp_frame *frame = &stack->open.frames.items[--stack->open.frames.count];
    assert(!(frame->flags & NSP_FRAME_ROOT));
    struct nsp_cost cost = nsp_cost_minus(stack->open.time.now, frame->start);
    struct nsp_node *node = node_of(stack, frame);
    struct nsp_run earlier = {0};
    if (frame->flags & NSP_FRAME_RESUMED)
        earlier = stack->open.earlier.items[--stack->open.earlier.count];
    struct nsp_doubt doubt = {0};
    if (event->kind == NSP_EVENT_CLOSE_UNSEEN) {
        doubt = nsp_doubt_of(event->value, 0);
        stack->unseen_ends++;
        if (!(frame->flags & FRAME_REPEAT))
            nsp_doubt_add(&node->total_doubt, doubt);
        nsp_doubt_add(&node->self_doubt, doubt);
        nsp_doubt_add(&node_of(stack, frame - 1)->self_doubt, doubt);
    }
    charge(stack, frame, cost);
    if (frame->flags & FRAME_OUTERMOST) {
        struct nsp_absence before = stack->off_cpu_before.items[--stack->off_cpu_before.count];
        nsp_function_table_add_off_cpu(
            stack->functions, frame->function,
            (struct nsp_off_cpu){.total = nsp_absence_minus(stack->off_cpu, before)});
        nsp_doubt_add(&doubt, nsp_doubt_of_wait(cost.steps)); /* Deep nodes cannot tell. */
        nsp_function_table_add(stack->functions, &(struct nsp_node){.total = cost,
                                                                    .total_doubt = doubt,
                                                                    .function = frame->function,
                                                                    .flags = NSP_NODE_OUTERMOST});
    }
    if (event->kind != NSP_EVENT_SUSPEND)
        sample(stack, node, cost, earlier);
}

static void add_absence(struct nsp_call_stack *stack, uint32_t node, struct nsp_absence more)
{
    struct nsp_absence *sum = nsp_map_get_pointer(&stack->off_cpu_in, node);
    if (!sum) {
        sum = nsp_alloc(1, sizeof *sum);
        nsp_map_put(&stack->off_cpu_in, node, (uintptr_t)sum);
    }
    nsp_absence_add(sum, more);
}

static void apply_any(struct nsp_call_stack *stack, const struct nsp_event *event)
{
    enum nsp_event_kind kind = event->kind;
    const struct nsp_frame *top = &NSP_LAST(&stack->open.frames);
    bool in_call = !(top->flags & NSP_FRAME_ROOT);
    if (in_call && nsp_event_is(*event, NSP_PASSES_TIME) && event->value >= stack->costs->long_gap)
        nsp_doubt_add(&node_of(stack, top)->self_doubt, nsp_doubt_of_wait(event->value));
    nsp_thread_time_pass(&stack->open.time, stack->costs, *event);
    switch (kind) {
    case NSP_EVENT_ENTER:
        open_frame(stack, event->function);
        node_of(stack, &NSP_LAST(&stack->open.frames))->calls++;
        break;
    case NSP_EVENT_RESUME:
        open_frame(stack, event->function);
        NSP_LAST(&stack->open.frames).flags |= NSP_FRAME_RESUMED;
        NSP_PUSH(&stack->open.earlier, {.net = event->value});
        break;
    case NSP_EVENT_COUNT:
    case NSP_EVENT_PROBE: {
        uint32_t leaf = find_callee(stack, top, event->function, kind == NSP_EVENT_COUNT);
        stack->trie.nodes.items[leaf].calls++;
        break;
    }
    case NSP_EVENT_LEAVE:
    case NSP_EVENT_CLOSE:
    case NSP_EVENT_CLOSE_UNSEEN:
    case NSP_EVENT_SUSPEND:
        close_frame(stack, event);
        break;
    case NSP_EVENT_RESUMED_OVERHEAD:
        if (top->flags & NSP_FRAME_RESUMED)
            NSP_LAST(&stack->open.earlier).overhead = event->value;
        break;
    case NSP_EVENT_ITERATIONS:
        if (in_call)
            nsp_trie_add_iterations(&stack->trie, node_of(stack, top), event->value);
        break;
    case NSP_EVENT_ARGUMENT:
        nsp_open_calls_add_words(&stack->open, &NSP_LAST(&stack->open.frames), event, event + 1);
        break;
    case NSP_EVENT_WAS_OFF_CPU:
    case NSP_EVENT_BLOCKED:
    case NSP_EVENT_PREEMPTED:
        nsp_absence_add(&stack->off_cpu, nsp_absence_of(*event));
        if (in_call && event->value)
            add_absence(stack, top->node, nsp_absence_of(*event));
        break;
    default:
        break;
    }
}

/* Applies a hit of the probe whose node this is, with its data, and the hits of it that follow at
 * once. Returns the event after them. */
static ALWAYS_INLINE const struct nsp_event *
apply_hits(const struct nsp_event *event, const struct nsp_event *end, struct nsp_node *node,
           const struct nsp_hook_costs *costs, struct nsp_cost *now, uint64_t untimed)
{
    const uint32_t probe = event->function;
    do {
        node->calls++;
        *now = nsp_cost_after_gap(*now, costs, event->value, untimed, true);
        untimed = 0;
        while (++event < end && event->kind == NSP_EVENT_DATUM)
            continue;
    } while (event < end && event->kind == NSP_EVENT_PROBE && event->function == probe &&
             event->value < costs->long_gap);
    return event;
}

/* They are kept only for a call that is open after these events, and most end at once. Returns the
 * event after them. */
static ALWAYS_INLINE const struct nsp_event *apply_arguments(struct nsp_open_calls *open,
                                                             struct nsp_frame *top,
                                                             const struct nsp_event *first,
                                                             const struct nsp_event *end)
{
    const struct nsp_event *after = first;
    while (++after < end && after->kind == NSP_EVENT_ARGUMENT)
        continue;
    const struct nsp_event *next = after;
    while (next < end && nsp_event_is(*next, NSP_PROBING))
        next++;
    if (next == end || !nsp_event_is(*next, NSP_CLOSES))
        nsp_open_calls_add_words(open, top, first, after);
    return after;
}

/* Applies the events that need no new node, unusual frame or long gap, as nearly all do, just as
 * apply_any would. Returns the first that does not. */
static RARE const struct nsp_event *apply_plain(struct nsp_call_stack *stack,
                                                const struct nsp_event *event,
                                                const struct nsp_event *end)
{
    struct nsp_node *nodes = stack->trie.nodes.items;
    const struct nsp_path_index paths = stack->paths;
    struct nsp_frame *top = &NSP_LAST(&stack->open.frames);
    const struct nsp_frame *last_frame =
        stack->open.frames.items + NSP_MIN(stack->open.frames.capacity - 1, NSP_EXACT_DEPTH);
    const struct nsp_hook_costs *costs = stack->costs;
    struct nsp_cost now = stack->open.time.now;
    uint64_t untimed = stack->open.time.untimed;
    for (const uint64_t long_gap = costs->long_gap; event < end; event++) {
        uint32_t kind = event->kind;
        if (NSP_UNLIKELY(event->value >= long_gap) && !nsp_event_is(*event, VALUES))
            break;
        if (kind == NSP_EVENT_ENTER || kind == NSP_EVENT_COUNT) {
            uint32_t path = nsp_path_extend(top->path, event->function);
            uint32_t index = nsp_path_find(&paths, nodes, path, top->node, event->function);
            if (!index || (top >= last_frame && kind == NSP_EVENT_ENTER))
                break;
            nodes[index].calls++;
            if (kind == NSP_EVENT_COUNT) {
                untimed++;
                continue;
            }
            now = nsp_cost_after_gap(now, costs, event->value, untimed, true);
            untimed = 0;
            *++top =
                (struct nsp_frame){now, stack->open.time.paused, index, event->function, path, 0};
        } else if (kind == NSP_EVENT_LEAVE || kind == NSP_EVENT_CLOSE) {
            if (top->flags & ~(uint32_t)NSP_FRAME_HAS_WORDS)
                break;
            if (kind == NSP_EVENT_LEAVE) {
                now = nsp_cost_after_gap(now, costs, event->value, untimed, true);
                untimed = 0;
            }
            struct nsp_cost cost = nsp_cost_minus(now, top->start);
            struct nsp_node *node = &nodes[(top--)->node];
            node->total = nsp_cost_plus(node->total, cost);
            sample(stack, node, cost, (struct nsp_run){0});
        } else if (kind == NSP_EVENT_INSTRUCTIONS) {
            now.error += nsp_from_zigzag(event->value);
        } else if (kind == NSP_EVENT_TOUCH) {
            untimed++;
        } else if (kind == NSP_EVENT_TICK) {
            now = nsp_cost_after_gap(now, costs, event->value, untimed, true);
            untimed = 0;
        } else if (kind == NSP_EVENT_PROBE) {
            uint32_t path = nsp_path_extend(top->path, event->function);
            uint32_t index = nsp_path_find(&paths, nodes, path, top->node, event->function);
            if (!index)
                break;
            event = apply_hits(event, end, &nodes[index], costs, &now, untimed) - 1;
            untimed = 0;
        } else if (kind == NSP_EVENT_ARGUMENT) {
            event = apply_arguments(&stack->open, top, event, end) - 1;
        } else if (kind == NSP_EVENT_PAUSE) {
            stack->open.time.paused += event->value;
        } else if (kind == NSP_EVENT_ITERATIONS && nsp_node_iterations(&nodes[top->node])) {
            nsp_node_set_iterations(&nodes[top->node],
                                    nsp_node_iterations(&nodes[top->node]) + event->value);
        } else if (!nsp_event_is(*event, VALUES)) {
            break;
        }
    }
    stack->open.frames.count = (size_t)(top - stack->open.frames.items) + 1;
    stack->open.time.now = now;
    stack->open.time.untimed = untimed;
    return event;
}

/* In a trie that outgrows the cache, nearly every call misses on its slot and then on its node.
 * Paths are known from the events alone, so many can be fetched at once. */
static void fetch_ahead(const struct nsp_call_stack *stack, const struct nsp_event *events,
                        size_t count)
{
    enum {
        LEVELS = 256,
        OPENS = 1 << NSP_EVENT_ENTER | 1 << NSP_EVENT_COUNT
    };
    uint32_t paths[LEVELS] = {0}; /* By depth, wrapping round: a wrong one only wastes a fetch. */
    const struct nsp_path_slot *slots[NSP_MOST_EVENTS_AT_ONCE + 1];
    size_t depth = nsp_open_calls_depth(&stack->open), found = 0;
    for (size_t i = depth - NSP_MIN(depth, 32); i <= depth; i++)
        paths[i % LEVELS] = stack->open.frames.items[i].path;
    for (size_t i = 0; i < NSP_MIN(count, NSP_MOST_EVENTS_AT_ONCE); i++) {
        uint32_t path = paths[(depth + 1) % LEVELS] =
            nsp_path_extend(paths[depth % LEVELS], events[i].function);
        slots[found] = nsp_path_home(&stack->paths, path);
        found += OPENS >> events[i].kind & 1;
        depth += (size_t)nsp_event_nesting(events[i]);
    }
    for (size_t i = 0; i < found; i++)
        __builtin_prefetch(&stack->trie.nodes.items[slots[i]->node], 1, 2);
    __asm__ volatile(""); /* Or GCC drops the call, as one that does nothing. */
}

void nsp_call_stack_apply(struct nsp_call_stack *stack, const struct nsp_event *events,
                          size_t count)
{
    nsp_open_calls_prepare(&stack->open);
    if (stack->trie.nodes.count > CACHED_NODES && count > 64)
        fetch_ahead(stack, events, count);
    const struct nsp_event *end = events + count;
    while (events < end) {
        if (stack->trie.nodes.count)
            events = apply_plain(stack, events, end);
        if (events < end)
            apply_any(stack, events++);
    }
}

void nsp_call_stack_reserve(struct nsp_call_stack *stack, size_t nodes)
{
    nsp_trie_reserve(&stack->trie, nodes);
    nsp_path_reserve(&stack->paths, nodes);
}

/* Self times follow from totals, and the waits in totals from those in self times. */
static void derive_times(struct nsp_trie *trie)
{
    for (size_t i = trie->nodes.count; i-- > 1;) {
        struct nsp_node *node = &trie->nodes.items[i], *parent = &trie->nodes.items[node->parent];
        node->self = nsp_cost_plus(node->self, node->total);
        parent->self = nsp_cost_minus(parent->self, node->total);
        nsp_doubt_add(&node->total_doubt, nsp_doubt_of(0, node->self_doubt.waits));
        nsp_doubt_add(&parent->total_doubt, nsp_doubt_of(0, node->total_doubt.waits));
    }
}

static void hand_in_off_cpu(struct nsp_call_stack *stack, const struct nsp_trie *trie)
{
    if (!stack->off_cpu_in.count)
        return;
    NSP_AUTO_FREE struct nsp_absence *totals = nsp_alloc(trie->nodes.count, sizeof *totals);
    for (size_t i = trie->nodes.count; i-- > 1;) {
        const struct nsp_absence *self = nsp_map_get_pointer(&stack->off_cpu_in, i);
        struct nsp_off_cpu own = {.self = self ? *self : (struct nsp_absence){0}};
        nsp_absence_add(&totals[i], own.self);
        if (!totals[i].steps)
            continue;
        const struct nsp_node *node = &trie->nodes.items[i];
        nsp_absence_add(&totals[node->parent], totals[i]);
        if (node->flags & NSP_NODE_OUTERMOST)
            own.total = totals[i];
        nsp_function_table_add_off_cpu(stack->functions, node->function, own);
    }
    nsp_map_free_values(&stack->off_cpu_in);
}

/* Gives the open frames nodes in the stack's new trie. Each starts in debt for the time that
 * `taken` has, since a frame is charged in full when it closes. */
static void reopen_frames(struct nsp_call_stack *stack, const struct nsp_trie *taken)
{
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(taken->nodes.count, sizeof *places);
    for (size_t depth = 1; depth < stack->open.frames.count; depth++) {
        struct nsp_frame *frame = &stack->open.frames.items[depth];
        uint32_t old = frame->node;
        if (!places[old])
            places[old] = add_node(stack, frame - 1, frame->function);
        frame->node = places[old];
        node_of(stack, frame)->flags = taken->nodes.items[old].flags;
        charge(stack, frame, nsp_cost_minus(frame->start, stack->open.time.now));
    }
}

struct nsp_trie nsp_call_stack_take(struct nsp_call_stack *stack)
{
    for (size_t depth = 1; depth < stack->open.frames.count; depth++) {
        const struct nsp_frame *frame = &stack->open.frames.items[depth];
        charge(stack, frame, nsp_cost_minus(stack->open.time.now, frame->start));
    }
    struct nsp_trie taken = stack->trie;
    stack->trie = (struct nsp_trie){0};
    nsp_path_index_deinit(&stack->paths);
    reopen_frames(stack, &taken);
    derive_times(&taken);
    hand_in_off_cpu(stack, &taken);
    for (size_t i = 1; i < taken.nodes.count; i++) {
        nsp_trie_fetch_ahead(&taken, i);
        nsp_function_table_add(stack->functions, &taken.nodes.items[i]);
    }
    return taken;
}

void nsp_call_stack_deinit(struct nsp_call_stack *stack)
{
    nsp_trie_deinit(&stack->trie);
    nsp_path_index_deinit(&stack->paths);
    nsp_open_calls_deinit(&stack->open);
    nsp_map_free_values(&stack->off_cpu_in);
    NSP_RELEASE(&stack->off_cpu_before);
    nsp_map_deinit(&stack->function_frames);
    nsp_map_deinit(&stack->pair_frames);
}
