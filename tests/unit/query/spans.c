#include "spans.h"

#include <inttypes.h>

#define NS ((uint64_t)STEP_NS)
#define NOBODY SIZE_MAX

struct threads random_threads(uint64_t seed, size_t events, size_t depth)
{
    struct threads threads = {0};
    struct event_source source = {seed, TIMED, COUNTED, 0, depth};
    for (size_t i = 0; i < THREADS; i++) {
        NSP_AUTO_VECTOR struct event_list plain = random_events(&source, events);
        NSP_EACH (event, &plain) {
            uint64_t roll = test_random(&source.seed) % 60;
            if (roll < 2)
                NSP_PUSH(&threads.lists[i],
                         {1 + random_gap(&source.seed), 0, NSP_EVENT_BLOCKED + roll});
            if (roll == 2)
                NSP_PUSH(&threads.lists[i], {3, 0, NSP_EVENT_MIGRATE});
            if (event->kind == NSP_EVENT_COUNT && event->function == PROBE)
                event->kind = NSP_EVENT_PROBE;
            event->value += nsp_event_is(*event, NSP_PASSES_TIME) ? 2 : 0;
            NSP_PUSH(&threads.lists[i], *event);
            if (roll % 2 && event->kind == NSP_EVENT_PROBE)
                NSP_PUSH(&threads.lists[i], {test_random(&source.seed), 0, NSP_EVENT_DATUM});
            for (uint64_t word = 0; event->kind == NSP_EVENT_ENTER && word < event->function % 3;
                 word++)
                NSP_PUSH(&threads.lists[i], {event->value << 8 | word, 0, NSP_EVENT_ARGUMENT});
        }
    }
    return threads;
}

void release_threads(struct threads *threads)
{
    for (size_t i = 0; i < THREADS; i++)
        NSP_RELEASE(&threads->lists[i]);
}

struct wish random_wish(uint64_t *seed, const struct threads *threads)
{
    uint64_t length = 0, parts = test_random(seed);
    NSP_EACH (event, &threads->lists[0])
        length += nsp_event_steps(*event);
    struct wish wish = {0};
    if (parts % 3 == 0)
        wish.hidden = (unsigned)(test_random(seed) % (1U << (TIMED + COUNTED)));
    if (parts / 3 % 3 == 0)
        wish.roots = 1U << test_random(seed) % TIMED;
    if (parts / 9 % 3 == 0)
        wish.depth = 1 + test_random(seed) % 5;
    if (parts / 27 % 3 == 0)
        wish.least = UINT64_C(1) << test_random(seed) % 16;
    if (parts / 81 % 3 == 0)
        wish.from = test_random(seed) % NSP_MAX(length, 1);
    if (parts / 243 % 3 == 0)
        wish.to = wish.from + 1 + test_random(seed) % NSP_MAX(length, 1) / 2;
    return wish;
}

static void add_option(struct nsp_filter *filter, const char *option, const char *prefix,
                       uint64_t value, const char *unit)
{
    NSP_AUTO_FREE char *text = nsp_format("%s%" PRIu64 "%s", prefix, value, unit);
    assert_ok(nsp_filter_add(filter, option, text));
}

struct nsp_filter *filter_of(struct wish wish)
{
    struct nsp_filter *filter = nsp_filter_create();
    filter->lenient = true;
    for (unsigned function = 0; function < TIMED + COUNTED; function++) {
        if (wish.hidden >> function & 1)
            add_option(filter, "exclude", "f", function, "");
        if (wish.roots >> function & 1)
            add_option(filter, "under", "f", function, "");
    }
    if (wish.depth)
        add_option(filter, "depth", "", wish.depth, "");
    if (wish.least)
        add_option(filter, "min-time", "", wish.least * NS, "ns");
    if (wish.from)
        add_option(filter, "from", "", wish.from * NS, "ns");
    if (wish.to)
        add_option(filter, "to", "", wish.to * NS, "ns");
    return filter;
}

struct nsp_recording_totals record_threads(const struct threads *threads, struct wish wish,
                                           struct nsp_keeping keep)
{
    keep.rooted = wish.roots;
    keep.depth = wish.depth;
    keep.min_ns = wish.least * NS;
    struct nsp_recording *recording =
        start_recording((struct nsp_recording_options){.keep = keep}, TIMED, COUNTED);
    nsp_recording_add_scheduling(recording);
    for (uint32_t function = 0; function < TIMED; function++)
        if (wish.roots >> function & 1)
            nsp_recording_add_root(recording, function);
    feed_threads(recording, threads->lists, THREADS, 1);
    return finish_recording(recording);
}

struct nsp_trace *open_narrowed(struct wish wish, unsigned needs)
{
    struct nsp_filter *filter = filter_of(wish);
    struct nsp_trace *trace = NULL;
    assert_ok(nsp_trace_open_narrowed(TRACE_PATH, filter, needs, NULL, &trace));
    nsp_filter_destroy(filter);
    return trace;
}

struct moment {
    struct nsp_thread_time time;
    uint64_t off_cpu, preemptions, migrations;
};

struct call {
    size_t parent;
    struct nsp_event opening, closing;
    struct moment start, end;
    bool under_root, in_scope, kept;
    uint32_t depth; /* The calls in scope, down to this one. */
    uint64_t inner_steps;
};

struct calls {
    struct call *items;
    size_t count, capacity;
    struct NSP_VECTOR(size_t) by_end;
};

static struct calls find_calls(const struct event_list *events, const struct nsp_hook_costs *costs)
{
    struct calls calls = {0};
    struct moment now = {0};
    size_t open = NOBODY;
    NSP_EACH (event, events) {
        nsp_thread_time_pass(&now.time, costs, *event);
        now.off_cpu += nsp_event_is(*event, NSP_OFF_CPU) ? event->value : 0;
        now.preemptions += event->kind == NSP_EVENT_PREEMPTED;
        now.migrations += event->kind == NSP_EVENT_MIGRATE;
        bool counted = event->kind == NSP_EVENT_COUNT || event->kind == NSP_EVENT_PROBE;
        if (counted || nsp_event_is(*event, NSP_OPENS)) {
            NSP_PUSH(&calls, {.parent = open, .opening = *event, .start = now});
            open = calls.count - 1;
        }
        if ((counted || nsp_event_is(*event, NSP_CLOSES)) && open != NOBODY) {
            calls.items[open].closing = *event;
            calls.items[open].end = now;
            NSP_PUSH(&calls.by_end, open);
            open = calls.items[open].parent;
        }
    }
    return calls;
}

static struct nsp_cost cost_of(const struct call *call)
{
    return nsp_cost_minus(call->end.time.now, call->start.time.now);
}

static void choose_calls(struct calls *calls, struct wish wish)
{
    NSP_EACH (call, calls) {
        struct call caller = call->parent == NOBODY ? (struct call){0} : calls->items[call->parent];
        uint32_t function = call->opening.function;
        call->under_root = !wish.roots || caller.under_root || wish.roots >> function & 1;
        call->in_scope = call->under_root && !(wish.hidden >> function & 1) &&
                         (!wish.depth || caller.depth < wish.depth);
        call->depth = caller.depth + call->in_scope;
        uint64_t earlier = call->opening.kind == NSP_EVENT_RESUME ? call->opening.value : 0;
        call->kept = call->in_scope && function == PROBE; /* It keeps no caller. */
        bool is_short = nsp_net_steps(cost_of(call)) + earlier < wish.least;
        if (!call->in_scope || (is_short && call->closing.kind != NSP_EVENT_SUSPEND))
            continue;
        call->kept = true;
        for (size_t up = call->parent; up != NOBODY && !calls->items[up].kept;
             up = calls->items[up].parent)
            calls->items[up].kept = calls->items[up].in_scope;
    }
    NSP_EACH (call, calls) {
        size_t up = call->parent;
        while (call->kept && up != NOBODY && !calls->items[up].kept)
            up = calls->items[up].parent;
        if (call->kept)
            call->depth = up == NOBODY ? 1 : calls->items[up].depth + 1;
        if (call->kept && up != NOBODY)
            calls->items[up].inner_steps += cost_of(call).steps;
    }
}

static struct nsp_span span_of(const struct call *call, struct wish wish)
{
    uint64_t start = nsp_thread_time_steps(&call->start.time);
    uint64_t end = nsp_thread_time_steps(&call->end.time), to = wish.to ? wish.to : UINT64_MAX;
    struct nsp_cost cost = cost_of(call);
    bool ends_later = end >= to || call->closing.kind == NSP_EVENT_SUSPEND;
    bool resumed = start < wish.from || call->opening.kind == NSP_EVENT_RESUME;
    bool unseen = !ends_later && call->closing.kind == NSP_EVENT_CLOSE_UNSEEN;
    struct nsp_span span = {
        .function = call->opening.function,
        .depth = call->depth - 1,
        .flags = (call->opening.kind == NSP_EVENT_COUNT ? NSP_SPAN_COUNTED : 0) |
                 (call->opening.function == PROBE ? NSP_SPAN_PROBE : 0) |
                 (resumed ? NSP_SPAN_BEGAN_EARLIER : 0) | (ends_later ? NSP_SPAN_ENDS_LATER : 0) |
                 (unseen ? NSP_SPAN_END_UNSEEN : 0),
        .start_ns = NSP_MAX(start, wish.from) * NS,
        .end_ns = NSP_MIN(end, to) * NS,
        .raw_ns = cost.steps * NS,
        .raw_self_ns = (cost.steps - call->inner_steps) * NS,
        .off_cpu_ns = (call->end.off_cpu - call->start.off_cpu) * NS,
        .preemptions = call->end.preemptions - call->start.preemptions,
        .migrations = call->end.migrations - call->start.migrations};
    uint64_t overhead_ns = (cost.overhead * NS + NSP_STEP_FRACTIONS / 2) / NSP_STEP_FRACTIONS;
    /* A field that is not compared holds its last word. */
    uint64_t words = call->opening.kind == NSP_EVENT_ENTER ? span.function % 3 : 0;
    span.error_ns = words ? call->opening.value << 8 | (words - 1) : 0;
    span.duration_ns = span.raw_ns - NSP_MIN(overhead_ns, span.raw_ns);
    return span;
}

struct spans model_spans(const struct threads *threads, struct wish wish)
{
    struct nsp_hook_costs costs;
    nsp_hook_costs_init(&costs,
                        &(struct nsp_overhead){TIMED_NS, TIMED_ERROR_NS, UNTIMED_NS,
                                               UNTIMED_ERROR_NS, TIMED_NS, TIMED_ERROR_NS},
                        STEP_NS);
    struct spans spans = {0};
    for (uint32_t thread = 0; thread < THREADS; thread++) {
        struct calls calls = find_calls(&threads->lists[thread], &costs);
        choose_calls(&calls, wish);
        NSP_EACH (index, &calls.by_end) {
            const struct call *call = &calls.items[*index];
            if (!call->kept || nsp_thread_time_steps(&call->end.time) < wish.from ||
                (wish.to && nsp_thread_time_steps(&call->start.time) >= wish.to))
                continue;
            NSP_PUSH(&spans, span_of(call, wish));
            NSP_LAST(&spans).thread = thread;
        }
        NSP_RELEASE(&calls.by_end);
        NSP_RELEASE(&calls);
    }
    return spans;
}

static void check_span(const struct nsp_span *got, const struct nsp_span *wanted)
{
    assert_int_equal(got->function, wanted->function);
    assert_int_equal(got->depth, wanted->depth);
    assert_int_equal(got->flags, wanted->flags);
    assert_int_equal(got->start_ns, wanted->start_ns);
    assert_int_equal(got->end_ns, wanted->end_ns);
    assert_true(got->self_ns <= got->duration_ns && got->duration_ns <= got->raw_ns);
    if (wanted->flags & (NSP_SPAN_BEGAN_EARLIER | NSP_SPAN_ENDS_LATER))
        return;
    assert_int_equal(got->raw_ns, wanted->raw_ns);
    assert_int_equal(got->raw_self_ns, wanted->raw_self_ns);
    assert_int_equal(got->duration_ns, wanted->duration_ns);
    assert_int_equal(got->off_cpu_ns, wanted->off_cpu_ns);
    assert_int_equal(got->preemptions, wanted->preemptions);
    assert_int_equal(got->migrations, wanted->migrations);
}

void check_cursor(struct nsp_trace *trace, struct nsp_cursor *cursor, const struct spans *wanted)
{
    size_t next[THREADS + 1] = {0}, depths[THREADS] = {0}, count = 0;
    NSP_EACH (span, wanted)
        for (size_t later = span->thread + 1; later <= THREADS; later++)
            next[later]++;
    uint64_t now = 0;
    for (const struct nsp_trace_event *event; (event = nsp_cursor_next(cursor));) {
        uint32_t thread = nsp_trace_thread(trace, event->thread)->tid;
        assert_true(event->time_ns >= now);
        now = event->time_ns;
        depths[thread] -= event->kind == NSP_LEAVE;
        assert_int_equal(event->depth, depths[thread]);
        depths[thread] += event->kind == NSP_ENTER;
        if (!event->span || event->kind == NSP_ENTER)
            continue;
        assert_in_range(next[thread], 0, wanted->count - 1);
        assert_int_equal(wanted->items[next[thread]].thread, thread);
        size_t words = 0;
        const uint64_t *word = nsp_cursor_words(cursor, &words);
        if (event->kind == NSP_LEAVE)
            assert_int_equal(words ? word[words - 1] : 0, wanted->items[next[thread]].error_ns);
        check_span(event->span, &wanted->items[next[thread]++]);
        count++;
    }
    assert_null(nsp_cursor_error(cursor));
    assert_int_equal(count, wanted->count);
}
