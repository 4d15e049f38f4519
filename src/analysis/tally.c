#ifndef __clang__
#pragma GCC optimize("no-tree-slp-vectorize", "no-jump-tables") /* As in call_stack.c. */
#endif

#include "analysis/tally.h"

struct row {
    _Alignas(64) uint64_t calls;
    struct nsp_cost total, self;
    uint32_t open; /* Its calls that are. */
    bool ran, calls_leaves;
    struct nsp_histogram net, raw;
};

/* What few calls add to. */
struct rare_row {
    struct nsp_doubt total_doubt, self_doubt;
    struct nsp_off_cpu off_cpu;
    uint64_t iterations;
};

struct frame {
    struct nsp_cost start;
    struct row *row;
};

/* What has happened inside the open call at `depth`, if it was anything rare. */
struct aside {
    size_t depth;
    uint64_t waits;
    struct nsp_absence off_cpu;
    struct nsp_run earlier;
};

struct nsp_tally {
    const struct nsp_hook_costs *costs;
    size_t function_count;
    struct row *rows; /* One more stands for the root. */
    struct rare_row *rare_rows;
    size_t histogram_memory;

    struct nsp_thread_time time;
    struct NSP_VECTOR(struct frame) frames;
    struct NSP_VECTOR(struct aside) asides; /* By rising depth. The first is the root's. */
    uint64_t calls, unseen_ends;
};

struct nsp_tally *nsp_tally_create(const struct nsp_hook_costs *costs, size_t function_count)
{
    struct nsp_tally *tally = nsp_alloc(1, sizeof *tally);
    *tally =
        (struct nsp_tally){.costs = costs,
                           .function_count = function_count,
                           .rows = nsp_alloc_aligned(function_count + 1, sizeof *tally->rows),
                           .rare_rows = nsp_alloc(function_count + 1, sizeof *tally->rare_rows)};
    memset(tally->rows, 0, (function_count + 1) * sizeof *tally->rows);
    NSP_PUSH(&tally->frames, {.row = &tally->rows[function_count]});
    NSP_PUSH(&tally->asides, {0});
    return tally;
}

static inline struct frame *open_frame(struct frame *top, struct row *row, struct nsp_cost now)
{
    row->open++;
    top[1] = (struct frame){now, row};
    return top + 1;
}

/* Returns the call's cost. */
static inline struct nsp_cost close_frame(const struct frame *top, struct nsp_cost now)
{
    struct nsp_cost cost = nsp_cost_minus(now, top->start);
    struct row *row = top->row, *caller = top[-1].row;
    row->self = nsp_cost_plus(row->self, cost);
    caller->self = nsp_cost_minus(caller->self, cost);
    if (!--row->open)
        row->total = nsp_cost_plus(row->total, cost);
    return cost;
}

static inline void sample(struct nsp_tally *tally, struct row *row, struct nsp_cost cost,
                          struct nsp_run earlier)
{
    cost.steps += earlier.net;
    nsp_histogram_add(&row->net, nsp_net_steps(cost), &tally->histogram_memory);
    nsp_histogram_add(&row->raw, cost.steps + earlier.overhead, &tally->histogram_memory);
}

static struct aside *innermost_aside(struct nsp_tally *tally)
{
    if (NSP_LAST(&tally->asides).depth != tally->frames.count - 1)
        NSP_PUSH(&tally->asides, {.depth = tally->frames.count - 1});
    return &NSP_LAST(&tally->asides);
}

static struct rare_row *innermost_rare_row(struct nsp_tally *tally)
{
    return &tally->rare_rows[NSP_LAST(&tally->frames).row - tally->rows];
}

static void close_any(struct nsp_tally *tally, struct nsp_event event)
{
    struct aside aside = *innermost_aside(tally);
    struct rare_row *rare = innermost_rare_row(tally);
    struct row *row = NSP_LAST(&tally->frames).row;
    struct nsp_cost cost = close_frame(&NSP_LAST(&tally->frames), tally->time.now);
    tally->frames.count--;
    tally->asides.count--;
    if (event.kind != NSP_EVENT_SUSPEND)
        sample(tally, row, cost, aside.earlier);

    uint64_t doubt = event.kind == NSP_EVENT_CLOSE_UNSEEN ? event.value : 0;
    tally->unseen_ends += event.kind == NSP_EVENT_CLOSE_UNSEEN;
    nsp_doubt_add(&rare->self_doubt, nsp_doubt_of(doubt, 0));
    nsp_doubt_add(&innermost_rare_row(tally)->self_doubt, nsp_doubt_of(doubt, 0));
    if (!row->open) {
        nsp_doubt_add(&rare->total_doubt, nsp_doubt_of(doubt, aside.waits));
        nsp_absence_add(&rare->off_cpu.total, aside.off_cpu);
    }
    if (aside.waits || aside.off_cpu.steps) {
        innermost_aside(tally)->waits += aside.waits;
        nsp_absence_add(&innermost_aside(tally)->off_cpu, aside.off_cpu);
    }
}

static __attribute__((noinline)) void apply_any(struct nsp_tally *tally, struct nsp_event event)
{
    if (nsp_event_is(event, NSP_PASSES_TIME) && event.value >= tally->costs->long_gap) {
        innermost_aside(tally)->waits += nsp_doubt_of_wait(event.value).waits;
        nsp_doubt_add(&innermost_rare_row(tally)->self_doubt, nsp_doubt_of_wait(event.value));
    }
    nsp_thread_time_pass(&tally->time, tally->costs, event);
    struct row *row = &tally->rows[event.function];
    if (nsp_event_is(event, NSP_OPENS)) {
        open_frame(&NSP_LAST(&tally->frames), row, tally->time.now);
        tally->frames.count++;
        row->ran = true;
        row->calls += event.kind == NSP_EVENT_ENTER;
        tally->calls += event.kind == NSP_EVENT_ENTER;
        if (event.kind == NSP_EVENT_RESUME)
            innermost_aside(tally)->earlier.net = event.value;
    } else if (event.kind == NSP_EVENT_PROBE) {
        row->calls++;
        tally->calls++;
    } else if (nsp_event_is(event, NSP_CLOSES)) {
        close_any(tally, event);
    } else if (nsp_event_is(event, NSP_OFF_CPU | 1 << NSP_EVENT_WAS_OFF_CPU)) {
        nsp_absence_add(&innermost_aside(tally)->off_cpu, nsp_absence_of(event));
        nsp_absence_add(&innermost_rare_row(tally)->off_cpu.self, nsp_absence_of(event));
    } else if (event.kind == NSP_EVENT_ITERATIONS) {
        innermost_rare_row(tally)->iterations += event.value;
    } else if (event.kind == NSP_EVENT_RESUMED_OVERHEAD) {
        innermost_aside(tally)->earlier.overhead = event.value;
    }
}

/* Applies the events that have nothing rare about them, just as apply_any would, and every counted
 * leaf. Returns the first that is left. */
static const struct nsp_event *apply_plain(struct nsp_tally *tally, const struct nsp_event *event,
                                           const struct nsp_event *end)
{
    struct row *rows = tally->rows;
    struct frame *top = &NSP_LAST(&tally->frames);
    const struct frame *with_aside = tally->frames.items + NSP_LAST(&tally->asides).depth;
    const struct nsp_hook_costs *costs = tally->costs;
    struct nsp_cost now = tally->time.now;
    uint64_t untimed = tally->time.untimed, calls = 0;
    for (const uint64_t long_gap = costs->long_gap; event < end; event++) {
        if (event->kind == NSP_EVENT_COUNT) {
            rows[event->function].calls++;
            top->row->calls_leaves = true;
            untimed++;
            calls++;
            continue;
        }
        if (event->kind == NSP_EVENT_INSTRUCTIONS) {
            now.error += nsp_from_zigzag(event->value);
            continue;
        }
        if (event->value >= long_gap)
            break;
        struct nsp_cost after = nsp_cost_after_gap(now, costs, event->value, untimed, true);
        if (event->kind == NSP_EVENT_ENTER) {
            rows[event->function].calls++;
            calls++;
            top = open_frame(top, &rows[event->function], after);
        } else if (event->kind == NSP_EVENT_LEAVE && top != with_aside) {
            sample(tally, top->row, close_frame(top, after), (struct nsp_run){0});
            top--;
        } else if (event->kind == NSP_EVENT_CLOSE && top != with_aside) {
            sample(tally, top->row, close_frame(top, now), (struct nsp_run){0});
            top--;
            continue;
        } else if (event->kind == NSP_EVENT_TOUCH) {
            untimed++;
            continue;
        } else if (event->kind == NSP_EVENT_PROBE) {
            rows[event->function].calls++;
            calls++;
        } else if (event->kind != NSP_EVENT_TICK) {
            break;
        }
        now = after;
        untimed = 0;
    }
    tally->frames.count = (size_t)(top - tally->frames.items) + 1;
    tally->time.now = now;
    tally->time.untimed = untimed;
    tally->calls += calls;
    return event;
}

void nsp_tally_apply(struct nsp_tally *tally, const struct nsp_event *events, size_t count)
{
    NSP_RESERVE(&tally->frames, count);
    for (const struct nsp_event *end = events + count; events < end;) {
        events = apply_plain(tally, events, end);
        if (events < end)
            apply_any(tally, *events++);
    }
}

struct nsp_trace_thread nsp_tally_end_thread(struct nsp_tally *tally)
{
    struct row *root = &tally->rows[tally->function_count];
    struct nsp_trace_thread sums = {.calls = tally->calls,
                                    .unseen_ends = tally->unseen_ends,
                                    .paused = tally->time.paused,
                                    .traced = nsp_cost_minus((struct nsp_cost){0}, root->self)};
    root->self = (struct nsp_cost){0};
    tally->time = (struct nsp_thread_time){0};
    tally->calls = tally->unseen_ends = 0;
    return sums;
}

void nsp_tally_finish(struct nsp_tally *tally, struct nsp_function_table *table)
{
    for (uint32_t function = 0; function < tally->function_count; function++) {
        struct row *row = &tally->rows[function];
        const struct rare_row *rare = &tally->rare_rows[function];
        if (!row->calls && !row->ran)
            continue;
        struct nsp_node sums = {.calls = row->calls,
                                .total = row->total,
                                .self = row->self,
                                .function = function,
                                .flags = NSP_NODE_OUTERMOST |
                                         (row->calls_leaves ? NSP_NODE_CALLS_LEAVES : 0),
                                .total_doubt = rare->total_doubt,
                                .self_doubt = rare->self_doubt,
                                .durations = row->net};
        nsp_node_set_iterations(&sums, rare->iterations);
        nsp_function_table_add(table, &sums);
        if (!nsp_histogram_is_empty(&row->raw))
            nsp_histogram_merge(&table->raw.items[function], &row->raw, &table->raw_memory);
        nsp_function_table_add_off_cpu(table, function, rare->off_cpu);
        nsp_histogram_deinit(&row->net);
        nsp_histogram_deinit(&row->raw);
    }
    NSP_RELEASE(&tally->frames);
    NSP_RELEASE(&tally->asides);
    free(tally->rows);
    free(tally->rare_rows);
    free(tally);
}
