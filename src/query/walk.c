#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize") /* As in analysis/call_stack.c. */
#endif

#include "query/walk.h"

#include "trace/parallel.h"
#include "trace/values.h"

enum {
    VISIBLE = NSP_OPENS | NSP_CLOSES | NSP_SCHEDULING | 1 << NSP_EVENT_COUNT | 1 << NSP_EVENT_PROBE
};

void nsp_walk_init(struct nsp_walk *walk, const struct nsp_trace *trace,
                   const struct nsp_focus *focus, size_t thread, uint64_t from)
{
    nsp_walk_init_through(walk, trace, focus, thread, from, nsp_summary_file(trace->whole));
}

void nsp_walk_init_through(struct nsp_walk *walk, const struct nsp_trace *trace,
                           const struct nsp_focus *focus, size_t thread, uint64_t from,
                           struct nsp_trace_file *file)
{
    double step_ns = trace->whole->step_ns;
    *walk = (struct nsp_walk){.event.thread = (uint32_t)thread,
                              .step_ns = step_ns,
                              .has_instructions = trace->flow_functions,
                              .delays = trace->whole,
                              .least_ns = nsp_ns_of_steps(focus->sieve.least_steps, step_ns)};
    if (trace->whole->threads.items[thread].tid >= NSP_FIRST_DEVICE_TID)
        walk->delays = NULL;
    const struct nsp_trace_counters *counters = &trace->whole->catalog->counters;
    const struct nsp_trace_counter *faults = nsp_catalog_faults(trace->whole->catalog);
    walk->fault_counter = faults ? (size_t)(faults - counters->items) : 0;
    struct nsp_lane_source source = nsp_trace_lane_source(trace, thread, file);
    source.progress = trace->progress;
    nsp_lane_init(&walk->lane, &focus->sieve, source, from, focus->to);
    walk->now_ns = nsp_ns_of_steps(walk->lane.start, step_ns);
}

void nsp_walk_replay(struct nsp_walk *walk, struct nsp_event_run events, uint64_t step,
                     struct nsp_cost hooks)
{
    walk->unread = events;
    walk->lane.start = step;
    walk->now_ns = nsp_ns_of_steps(step, walk->step_ns);
    walk->time = (struct nsp_thread_time){.now = {0, hooks.overhead, hooks.error}};
}

/* Returns the nanoseconds that have passed. */
static inline uint64_t pass_time(struct nsp_walk *walk, struct nsp_event event)
{
    const struct nsp_hook_costs *costs = walk->lane.costs;
    nsp_thread_time_pass(&walk->time, costs, event);
    uint64_t before_ns = walk->now_ns;
    walk->now_ns =
        nsp_ns_of_steps(walk->lane.start + nsp_thread_time_steps(&walk->time), walk->step_ns);
    uint64_t passed_ns = walk->now_ns - before_ns;
    if (NSP_UNLIKELY(event.kind == NSP_EVENT_PAUSE))
        walk->sums.paused_ns += passed_ns;
    else if (NSP_UNLIKELY(event.value >= costs->long_gap))
        walk->sums.long_gaps_ns += passed_ns;
    return passed_ns;
}

static void take_silent(struct nsp_walk *walk, struct nsp_event event)
{
    if (event.kind == NSP_EVENT_DATUM && walk->data.count < NSP_MOST_VALUE_WORDS)
        NSP_PUSH(&walk->data, event.value);
    if (event.kind == NSP_EVENT_COUNTER) {
        nsp_count_sums_take(&walk->later_counts, event);
        return;
    }
    pass_time(walk, event);
    if (event.kind == NSP_EVENT_WAS_OFF_CPU)
        walk->sums.off_cpu_ns += nsp_ns_of_steps(event.value, walk->step_ns);
    walk->sums.preemptions += event.kind == NSP_EVENT_WAS_PREEMPTED ? event.value : 0;
    walk->sums.migrations += event.kind == NSP_EVENT_WAS_MIGRATED ? event.value : 0;
    if (!walk->calls.count)
        return;
    if (event.kind == NSP_EVENT_ARGUMENT &&
        walk->arguments.count - NSP_LAST(&walk->calls).first_word < NSP_MOST_VALUE_WORDS)
        NSP_PUSH(&walk->arguments, event.value);
    else if (nsp_event_is(event, 1 << NSP_EVENT_RESULT | 1 << NSP_EVENT_ITERATIONS) &&
             walk->results.count < NSP_MOST_VALUE_WORDS)
        NSP_PUSH(&walk->results, event.value);
}

/* Takes events until one that shows is next, and returns that; NULL at the end. */
static inline const struct nsp_event *look_ahead(struct nsp_walk *walk)
{
    for (struct nsp_event_run *unread = &walk->unread;; unread->items++, unread->count--) {
        if (NSP_UNLIKELY(!unread->count))
            *unread = nsp_lane_next(&walk->lane);
        if (NSP_UNLIKELY(!unread->count))
            return NULL;
        if (NSP_LIKELY(nsp_event_is(*unread->items, VISIBLE)))
            return unread->items;
        take_silent(walk, *unread->items);
    }
}

static inline void point_to_arguments(struct nsp_walk *walk, const struct nsp_walk_call *call)
{
    walk->argument_count = walk->arguments.count - call->first_word;
    walk->argument_words = walk->argument_count ? walk->arguments.items + call->first_word : NULL;
}

static inline void enter(struct nsp_walk *walk, struct nsp_event event)
{
    NSP_RESERVE(&walk->calls, 1);
    struct nsp_walk_call *call = &walk->calls.items[walk->calls.count];
    call->span = (struct nsp_span){.thread = walk->event.thread,
                                   .function = event.function,
                                   .depth = (uint32_t)walk->calls.count++,
                                   .start_ns = walk->now_ns};
    if (event.kind == NSP_EVENT_RESUME) {
        call->span.flags = NSP_SPAN_BEGAN_EARLIER;
        call->span.earlier_ns = nsp_ns_of_steps(event.value, walk->step_ns);
    }
    call->start = walk->time.now;
    call->sums = walk->sums;
    call->inner_ns = call->inner_overhead = call->inner_instructions = 0;
    call->first_word = walk->arguments.count;
    walk->event.kind = NSP_ENTER;
    walk->event.span = &call->span;
    walk->results.count = 0;
    look_ahead(walk);
    point_to_arguments(walk, call);
}

static inline uint64_t ns_of_fractions(const struct nsp_walk *walk, uint64_t fractions)
{
    return (int64_t)fractions > 0 ? nsp_ns_of_steps(fractions, walk->step_ns / NSP_STEP_FRACTIONS)
                                  : 0;
}

static inline uint64_t less(uint64_t a, uint64_t b)
{
    return a - NSP_MIN(a, b);
}

static inline void leave(struct nsp_walk *walk, struct nsp_event event)
{
    struct nsp_walk_call *call = &walk->calls.items[--walk->calls.count];
    struct nsp_span *span = &call->span;
    struct nsp_cost cost = nsp_cost_minus(walk->time.now, call->start);
    walk->span_cost = cost;
    span->end_ns = walk->now_ns;
    span->raw_ns = less(span->end_ns - span->start_ns, walk->sums.paused_ns - call->sums.paused_ns);
    span->duration_ns = less(span->raw_ns, ns_of_fractions(walk, cost.overhead));
    span->raw_self_ns = less(span->raw_ns, call->inner_ns);
    uint64_t self_ns =
        less(span->raw_self_ns, ns_of_fractions(walk, cost.overhead - call->inner_overhead));
    span->self_ns = NSP_MIN(self_ns, span->duration_ns);
    span->off_cpu_ns = NSP_MIN(walk->sums.off_cpu_ns - call->sums.off_cpu_ns, span->raw_ns);
    span->preemptions = walk->sums.preemptions - call->sums.preemptions;
    span->migrations = walk->sums.migrations - call->sums.migrations;

    /* As analysis/figures.c bounds a sum of one call. */
    bool unseen = event.kind == NSP_EVENT_CLOSE_UNSEEN;
    uint64_t clock_ns = nsp_ns_of_steps(1 + (unseen ? event.value : 0), walk->step_ns);
    uint64_t waited_ns = walk->delays ? walk->sums.long_gaps_ns - call->sums.long_gaps_ns : 0;
    if (waited_ns)
        waited_ns =
            NSP_MIN(waited_ns,
                    nsp_ns_of_steps(1, nsp_summary_delay_in(walk->delays, span->function, false)));
    uint64_t error_ns = clock_ns + ns_of_fractions(walk, cost.error) + waited_ns;
    uint64_t widest_ns = NSP_MAX(span->duration_ns, span->raw_ns + clock_ns - span->duration_ns);
    span->error_ns = NSP_MIN(error_ns, widest_ns);
    if (walk->has_instructions) {
        span->error_ns = 0;
        span->instructions = nsp_cost_instructions(cost);
        span->self_instructions = nsp_cost_instructions(cost) - call->inner_instructions;
    }
    span->flags |= unseen ? NSP_SPAN_END_UNSEEN : 0;
    span->flags |= event.kind == NSP_EVENT_SUSPEND ? NSP_SPAN_ENDS_LATER : 0;
    if (walk->calls.count) {
        call[-1].inner_ns += span->raw_ns;
        call[-1].inner_overhead += cost.overhead;
        call[-1].inner_instructions += span->instructions;
    }
    walk->event.kind = NSP_LEAVE;
    walk->event.span = span;
    walk->event.depth = span->depth;
    point_to_arguments(walk, call);
    walk->arguments.count = call->first_word;
    walk->result_words = walk->results.items;
    walk->result_count = walk->results.count;
    walk->results.count = 0;
}

static inline void take_leaf(struct nsp_walk *walk, struct nsp_event event)
{
    bool is_probe = event.kind == NSP_EVENT_PROBE;
    walk->leaf.thread = walk->event.thread;
    walk->leaf.function = event.function;
    walk->leaf.depth = walk->event.depth;
    walk->leaf.flags = is_probe ? NSP_SPAN_PROBE : NSP_SPAN_COUNTED;
    walk->leaf.start_ns = walk->leaf.end_ns = walk->now_ns;
    walk->event.kind = is_probe ? NSP_PROBE_HIT : NSP_COUNT;
    walk->event.span = &walk->leaf;
    if (!is_probe)
        return;
    walk->data.count = 0;
    look_ahead(walk);
    walk->argument_words = walk->data.items;
    walk->argument_count = walk->data.count;
}

/* False if it is too short to show. */
static bool take_scheduling(struct nsp_walk *walk, struct nsp_event event, uint64_t length_ns)
{
    walk->event.span = NULL;
    if (event.kind == NSP_EVENT_MIGRATE) {
        walk->sums.migrations++;
        walk->event.kind = NSP_MIGRATED;
        walk->event.cpu = (uint32_t)event.value;
        return !walk->least_ns;
    }
    walk->sums.off_cpu_ns += length_ns;
    walk->sums.preemptions += event.kind == NSP_EVENT_PREEMPTED;
    walk->event.kind = event.kind == NSP_EVENT_PREEMPTED ? NSP_PREEMPTED : NSP_BLOCKED;
    walk->event.time_ns -= length_ns;
    walk->event.length_ns = length_ns;
    return length_ns >= walk->least_ns;
}

/* Field by field, since a wide load would wait for the narrow stores that came just before it. */
static inline void note_sums(struct nsp_walk *walk)
{
    walk->event_cost.overhead = walk->time.now.overhead;
    walk->event_cost.error = walk->time.now.error;
    walk->event_sums.paused_ns = walk->sums.paused_ns;
    walk->event_sums.off_cpu_ns = walk->sums.off_cpu_ns;
    walk->event_sums.preemptions = walk->sums.preemptions;
    walk->event_sums.migrations = walk->sums.migrations;
    while (NSP_UNLIKELY(walk->later_counts.advanced))
        nsp_counts_take(&walk->event_counts, nsp_count_sums_give(&walk->later_counts));
}

bool nsp_walk_next(struct nsp_walk *walk)
{
    for (const struct nsp_event *next; (next = look_ahead(walk));) {
        struct nsp_event event = *next;
        walk->unread = (struct nsp_event_run){walk->unread.items + 1, walk->unread.count - 1};
        uint64_t passed_ns = pass_time(walk, event);
        walk->event.time_ns = walk->now_ns;
        walk->event.depth = (uint32_t)walk->calls.count;
        walk->event.length_ns = walk->event.cpu = 0;
        walk->argument_count = walk->result_count = 0;
        note_sums(walk);
        if (nsp_event_is(event, NSP_OPENS)) {
            enter(walk, event);
        } else if (nsp_event_is(event, NSP_CLOSES)) {
            leave(walk, event);
        } else if (event.kind == NSP_EVENT_COUNT || event.kind == NSP_EVENT_PROBE) {
            take_leaf(walk, event);
        } else if (!take_scheduling(walk, event, passed_ns)) {
            continue;
        }
        return true;
    }
    return false;
}

bool nsp_walk_leaves_next(const struct nsp_walk *walk)
{
    return walk->unread.count && nsp_event_is(*walk->unread.items, NSP_CLOSES);
}

struct nsp_odometer nsp_walk_odometer(const struct nsp_walk *walk)
{
    const struct nsp_walk_sums *sums = &walk->event_sums;
    return (struct nsp_odometer){
        .paused_ns = sums->paused_ns,
        .overhead_ns = ns_of_fractions(walk, walk->event_cost.overhead),
        .error_ns = walk->has_instructions ? 0 : ns_of_fractions(walk, walk->event_cost.error),
        .off_cpu_ns = sums->off_cpu_ns,
        .preemptions = sums->preemptions,
        .migrations = sums->migrations,
        .faults = walk->event_counts.amounts[walk->fault_counter]};
}

void nsp_walk_deinit(struct nsp_walk *walk)
{
    nsp_lane_deinit(&walk->lane);
    NSP_RELEASE(&walk->calls);
    NSP_RELEASE(&walk->arguments);
    NSP_RELEASE(&walk->results);
    NSP_RELEASE(&walk->data);
    NSP_RELEASE(&walk->stops);
}
