#include "query/explain/specimen.h"

#include <math.h>

/* Nearly every event fits one word. Any other has a word of the kind WIDE, and then itself. */
enum {
    KIND_BITS = 5,
    VALUE_BITS = 9,
    FUNCTION_BITS = 32 - KIND_BITS - VALUE_BITS,
    WIDE = (1 << KIND_BITS) - 1,
    WIDE_WORDS = sizeof(struct nsp_event) / sizeof(uint32_t),
};

_Static_assert((int)NSP_EVENT_KINDS <= (int)WIDE, "every kind must fit");

/* An entry's sums over the stretches that were read, each scaled up. */
struct estimate {
    double calls, running_ns, blocked_ns, error_ns, faults, waits, moving_waits;
};

struct estimates NSP_VECTOR(struct estimate);

struct nsp_specimen_reader {
    const struct nsp_trace *trace;
    const struct nsp_landmarks *landmarks;
    struct nsp_trace_file *file;
    struct nsp_walk replayer; /* It has no lane to read. Its costs are NULL until its first use. */
    struct nsp_events events;
};

static bool is_wide(const struct nsp_event *event)
{
    return event->value >> VALUE_BITS | event->function >> FUNCTION_BITS;
}

void nsp_specimen_pack(struct nsp_specimen *specimen, const struct nsp_event *ring, uint64_t mask,
                       uint64_t first)
{
    size_t count = specimen->events;
    for (uint64_t at = first; at < first + specimen->events; at++)
        count += is_wide(&ring[at & mask]) ? WIDE_WORDS : 0;
    uint32_t *words = specimen->packed = nsp_alloc(count, sizeof *words);
    for (uint64_t at = first; at < first + specimen->events; at++) {
        const struct nsp_event *event = &ring[at & mask];
        if (NSP_LIKELY(!is_wide(event))) {
            *words++ =
                (event->function << VALUE_BITS | (uint32_t)event->value) << KIND_BITS | event->kind;
            continue;
        }
        *words++ = WIDE;
        memcpy(words, event, sizeof *event);
        words += WIDE_WORDS;
    }
}

static void unpack(const struct nsp_specimen *specimen, struct nsp_event *events)
{
    const uint32_t *words = specimen->packed;
    for (size_t i = 0; i < specimen->events; i++) {
        uint32_t word = *words++;
        events[i] = (struct nsp_event){word >> KIND_BITS & ((1 << VALUE_BITS) - 1),
                                       word >> (KIND_BITS + VALUE_BITS), word & WIDE};
        if (NSP_UNLIKELY(word == WIDE)) {
            memcpy(&events[i], words, sizeof *events);
            words += WIDE_WORDS;
        }
    }
}

void nsp_specimens_deinit(struct nsp_specimens *specimens)
{
    NSP_EACH (specimen, specimens)
        free(specimen->packed);
    NSP_RELEASE(specimens);
}

struct nsp_specimen_reader *nsp_specimen_reader_create(const struct nsp_trace *trace,
                                                       const struct nsp_landmarks *landmarks)
{
    struct nsp_specimen_reader *reader = nsp_alloc(1, sizeof *reader);
    reader->trace = trace;
    reader->landmarks = landmarks;
    reader->file = nsp_trace_file_borrow(nsp_summary_file(trace->whole));
    return reader;
}

void nsp_specimen_reader_destroy(struct nsp_specimen_reader *reader)
{
    nsp_walk_deinit(&reader->replayer);
    NSP_RELEASE(&reader->events);
    nsp_trace_file_close(reader->file);
    free(reader);
}

double nsp_cost_duration_ns(struct nsp_cost cost, enum nsp_times times, double step_ns)
{
    double overhead_ns = times == NSP_TIMES_RAW ? 0 : nsp_cost_overhead_ns(cost, step_ns);
    return fmax((double)cost.steps * step_ns - overhead_ns, 0);
}

static bool find_entry(struct nsp_walk *walk, uint32_t function, uint32_t flags)
{
    while (nsp_walk_next(walk))
        if (walk->event.kind == NSP_ENTER && walk->event.span->function == function &&
            walk->event.span->flags == flags)
            return true;
    return false;
}

/* From the NSP_ENTER in hand to its NSP_LEAVE. */
static bool follow_call(struct nsp_walk *walk, struct nsp_ledger *ledger)
{
    uint32_t depth = walk->event.depth;
    nsp_ledger_open(ledger, walk);
    while (nsp_walk_next(walk)) {
        nsp_ledger_take(ledger, walk);
        if (walk->event.kind == NSP_LEAVE && walk->event.depth == depth) {
            nsp_ledger_end_call(ledger, walk);
            return true;
        }
    }
    return false;
}

static bool replay(struct nsp_specimen_reader *reader, const struct nsp_specimen *specimen,
                   struct nsp_ledger *ledger)
{
    struct nsp_walk *walk = &reader->replayer;
    if (!walk->lane.costs || walk->event.thread != specimen->thread) {
        nsp_walk_deinit(walk);
        nsp_walk_init_through(walk, reader->trace, &reader->trace->focus, specimen->thread,
                              UINT64_MAX, reader->file);
    }
    NSP_RESERVE(&reader->events, specimen->events);
    unpack(specimen, reader->events.items);
    reader->events.items->value = 0; /* The time before the call. */
    struct nsp_cost entry = nsp_cost_after_gap((struct nsp_cost){0}, walk->lane.costs, 0, 0, true);
    nsp_walk_replay(walk, (struct nsp_event_run){reader->events.items, specimen->events},
                    specimen->start_step, nsp_cost_minus(specimen->hooks, entry));
    return nsp_walk_next(walk) && follow_call(walk, ledger);
}

static void seek(const struct nsp_specimen_reader *reader, struct nsp_walk *walk,
                 struct nsp_focus *focus, uint32_t thread, uint64_t from, uint64_t to)
{
    *focus = reader->trace->focus;
    focus->to = NSP_MIN(focus->to, to);
    nsp_walk_init_through(walk, reader->trace, focus, thread, from, reader->file);
}

bool nsp_specimen_read(struct nsp_specimen_reader *reader, const struct nsp_specimen *specimen,
                       struct nsp_ledger *ledger)
{
    if (specimen->packed)
        return replay(reader, specimen, ledger);
    struct nsp_focus focus;
    NSP_CLEANUP(nsp_walk_deinit) struct nsp_walk walk = {0};
    seek(reader, &walk, &focus, specimen->thread, specimen->start_step, specimen->end_step + 1);
    /* A call that took no time may have come just before it. */
    uint64_t end_ns = nsp_ns_of_steps(specimen->end_step, walk.step_ns);
    while (find_entry(&walk, specimen->function, 0) && follow_call(&walk, ledger))
        if (walk.event.time_ns >= end_ns)
            return true;
    return false;
}

/* Moves the entries' sums into the estimates, so scaled that their time is `ns`. */
static void carry_over(struct nsp_instance *instance, double ns, struct estimates *estimates)
{
    double read_ns = 0;
    NSP_EACH (entry, &instance->entries)
        read_ns += (double)entry->running_ns + (double)entry->blocked_ns;
    double scale = read_ns > 0 ? ns / read_ns : 0;
    for (size_t i = 0; i < instance->entries.count; i++) {
        if (i == estimates->count)
            NSP_PUSH(estimates, {0});
        struct nsp_entry *entry = &instance->entries.items[i];
        struct estimate *sums = &estimates->items[i];
        sums->calls += scale * (double)entry->calls;
        sums->running_ns += scale * (double)entry->running_ns;
        sums->blocked_ns += scale * (double)entry->blocked_ns;
        sums->error_ns += scale * (double)entry->error_ns;
        sums->faults += scale * entry->faults;
        sums->waits += scale * entry->waits;
        sums->moving_waits += scale * entry->moving_waits;
        *entry = (struct nsp_entry){.place = entry->place,
                                    .first_word = entry->first_word,
                                    .word_count = entry->word_count};
    }
}

static uint64_t rounded(double amount, uint64_t most)
{
    return (uint64_t)fmin(fmax(round(amount), 0), (double)most);
}

static void take_estimates(struct nsp_instance *instance, const struct estimates *estimates)
{
    for (size_t i = 0; i < estimates->count; i++) {
        struct nsp_entry *entry = &instance->entries.items[i];
        const struct estimate *sums = &estimates->items[i];
        entry->calls = rounded(sums->calls + (!i || sums->calls < 1), INT64_MAX);
        entry->running_ns = llround(sums->running_ns);
        entry->blocked_ns = rounded(sums->blocked_ns, INT64_MAX);
        entry->error_ns = rounded(sums->error_ns, INT64_MAX);
        entry->faults = (uint32_t)rounded(sums->faults, UINT32_MAX);
        entry->waits = (uint32_t)rounded(sums->waits, UINT32_MAX);
        entry->moving_waits = (uint32_t)rounded(sums->moving_waits, UINT32_MAX);
        entry->word_count = i ? 0 : entry->word_count; /* Nobody knows which was the first call. */
    }
}

/* Adds the steps from `from` up to `to`, which lie inside the call, to the ledger. */
static bool read_stretch(struct nsp_specimen_reader *reader, const struct nsp_specimen *specimen,
                         uint64_t from, uint64_t to, bool is_first, struct nsp_ledger *ledger)
{
    struct nsp_focus focus;
    NSP_CLEANUP(nsp_walk_deinit) struct nsp_walk walk = {0};
    seek(reader, &walk, &focus, specimen->thread, from, to);
    if (!find_entry(&walk, specimen->function, NSP_SPAN_BEGAN_EARLIER))
        return false;
    if (is_first) {
        nsp_ledger_open(ledger, &walk);
        ledger->instance.entries.items->calls = 0;
    }
    nsp_ledger_skip(ledger, &walk);
    uint32_t depth = walk.event.depth;
    for (bool resuming = true; nsp_walk_next(&walk);) {
        resuming = resuming && walk.event.kind == NSP_ENTER && walk.event.span->flags;
        (resuming ? nsp_ledger_reenter : nsp_ledger_take)(ledger, &walk);
        if (walk.event.kind == NSP_LEAVE && walk.event.depth == depth)
            break;
    }
    return true;
}

/* The part of the stretch that ends at `mark` which lies inside the call. */
struct part {
    uint64_t from, to;
    double busy_steps;
};

static struct part part_at(const struct nsp_landmarks *marks, const struct nsp_landmark *mark,
                           const struct nsp_specimen *specimen)
{
    uint64_t from = NSP_MAX(mark > marks->items ? mark[-1].step : 0, specimen->start_step + 1);
    uint64_t to = NSP_MAX(NSP_MIN(mark->step, specimen->end_step), from);
    return (struct part){from, to, (double)NSP_MIN(mark->busy_steps, to - from)};
}

bool nsp_specimen_read_parts(struct nsp_specimen_reader *reader,
                             const struct nsp_specimen *specimen, size_t stretches,
                             struct nsp_ledger *ledger)
{
    const struct nsp_landmarks *marks = &reader->landmarks[specimen->thread];
    size_t first =
        nsp_last_at_most(marks->items, marks->count, sizeof *marks->items, specimen->start_step);
    size_t end = NSP_MIN(
        nsp_last_at_most(marks->items, marks->count, sizeof *marks->items, specimen->end_step) + 2,
        marks->count);
    double busy_steps = 0, step_ns = reader->trace->whole->step_ns;
    for (size_t i = first; i < end; i++)
        busy_steps += part_at(marks, &marks->items[i], specimen).busy_steps;
    double duration_ns = nsp_cost_duration_ns(specimen->cost, ledger->times, step_ns);
    double preempted_ns = fmin((double)specimen->preempted_steps * step_ns, duration_ns);

    NSP_AUTO_VECTOR struct estimates estimates = {0};
    double passed = 0.5; /* In the steps between two that are chosen. */
    for (size_t i = first; i < end && busy_steps > 0; i++) {
        struct part part = part_at(marks, &marks->items[i], specimen);
        double before = floor(passed);
        passed += part.busy_steps * (double)stretches / busy_steps;
        double share = (floor(passed) - before) / (double)stretches;
        if (share > 0 &&
            read_stretch(reader, specimen, part.from, part.to, !estimates.count, ledger))
            carry_over(&ledger->instance, share * (duration_ns - preempted_ns), &estimates);
    }
    if (!estimates.count)
        return nsp_specimen_read(reader, specimen, ledger);

    struct nsp_instance *instance = &ledger->instance;
    take_estimates(instance, &estimates);
    instance->stretch.start_ns = nsp_ns_of_steps(specimen->start_step, step_ns);
    instance->stretch.end_ns = nsp_ns_of_steps(specimen->end_step, step_ns);
    instance->duration_ns = rounded(duration_ns, INT64_MAX);
    instance->steps = nsp_steps_of_cost(specimen->cost, ledger->times);
    instance->preempted_ns = rounded(preempted_ns, INT64_MAX);
    instance->moving_ns = instance->migrations = 0;
    return true;
}
