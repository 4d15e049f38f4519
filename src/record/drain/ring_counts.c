#include "record/drain/ring_counts.h"

#include <math.h>

#include "trace/cost.h"
#include "trace/counts.h"

enum {
    MOST_LOSSES = 1 << 16 /* Later ones make the last longer. */
};

#define SAMPLE_ERROR 0.5 /* Of what a sample was measured to cost. */

void nsp_ring_counts_init(struct nsp_ring_counts *counts, const struct nsp_counters *counters,
                          double step_ns, double sample_ns)
{
    *counts = (struct nsp_ring_counts){
        .counters = counters,
        .switches = nsp_counters_of_kind(counters, NSP_COUNTS_SWITCHES),
        .migrations = nsp_counters_of_kind(counters, NSP_COUNTS_MIGRATIONS),
        .cpu_time = nsp_counters_of_kind(counters, NSP_COUNTS_CPU_TIME),
        .step_ns = step_ns,
        .sample_steps = sample_ns / step_ns};
    for (size_t i = 0; i < counters->count; i++)
        if (counters->items[i].kind != NSP_COUNTS_HARDWARE &&
            !nsp_counter_is_sampled(&counters->items[i]))
            counts->exact |= 1U << i;
}

void nsp_ring_counts_deinit(struct nsp_ring_counts *counts)
{
    NSP_RELEASE(&counts->losses);
    NSP_RELEASE(&counts->spliced);
}

void nsp_ring_counts_lose(struct nsp_ring_counts *counts, struct nsp_ring_loss loss)
{
    if (!loss.counters)
        return;
    while (counts->losses.count &&
           (NSP_LAST(&counts->losses).to >= loss.from || counts->losses.count == MOST_LOSSES)) {
        const struct nsp_ring_loss *last = &counts->losses.items[--counts->losses.count];
        loss.from = NSP_MIN(loss.from, last->from);
        loss.counters |= last->counters;
    }
    NSP_PUSH(&counts->losses, loss);
}

static uint32_t lost_between(const struct nsp_ring_counts *counts, uint64_t from, uint64_t to)
{
    const struct nsp_ring_loss *losses = counts->losses.items;
    uint32_t lost = 0;
    if (!counts->losses.count || NSP_LAST(&counts->losses).to < from)
        return 0;
    for (size_t i = nsp_last_at_most(losses, counts->losses.count, sizeof *losses, to) + 1;
         i-- > 0 && losses[i].to >= from;)
        lost |= losses[i].from <= to ? losses[i].counters : 0;
    return lost;
}

static size_t count_before(const struct nsp_faults *faults, uint64_t step)
{
    size_t count = 0;
    while (count < faults->count && faults->items[count].step < step)
        count++;
    return count;
}

void nsp_faults_forget(struct nsp_faults *faults, uint64_t step)
{
    NSP_ERASE(faults, 0, count_before(faults, step));
}

static bool is_the_program_s(const struct nsp_fault *fault, uint64_t arena)
{
    return fault->address - arena >= sizeof(struct nsp_rt_arena);
}

void nsp_faults_merge(struct nsp_faults *faults, uint64_t step, uint64_t arena)
{
    size_t end = count_before(faults, step), first = end;
    for (size_t i = end; i-- > 0;) {
        struct nsp_fault fault = faults->items[i];
        if (!is_the_program_s(&fault, arena))
            continue;
        size_t same = first;
        while (same < end && (faults->items[same].counter != fault.counter ||
                              faults->items[same].samples > UINT32_MAX - fault.samples))
            same++;
        if (same < end)
            faults->items[same].samples += fault.samples;
        else
            faults->items[--first] = fault;
    }
    NSP_ERASE(faults, 0, first);
}

/* How far one splice has come. */
struct splice {
    struct nsp_ring_counts *counts;
    const struct nsp_faults *faults;
    uint64_t arena;
    size_t taken;
    struct nsp_count_sums sums;
};

static void advance_each(struct splice *splice, uint32_t counters, uint64_t amount)
{
    for (; counters && amount; counters &= counters - 1)
        nsp_count_sums_take(&splice->sums,
                            nsp_counter_advance((uint32_t)__builtin_ctz(counters), amount));
}

static void take_faults(struct splice *splice, uint64_t end)
{
    struct nsp_ring_counts *counts = splice->counts;
    const struct nsp_faults *faults = splice->faults;
    double steps = 0;
    for (; splice->taken < faults->count && faults->items[splice->taken].step < end;
         splice->taken++) {
        const struct nsp_fault *fault = &faults->items[splice->taken];
        if (!is_the_program_s(fault, splice->arena))
            continue;
        advance_each(splice, 1U << fault->counter,
                     (uint64_t)fault->samples * counts->counters->items[fault->counter].scale);
        steps += fault->samples * counts->sample_steps;
    }
    uint64_t overhead = (uint64_t)(steps * NSP_STEP_FRACTIONS);
    if (!overhead)
        return;
    uint64_t error = (uint64_t)((double)overhead * SAMPLE_ERROR);
    NSP_PUSH(&counts->spliced, {nsp_to_zigzag(overhead), 0, NSP_EVENT_OVERHEAD});
    NSP_PUSH(&counts->spliced, {nsp_to_zigzag(error), 0, NSP_EVENT_ERROR});
}

/* For an event that passes time, which with the pauses before it lasts from `from` to `to`. */
static void count_gap(struct splice *splice, struct nsp_event event, uint64_t from, uint64_t to)
{
    const struct nsp_ring_counts *counts = splice->counts;
    uint32_t lost = splice->faults ? lost_between(counts, from, to) : counts->exact;
    for (; lost; lost &= lost - 1)
        nsp_count_sums_take(&splice->sums, nsp_counter_loss((uint32_t)__builtin_ctz(lost)));
    if (!splice->faults)
        return;
    take_faults(splice, to);
    if (nsp_event_is(event, NSP_OFF_CPU))
        advance_each(splice, counts->switches, 1);
    else if (counts->cpu_time)
        advance_each(splice, counts->cpu_time,
                     (uint64_t)llround((double)event.value * counts->step_ns));
}

static bool has_work(const struct nsp_ring_counts *counts, const struct nsp_faults *faults,
                     uint64_t end)
{
    return counts->exact || (faults && faults->count && faults->items[0].step < end);
}

const struct nsp_event *nsp_ring_counts_splice(struct nsp_ring_counts *counts,
                                               struct nsp_faults *faults, uint64_t arena,
                                               const struct nsp_event *events, size_t *count,
                                               uint64_t end)
{
    if (!*count || !has_work(counts, faults, end))
        return events;
    const struct nsp_event *stop = events + *count;
    uint64_t now = end - NSP_MIN(nsp_steps_of_events(events, *count), end), gap_start = now;
    struct splice splice = {.counts = counts, .faults = faults, .arena = arena};
    struct nsp_spliced *out = &counts->spliced;
    out->count = 0;
    for (const struct nsp_event *event = events; event < stop;) {
        const struct nsp_event *last = nsp_skip_result(event, stop);
        now += nsp_event_steps(*last);
        if (nsp_event_is(*last, NSP_PASSES_TIME)) {
            count_gap(&splice, *last, gap_start, now);
            gap_start = now;
        } else if (last->kind == NSP_EVENT_MIGRATE) {
            advance_each(&splice, counts->migrations, 1);
        }
        while (splice.sums.advanced)
            NSP_PUSH(out, nsp_count_sums_give(&splice.sums));
        while (event <= last)
            NSP_PUSH(out, *event++);
    }
    if (faults)
        NSP_ERASE(faults, 0, splice.taken);
    *count = out->count;
    return out->items;
}
