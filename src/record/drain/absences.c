#include "record/drain/absences.h"

#include "events/hook_costs.h"

static size_t count_before(const struct nsp_absences *absences, uint64_t step)
{
    if (!absences->count || absences->items[0].start >= step)
        return 0;
    return nsp_last_at_most(absences->items, absences->count, sizeof *absences->items, step - 1) +
           1;
}

void nsp_absences_forget(struct nsp_absences *absences, uint64_t step)
{
    NSP_ERASE(absences, 0, count_before(absences, step));
}

bool nsp_absences_start_between(const struct nsp_absences *absences, uint64_t from, uint64_t to)
{
    return count_before(absences, from) < count_before(absences, to);
}

void nsp_absences_excuse(struct nsp_absences *absences, uint64_t from, uint64_t to)
{
    for (size_t i = count_before(absences, to); i-- > 0;) {
        struct nsp_absence *absence = &absences->items[i];
        uint64_t middle = (absence->start + absence->end) / 2;
        if (middle < from)
            break;
        if (middle < to)
            absence->end = absence->start;
    }
}

void nsp_absences_cut(struct nsp_absences *absences, uint64_t step)
{
    size_t count = count_before(absences, step);
    if (count && absences->items[count - 1].end > step) {
        absences->items[count - 1].end = step;
        absences->items[count - 1].migrated = false;
    }
}

static void remember_last(struct nsp_absences *absences, const struct nsp_event *events,
                          size_t count)
{
    while (count && events[count - 1].kind == NSP_EVENT_PAUSE)
        count--;
    if (count)
        absences->after_untimed =
            events[count - 1].kind == NSP_EVENT_COUNT || events[count - 1].kind == NSP_EVENT_TOUCH;
}

/* How far one splice has come. */
struct splice {
    struct nsp_absences *absences;
    size_t taken;
    uint64_t now;
    struct nsp_spliced *out;
};

static void put(struct splice *splice, enum nsp_event_kind kind, uint64_t steps)
{
    if (steps)
        NSP_PUSH(splice->out, {steps, 0, kind});
    splice->now += steps;
}

/* Takes the absences of the gap that ends at `end`, and returns their length. */
static uint64_t take_absences(struct splice *splice, uint64_t end)
{
    const struct nsp_absences *absences = splice->absences;
    uint64_t steps = 0;
    for (; splice->taken < absences->count; splice->taken++) {
        struct nsp_absence *absence = &absences->items[splice->taken];
        if (absence->end > end && absence->start + absences->tolerance >= end)
            break;
        /* The hook at `end` ran in it, so its end is another absence's. */
        if (absence->end > end + absences->tolerance)
            *absence = (struct nsp_absence){.start = absence->start, .end = absence->start};
        steps += absence->end - absence->start;
    }
    return steps;
}

/* Joins the last preemption to the one before it, if only a brief run parts them. A thread that
 * yields while it waits would otherwise fill the timeline. Those from `first` on may change. */
static void fold_preemption(struct splice *splice, size_t first)
{
    /* The folded form is: elapse, was preempted, preempted. */
    struct nsp_spliced *out = splice->out;
    struct nsp_event *end = out->items + out->count;
    size_t count = out->count - first;
    if (count < 4 || end[-1].kind != NSP_EVENT_PREEMPTED || end[-2].kind != NSP_EVENT_ELAPSE ||
        end[-2].value >= splice->absences->brief_run || end[-3].kind != NSP_EVENT_PREEMPTED)
        return;
    uint64_t run = end[-2].value, absent = end[-1].value + end[-3].value;
    if (end[-4].kind == NSP_EVENT_WAS_PREEMPTED) {
        end[-5].value += run;
        end[-4].value++;
        out->count -= 2;
    } else if (end[-4].kind == NSP_EVENT_ELAPSE) {
        end[-4].value += run;
        end[-3] = (struct nsp_event){1, 0, NSP_EVENT_WAS_PREEMPTED};
        out->count--;
    } else {
        return;
    }
    NSP_LAST(out) = (struct nsp_event){absent, 0, NSP_EVENT_PREEMPTED};
}

/* Tells the gap that ends at `end`, up to the end of its last absence. A PAUSE comes at the start
 * of its gap wherever the wait really was, so absences may have to move along. They keep their
 * lengths, and one that would then pass `limit` must have been inside the pause. */
static void fill_gap(struct splice *splice, uint64_t end, uint64_t limit)
{
    struct nsp_absences *absences = splice->absences;
    size_t first = splice->taken, first_event = splice->out->count;
    uint64_t absent = take_absences(splice, end);
    uint64_t present = end - NSP_MIN(splice->now + absent, end);
    /* The gap's untimed hooks are all charged to its first piece, as far as that has room. */
    uint64_t least = absences->after_untimed ? NSP_CHARGED_GAPS : 0;
    for (size_t i = first; i < splice->taken; i++) {
        const struct nsp_absence *absence = &absences->items[i];
        if (absence->start == absence->end && !absence->migrated)
            continue;
        uint64_t before = absence->start - NSP_MIN(absence->start, splice->now);
        before = NSP_MIN(NSP_MAX(before, least), present);
        present -= before;
        least = 0;
        put(splice, NSP_EVENT_ELAPSE, before);
        uint64_t length = absence->end - absence->start;
        uint64_t room = limit - splice->now;
        if (length <= room || length - room <= 2 * absences->tolerance)
            put(splice, absence->preempted ? NSP_EVENT_PREEMPTED : NSP_EVENT_BLOCKED,
                NSP_MIN(length, room));
        fold_preemption(splice, first_event);
        if (absence->migrated)
            NSP_PUSH(splice->out, {absence->cpu, 0, NSP_EVENT_MIGRATE});
    }
}

/* Tells the absences in the gap of `event`, and returns what is left of the gap. */
static uint64_t split_gap(struct splice *splice, const struct nsp_event *event)
{
    struct nsp_absences *absences = splice->absences;
    uint64_t told = NSP_MIN(absences->told, event->value);
    uint64_t end = splice->now + event->value - told;
    absences->told -= told;
    if (!absences->told && splice->taken < absences->count &&
        absences->items[splice->taken].start < end)
        fill_gap(splice, end, end);
    uint64_t rest = end - splice->now;
    splice->now = end;
    return rest;
}

static void splice_all(struct splice *splice, const struct nsp_event *event,
                       const struct nsp_event *end)
{
    while (event < end) {
        const struct nsp_event *last = nsp_skip_result(event, end);
        uint64_t value =
            nsp_event_is(*last, NSP_PASSES_TIME) ? split_gap(splice, last) : last->value;
        if (last->kind == NSP_EVENT_PAUSE)
            splice->now += value;
        while (event <= last)
            NSP_PUSH(splice->out, *event++);
        NSP_LAST(splice->out).value = value;
        remember_last(splice->absences, last, 1);
    }
    NSP_ERASE(splice->absences, 0, splice->taken);
}

uint64_t nsp_steps_of_events(const struct nsp_event *events, size_t count)
{
    uint64_t steps = 0;
    for (const struct nsp_event *event = events; event < events + count; event++)
        steps += nsp_event_steps(*event);
    return steps;
}

const struct nsp_event *nsp_absences_splice(struct nsp_absences *absences,
                                            const struct nsp_event *events, size_t *count,
                                            uint64_t end, struct nsp_spliced *spliced)
{
    if (!*count)
        return events;
    /* A loop of counted leaves fills block after block with a pause and nothing timed. */
    bool has_gaps = end != absences->now + (events->kind == NSP_EVENT_PAUSE ? events->value : 0);
    absences->now = end;
    if (!has_gaps || !(absences->told || count_before(absences, end))) {
        remember_last(absences, events, *count);
        return events;
    }
    uint64_t steps = nsp_steps_of_events(events, *count);
    struct splice splice = {absences, 0, end - NSP_MIN(steps, end) + absences->told, spliced};
    spliced->count = 0;
    splice_all(&splice, events, events + *count);
    *count = spliced->count;
    return spliced->items;
}

void nsp_absences_tell_early(struct nsp_absences *absences, uint64_t now, uint64_t step,
                             struct nsp_spliced *spliced)
{
    struct splice splice = {absences, 0, now + absences->told, spliced};
    spliced->count = 0;
    fill_gap(&splice, step, UINT64_MAX);
    NSP_ERASE(absences, 0, splice.taken);
    absences->told = splice.now - now;
    absences->after_untimed &= !spliced->count;
}
