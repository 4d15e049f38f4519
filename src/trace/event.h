/* What a thread did, with nesting already resolved: the form in which every source hands events to
 * the timeline and the call trie, and in which the reader gives them back. Time is counted in steps
 * of the trace's clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

/* A "timed hook" read the clock: `value` steps have passed since the thread's previous timed event,
 * and one timed hook's cost lies in them. An "untimed hook" did not: its cost lies in the next such
 * gap. Time in a gap belongs to the innermost open call. */
enum nsp_event_kind {
    NSP_EVENT_LEAVE, /* Timed hook, then the innermost open call ends. */
    NSP_EVENT_ENTER, /* Timed hook, then a call of `function` begins. */
    NSP_EVENT_COUNT, /* Untimed hook: a whole call of the leaf `function`. */
    NSP_EVENT_TICK,  /* Timed hook, and nothing else. */
    NSP_EVENT_TOUCH, /* Untimed hook, and nothing else. */
    /* No hook. The innermost call ends now, with the one before it: tail jumps, thread exits. */
    NSP_EVENT_CLOSE,
    /* As CLOSE, but nobody saw the call end: that was at some time in the last `value` steps. No
     * time passes; `value` widens the error bound of this call's total and its own and its caller's
     * self time. */
    NSP_EVENT_CLOSE_UNSEEN,
    /* No hook. `value` steps pass in which the thread waited for the recorder. They move the
     * thread's place on the timeline but belong to no call. */
    NSP_EVENT_PAUSE,
    /* No hook. The innermost call leaves this stack unfinished (its coroutine was switched out):
     * its time so far is kept, and it adds nothing to a histogram. */
    NSP_EVENT_SUSPEND,
    /* No hook. An unfinished call of `function` goes on here, without counting as a call (a
     * coroutine, or a frame that a forked child inherits). No time passes; `value` is how long it
     * has already run, net of overhead, which only its histogram sample includes. */
    NSP_EVENT_RESUME,
    NSP_EVENT_ELAPSE, /* No hook. `value` steps pass, as they do before a timed hook. */
    /* As ELAPSE, but the thread was off its CPU: it waited for something, or was made to. */
    NSP_EVENT_BLOCKED,
    NSP_EVENT_PREEMPTED,
    NSP_EVENT_MIGRATE, /* No hook, and no time passes. The thread goes on on CPU `value`. */
    /* No hook, and no time passes. `value` is the next word of the innermost call's arguments,
     * which follow its ENTER at once, or of its result, which comes just before the event that ends
     * it. */
    NSP_EVENT_ARGUMENT,
    NSP_EVENT_RESULT,
    NSP_EVENT_ITERATIONS, /* Likewise, the result of a call that is a loop. */
    /* No hook, and no time passes. Hooks that were left out change the thread's overhead, or its
     * error, by `value` in zigzag form. */
    NSP_EVENT_OVERHEAD,
    NSP_EVENT_ERROR,
    /* No hook, and no time passes. The steps of overhead that the RESUME before it left out. */
    NSP_EVENT_RESUMED_OVERHEAD,
    NSP_EVENT_PROBE, /* Timed hook: the probe `function` is hit. */
    NSP_EVENT_DATUM, /* No hook, and no time passes. The next word of the PROBE just before. */
    /* No hook, and no time passes. They sum up the short gaps that were left out since the last
     * call began or ended: steps off the CPU, preemptions and migrations. */
    NSP_EVENT_WAS_OFF_CPU,
    NSP_EVENT_WAS_PREEMPTED,
    NSP_EVENT_WAS_MIGRATED,
    /* No hook, and no time passes. A counter advances in the gap that the next timed hook ends.
     * counts.h has the form of `value`. */
    NSP_EVENT_COUNTER,
    NSP_EVENT_KINDS,
    /* In an instruction trace: this many run next, in zigzag form. See nsp_cost_instructions. */
    NSP_EVENT_INSTRUCTIONS = NSP_EVENT_ERROR,
};

/* Fields that a kind does not use are 0. */
struct nsp_event {
    uint64_t value;
    uint32_t function;
    uint32_t kind; /* enum nsp_event_kind */
};

struct nsp_events NSP_VECTOR(struct nsp_event);

/* Borrowed. */
struct nsp_event_run {
    struct nsp_event *items;
    size_t count;
};

/* Sets of kinds. */
enum {
    NSP_TIMED_HOOKS =
        1 << NSP_EVENT_LEAVE | 1 << NSP_EVENT_ENTER | 1 << NSP_EVENT_TICK | 1 << NSP_EVENT_PROBE,
    NSP_UNTIMED_HOOKS = 1 << NSP_EVENT_COUNT | 1 << NSP_EVENT_TOUCH,
    NSP_OFF_CPU = 1 << NSP_EVENT_BLOCKED | 1 << NSP_EVENT_PREEMPTED,
    NSP_SCHEDULING = NSP_OFF_CPU | 1 << NSP_EVENT_MIGRATE,
    NSP_SCHEDULING_SUMS =
        1 << NSP_EVENT_WAS_OFF_CPU | 1 << NSP_EVENT_WAS_PREEMPTED | 1 << NSP_EVENT_WAS_MIGRATED,
    NSP_PASSES_TIME = NSP_TIMED_HOOKS | NSP_OFF_CPU | 1 << NSP_EVENT_ELAPSE, /* In open calls. */
    NSP_OPENS = 1 << NSP_EVENT_ENTER | 1 << NSP_EVENT_RESUME,
    NSP_CLOSES = 1 << NSP_EVENT_LEAVE | 1 << NSP_EVENT_CLOSE | 1 << NSP_EVENT_CLOSE_UNSEEN |
                 1 << NSP_EVENT_SUSPEND,
    NSP_PROBING = 1 << NSP_EVENT_PROBE | 1 << NSP_EVENT_DATUM,
    NSP_DESCRIBES_CALL = 1 << NSP_EVENT_ARGUMENT | 1 << NSP_EVENT_RESULT |
                         1 << NSP_EVENT_ITERATIONS | 1 << NSP_EVENT_RESUMED_OVERHEAD,
};

static inline bool nsp_event_is(struct nsp_event event, uint32_t kinds)
{
    return kinds >> event.kind & 1;
}

static inline int nsp_event_nesting(struct nsp_event event)
{
    return nsp_event_is(event, NSP_OPENS) - nsp_event_is(event, NSP_CLOSES);
}

/* How far it moves the thread along the timeline. */
static inline uint64_t nsp_event_steps(struct nsp_event event)
{
    return event.value & -(uint64_t)nsp_event_is(event, NSP_PASSES_TIME | 1 << NSP_EVENT_PAUSE);
}

/* Differences that may be negative, as small numbers. */
static inline uint64_t nsp_to_zigzag(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t nsp_from_zigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}
