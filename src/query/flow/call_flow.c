#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize") /* As in analysis/call_stack.c. */
#endif

#include "query/flow/call_flow.h"

#include <inttypes.h>

enum {
    BATCH = 512,               /* Events. */
    FARTHEST_LOOK = 250000000, /* Items. */
    MOST_UNSEEN_CALLERS = 1 << 20,
};

#define NOWHERE UINT32_MAX
#define CROSSES (UINT32_MAX - 1)

/* A stretch goes on from one run to the next if the first `stays_in` what the second `lies_in`. */
struct nsp_run_role {
    uint32_t lies_in;  /* A function, or CROSSES. */
    uint32_t stays_in; /* The same function, or NOWHERE if it ends by a call, a return or a trap. */
    uint32_t traits;

    struct nsp_leaving from; /* How control leaves it. */
};

void nsp_call_flow_init(struct nsp_call_flow *flow, const struct nsp_trace *trace, size_t thread)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    size_t chunks = 0;
    *flow = (struct nsp_call_flow){
        .looks_ahead = true,
        .trace = trace,
        .thread = thread,
        .functions = trace->flow_functions,
        .reader = nsp_flow_reader_create(trace->instructions),
        .step = catalog->threads.items[thread].start_step,
        .next_chunk = nsp_instructions_chunks(trace->instructions, thread, &chunks)};
    flow->chunks_end = chunks ? flow->next_chunk + chunks : flow->next_chunk;
    nsp_shadow_stack_init(&flow->stack, catalog->functions.count);
    nsp_flow_reader_seek(flow->reader, thread, 0, SIZE_MAX);
}

// NOLINTBEGIN(misc-no-recursion): a scout is a flow too, but has no scout of its own.
void nsp_call_flow_deinit(struct nsp_call_flow *flow)
{
    if (flow->scout)
        nsp_call_flow_deinit(flow->scout);
    free(flow->scout);
    nsp_shadow_stack_deinit(&flow->stack);
    nsp_flow_reader_destroy(flow->reader);
    NSP_RELEASE(&flow->roles);
}

static struct nsp_leaving departure_of(const struct nsp_code_run *run)
{
    uint64_t end = run->address + run->size;
    return (struct nsp_leaving){.end = end,
                                .reach = (int32_t)(run->target - end),
                                .flow = run->flow,
                                .length = run->lengths[run->count - 1]};
}

static void describe_new_runs(struct nsp_call_flow *flow)
{
    const struct nsp_run_cache *cache = nsp_flow_reader_runs(flow->reader);
    while (flow->roles.count < cache->runs.count) {
        const struct nsp_code_run *run = cache->runs.items[flow->roles.count];
        struct nsp_arrival first = nsp_flow_function_at(flow->functions, run->object, run->address);
        struct nsp_arrival last = nsp_flow_function_at(
            flow->functions, run->object, run->address + run->size - run->lengths[run->count - 1]);
        NSP_PUSH(&flow->roles, {first.function == last.function ? first.function : CROSSES,
                                run->flow < NSP_FLOW_CALL ? first.function : NOWHERE, first.traits,
                                departure_of(run)});
    }
}

/* Sets `part` to as much of the run as lies in its first function, and `rest` to what follows. */
static void split(struct nsp_call_flow *flow, const struct nsp_code_run *run)
{
    flow->part = run;
    flow->rest = NULL;
    if (flow->roles.items[run->number].lies_in != CROSSES)
        return;
    struct nsp_run_cache *cache = nsp_flow_reader_runs(flow->reader);
    uint32_t function = nsp_flow_function_at(flow->functions, run->object, run->address).function;
    size_t count = 0;
    uint64_t address = run->address;
    while (nsp_flow_function_at(flow->functions, run->object, address).function == function)
        address += run->lengths[count++];
    flow->part = nsp_run_cache_prefix(cache, run, count);
    flow->rest = nsp_run_cache_find(cache, run->object, address);
    if (flow->rest && flow->rest->count > run->count - count)
        flow->rest = nsp_run_cache_prefix(cache, flow->rest, run->count - count);
    describe_new_runs(flow);
}

static inline void pass_time(struct nsp_call_flow *flow, uint64_t step)
{
    if (NSP_UNLIKELY(step <= flow->step))
        return;
    uint64_t paused = NSP_MIN(step - flow->step, flow->held);
    if (NSP_UNLIKELY(paused))
        NSP_PUSH(&flow->stack.events, {paused, 0, NSP_EVENT_PAUSE});
    flow->held -= paused;
    flow->stack.now += step - flow->step - paused;
    flow->step = step;
}

/* When so many instructions had run, or 0 if that is not known. */
static inline uint64_t step_after(struct nsp_pace pace, uint64_t instructions)
{
    double elapsed = nsp_pace_elapsed(pace, instructions);
    return pace.step != NSP_NOT_KNOWN && elapsed >= 0 && elapsed < 0x1p62
               ? pace.step + (uint64_t)(int64_t)elapsed
               : 0;
}

static void take_note(struct nsp_call_flow *flow, const struct nsp_note *note)
{
    struct nsp_shadow_stack *stack = &flow->stack;
    if (note->kind == NSP_NOTE_TIME) {
        pass_time(flow, note->value);
        flow->held = 0;
    } else if (note->kind == NSP_NOTE_HELD) {
        flow->held += note->value;
    } else if (note->kind == NSP_NOTE_INTERRUPTED) {
        nsp_shadow_stack_interrupt(stack, note->value);
    } else if (note->kind == NSP_NOTE_FILTERED) {
        if (note->value == NSP_CALL_HAS_ENDED)
            nsp_shadow_stack_leave_calls(stack);
        else
            nsp_shadow_stack_leave_trace(stack);
        flow->was_filtered = true;
    } else if (note->kind == NSP_NOTE_GAP) {
        nsp_shadow_stack_clear(stack, NSP_EVENT_SUSPEND);
    } else if (note->kind == NSP_NOTE_CPU && flow->leg.start.cpu != NSP_NOT_KNOWN &&
               flow->leg.start.cpu != note->value) {
        nsp_shadow_stack_catch_up(stack);
        NSP_PUSH(&stack->events, {note->value, 0, NSP_EVENT_MIGRATE});
    }
}

/* The callers that the flow from item `id` on returns into, before it leaves its stack. */
static struct nsp_arrivals look_ahead(struct nsp_call_flow *flow, uint64_t id)
{
    if (!flow->scout) {
        flow->scout = nsp_alloc(1, sizeof *flow->scout);
        nsp_call_flow_init(flow->scout, flow->trace, flow->thread);
        flow->scout->looks_ahead = false;
    }
    struct nsp_shadow_stack *stack = &flow->scout->stack;
    struct nsp_arrivals callers = {0};
    for (struct nsp_flow_stretch stretch; nsp_call_flow_next(flow->scout, &stretch);
         stack->events.count = 0) {
        if (stretch.id <= id) {
            stack->switched = false;
            stack->unseen_callers = stretch.id == id ? &callers : NULL;
        } else if (stack->switched || stretch.id - id > FARTHEST_LOOK ||
                   callers.count == MOST_UNSEEN_CALLERS) {
            break;
        }
    }
    stack->unseen_callers = NULL;
    return callers;
}

/* Looking ahead doubles the work, so it is spared where there are no callers to find: at a thread's
 * true start, which in the loader has no name, and where a chosen function begins. */
static void begin_stack(struct nsp_call_flow *flow, struct nsp_arrival to)
{
    bool is_start = !flow->has_begun && !flow->trace->whole->catalog->window.reason &&
                    to.traits & NSP_CODE_UNNAMED;
    bool is_root = is_start || to.traits & NSP_CODE_OUTERMOST ||
                   (flow->was_filtered && to.traits & NSP_CODE_ENTRY);
    flow->has_begun = true;
    flow->was_filtered = false;
    if (is_root || !flow->looks_ahead || flow->stack.from.handlers_due) {
        nsp_shadow_stack_arrive(&flow->stack, to);
        return;
    }
    NSP_AUTO_VECTOR struct nsp_arrivals callers = look_ahead(flow, flow->leg.start.items);
    nsp_shadow_stack_begin(&flow->stack, to, &callers);
}

/* Each returns the instructions that it took. */
static uint64_t take_part(struct nsp_call_flow *flow, struct nsp_flow_stretch *stretch)
{
    if (!flow->rest)
        flow->leg.run_count--;
    split(flow, flow->rest ? flow->rest : *flow->leg.runs++);
    stretch->runs = &flow->part;
    stretch->run_count = 1;
    return flow->part->count;
}

/* Returns the end of the stretch that starts at `next`, and sets *instructions to its number. */
static inline const struct nsp_code_run *const *
end_of_stretch(const struct nsp_run_role *roles, const struct nsp_code_run *const *next,
               const struct nsp_code_run *const *end, uint64_t *instructions)
{
    uint32_t stays_in = 0;
    *instructions = 0;
    do {
        *instructions += (*next)->count;
        stays_in = roles[(*next++)->number].stays_in;
    } while (next < end && roles[(*next)->number].lies_in == stays_in);
    return next;
}

static inline uint64_t take_whole_runs(struct nsp_call_flow *flow, struct nsp_flow_stretch *stretch)
{
    uint64_t instructions = 0;
    stretch->runs = flow->leg.runs;
    flow->leg.runs = end_of_stretch(flow->roles.items, stretch->runs,
                                    stretch->runs + flow->leg.run_count, &instructions);
    stretch->run_count = (size_t)(flow->leg.runs - stretch->runs);
    flow->leg.run_count -= stretch->run_count;
    return instructions;
}

static inline void take_runs(struct nsp_call_flow *flow, struct nsp_flow_stretch *stretch)
{
    struct nsp_shadow_stack *stack = &flow->stack;
    bool in_parts = flow->rest || flow->roles.items[(*flow->leg.runs)->number].lies_in == CROSSES;
    uint64_t count =
        NSP_UNLIKELY(in_parts) ? take_part(flow, stretch) : take_whole_runs(flow, stretch);
    const struct nsp_code_run *first = stretch->runs[0],
                              *last = stretch->runs[stretch->run_count - 1];
    const struct nsp_run_role *role = &flow->roles.items[first->number];
    struct nsp_arrival to = {first->address, role->lies_in, role->traits};
    if (NSP_LIKELY(stack->frames.count))
        nsp_shadow_stack_arrive(stack, to);
    else
        begin_stack(flow, to);
    nsp_shadow_stack_catch_up(stack);
    NSP_PUSH(&stack->events, {nsp_to_zigzag(count), 0, NSP_EVENT_INSTRUCTIONS});
    stack->from = flow->roles.items[last->number].from;
    stretch->instructions = count;
    flow->leg.start.items += count;
    flow->leg.start.instructions += count;
}

static bool read_leg(struct nsp_call_flow *flow)
{
    if (flow->ended)
        return false;
    struct nsp_flow_point end = flow->leg.start;
    flow->ended = !nsp_flow_reader_next(flow->reader, &flow->leg);
    if (flow->ended) {
        flow->leg = (struct nsp_leg){.start = end};
        /* A thread that ends otherwise has crashed, or goes on after the trace. */
        nsp_shadow_stack_clear(&flow->stack, flow->stack.from.flow == NSP_FLOW_SYSCALL
                                                 ? NSP_EVENT_CLOSE
                                                 : NSP_EVENT_SUSPEND);
        return false;
    }
    for (; flow->next_chunk != flow->chunks_end && flow->next_chunk->step <= flow->leg.start.items;
         flow->next_chunk++)
        nsp_progress_add(flow->progress, 1);
    flow->pace = nsp_flow_reader_pace(flow->reader, &flow->leg.start);
    describe_new_runs(flow);
    return true;
}

static inline bool next(struct nsp_call_flow *flow, struct nsp_flow_stretch *stretch)
{
    if (NSP_UNLIKELY(!flow->leg.run_count && !flow->rest) && !read_leg(flow))
        return false;
    pass_time(flow, step_after(flow->pace, flow->leg.start.instructions));
    *stretch = (struct nsp_flow_stretch){.id = flow->leg.start.items, .step = flow->step};
    if (NSP_LIKELY(flow->leg.run_count || flow->rest)) {
        take_runs(flow, stretch);
    } else if (flow->leg.note) {
        stretch->note = flow->leg.note;
        take_note(flow, flow->leg.note);
    } else {
        stretch->damage = flow->leg.damage;
        stretch->instructions = flow->leg.instructions;
        nsp_shadow_stack_clear(&flow->stack, NSP_EVENT_SUSPEND);
    }
    return true;
}

bool nsp_call_flow_next(struct nsp_call_flow *flow, struct nsp_flow_stretch *stretch)
{
    return next(flow, stretch);
}

// NOLINTEND(misc-no-recursion)

struct nsp_error *nsp_stretch_error(const struct nsp_flow_stretch *stretch)
{
    return nsp_error_create("at item %" PRIu64 ", %s", stretch->id, stretch->damage);
}

static void *open_events(const struct nsp_lane_source *source)
{
    struct nsp_call_flow *flow = nsp_alloc(1, sizeof *flow);
    nsp_call_flow_init(flow, source->maker_context, source->thread);
    flow->progress = source->progress;
    return flow;
}

/* Takes the stretches that a plain call or return leads to, just as `next` would. It follows a
 * stretch of runs. */
static void take_plain(struct nsp_call_flow *flow)
{
    struct nsp_shadow_stack *stack = &flow->stack;
    if (flow->rest || flow->held || stack->frames.count + BATCH >= NSP_MOST_SHADOW_FRAMES)
        return;
    NSP_RESERVE(&stack->frames, BATCH);
    NSP_RESERVE(&stack->events, BATCH + 1);
    const struct nsp_run_role *roles = flow->roles.items;
    const struct nsp_leaving *from = &stack->from;
    const struct nsp_pace pace = flow->pace;
    const struct nsp_code_run *const *run = flow->leg.runs, *const *end = run + flow->leg.run_count;
    struct nsp_event *event = stack->events.items + stack->events.count;
    uint64_t instructions = flow->leg.start.instructions, step = flow->step;
    for (const struct nsp_event *full = stack->events.items + BATCH; run < end && event < full;) {
        const struct nsp_run_role *role = &roles[(*run)->number];
        if (NSP_UNLIKELY(role->lies_in == CROSSES))
            break;
        uint64_t later = step_after(pace, instructions), gap = later - NSP_MIN(step, later),
                 count = 0;
        step += gap;
        stack->now += gap;
        enum nsp_event_kind kind = nsp_shadow_stack_arrive_plainly(
            stack, from, (struct nsp_arrival){(*run)->address, role->lies_in, role->traits});
        if (kind == NSP_EVENT_KINDS)
            break;
        *event++ = (struct nsp_event){gap, kind == NSP_EVENT_ENTER ? role->lies_in : 0, kind};
        stack->told = stack->now;
        run = end_of_stretch(roles, run, end, &count);
        *event++ = (struct nsp_event){nsp_to_zigzag(count), 0, NSP_EVENT_INSTRUCTIONS};
        instructions += count;
        from = &roles[run[-1]->number].from;
    }
    stack->events.count = (size_t)(event - stack->events.items);
    stack->from = *from;
    flow->step = step;
    flow->leg.runs = run;
    flow->leg.run_count = (size_t)(end - run);
    flow->leg.start.items += instructions - flow->leg.start.instructions;
    flow->leg.start.instructions = instructions;
}

static struct nsp_event_run make_events(void *state, struct nsp_error **damage)
{
    struct nsp_call_flow *flow = state;
    struct nsp_events *events = &flow->stack.events;
    events->count = 0;
    for (struct nsp_flow_stretch stretch; events->count < BATCH && next(flow, &stretch);)
        if (NSP_UNLIKELY(stretch.damage)) {
            *damage = nsp_stretch_error(&stretch);
            flow->ended = true;
        } else if (stretch.run_count) {
            take_plain(flow);
        }
    return (struct nsp_event_run){events->items, events->count};
}

static void close_events(void *state)
{
    nsp_call_flow_deinit(state);
    free(state);
}

struct nsp_lane_source nsp_call_flow_source(const struct nsp_trace *trace, size_t thread)
{
    static const struct nsp_event_maker maker = {open_events, make_events, close_events};
    struct nsp_lane_source source = {.maker = &maker,
                                     .maker_context = trace,
                                     .thread = thread,
                                     .start_step =
                                         trace->whole->catalog->threads.items[thread].start_step};
    source.chunks = nsp_instructions_chunks(trace->instructions, thread, &source.count);
    return source;
}
