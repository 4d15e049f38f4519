#include "events/translation.h"

#include <math.h>

#include "base/bisect.h"

enum {
    NAME_FUNCTIONS = NSP_OPENS | 1 << NSP_EVENT_COUNT | 1 << NSP_EVENT_PROBE,
    MOVE_ON = NSP_PASSES_TIME | 1 << NSP_EVENT_PAUSE,
    HOLD_LENGTHS = 1 << NSP_EVENT_CLOSE_UNSEEN | 1 << NSP_EVENT_RESUME |
                   1 << NSP_EVENT_RESUMED_OVERHEAD | 1 << NSP_EVENT_WAS_OFF_CPU,
    HOLD_CHANGES = 1 << NSP_EVENT_OVERHEAD | 1 << NSP_EVENT_ERROR,
};

/* The stretch between two jumps, in which a joined step is `scale * step + shift`, rounded down. */
struct line {
    double scale, shift;
    double until; /* One of the part's steps. */
};

static size_t jumps_until(const struct nsp_clock_fix *fix, double guess_ns)
{
    return NSP_BISECT(i, fix->jumps.count, fix->jumps.items[i].at_ns <= guess_ns);
}

static double fix_after(const struct nsp_clock_fix *fix, size_t jumps, double guess_ns)
{
    return guess_ns * (1 + fix->drift) + fix->offset_ns +
           (jumps ? fix->jumps.items[jumps - 1].total_ns : 0);
}

double nsp_clock_fix_apply(const struct nsp_clock_fix *fix, double guess_ns)
{
    return fix_after(fix, jumps_until(fix, guess_ns), guess_ns);
}

static struct line line_at(const struct nsp_translation *translation, uint64_t step)
{
    const struct nsp_clock_fix *fix = translation->fix;
    double origin_ns = translation->origin_ns;
    size_t jumps = jumps_until(fix, origin_ns + (double)step * translation->step_ns);
    double start_ns = fix_after(fix, jumps, origin_ns) - translation->joined_origin_ns;
    double next_ns = jumps < fix->jumps.count ? fix->jumps.items[jumps].at_ns : INFINITY;
    return (struct line){nsp_translation_scale(translation) * (1 + fix->drift),
                         start_ns / translation->joined_step_ns + 0.5,
                         (next_ns - origin_ns) / translation->step_ns};
}

static inline uint64_t step_on(const struct line *line, uint64_t step)
{
    double joined = (double)(int64_t)step * line->scale + line->shift;
    return joined > 0 ? (uint64_t)(int64_t)(joined < 0x1p62 ? joined : 0x1p62) : 0;
}

uint64_t nsp_translate_step(const struct nsp_translation *translation, uint64_t step)
{
    struct line line = line_at(translation, step);
    return step_on(&line, step);
}

uint64_t nsp_translate_chunk(const struct nsp_translation *translation,
                             struct nsp_timeline *timeline)
{
    double scale = nsp_translation_scale(translation);
    NSP_EACH (frame, &timeline->frames) {
        frame->function = translation->functions[frame->function];
        frame->cost = nsp_cost_scaled(frame->cost, scale);
        frame->paused = nsp_scaled(frame->paused, scale);
        frame->earlier_net = nsp_scaled(frame->earlier_net, scale);
        frame->earlier_overhead = nsp_scaled(frame->earlier_overhead, scale);
    }
    uint64_t own = timeline->head.step;
    timeline->head.step = nsp_translate_step(translation, own);
    return own;
}

/* False if the joined trace has no place for it. */
static bool translate_rare(const struct nsp_translation *translation, struct nsp_event *event)
{
    double scale = nsp_translation_scale(translation);
    if (nsp_event_is(*event, HOLD_LENGTHS)) {
        event->value = nsp_scaled(event->value, scale);
    } else if (nsp_event_is(*event, HOLD_CHANGES)) {
        uint64_t size = nsp_scaled((event->value >> 1) + (event->value & 1), scale);
        event->value = nsp_to_zigzag(event->value & 1 ? -size : size);
    } else {
        uint64_t own = event->value % NSP_MOST_COUNTERS;
        event->value += translation->counters[own] - own;
        return translation->counters[own] != NSP_NO_COUNTER;
    }
    return true;
}

size_t nsp_translate_events(const struct nsp_translation *translation, uint64_t *step,
                            struct nsp_event *events, size_t count)
{
    uint64_t own = *step;
    struct line line = line_at(translation, own);
    uint64_t joined = step_on(&line, own);
    const uint32_t *functions = translation->functions;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct nsp_event event = events[i];
        /* No branch on the kind: an event that names no function has 0 there. */
        event.function = functions[event.function] & -(uint32_t)nsp_event_is(event, NAME_FUNCTIONS);
        if (nsp_event_is(event, MOVE_ON)) {
            own += event.value;
            if (NSP_UNLIKELY((double)(int64_t)own >= line.until))
                line = line_at(translation, own);
            uint64_t next = step_on(&line, own);
            event.value = next - NSP_MIN(joined, next);
            joined += event.value;
        } else if (nsp_event_is(event, HOLD_LENGTHS | HOLD_CHANGES | 1 << NSP_EVENT_COUNTER) &&
                   !translate_rare(translation, &event)) {
            continue;
        }
        events[kept++] = event;
    }
    *step = own;
    return kept;
}
