/* What a thread did, with nesting already resolved: the form in which every source hands events to
 * the timeline and the call trie, and in which the reader gives them back. Time is counted in steps
 * of the trace's clock. */
#pragma once

#include <stdint.h>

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
    /* No hook, and no time passes. Hooks that were left out change the thread's overhead, or its
     * error, by `value` in zigzag form. */
    NSP_EVENT_OVERHEAD,
    NSP_EVENT_ERROR,
    NSP_EVENT_KINDS
};

/* Fields that a kind does not use are 0. */
struct nsp_event {
    uint64_t value;
    uint32_t function;
    uint32_t kind; /* enum nsp_event_kind */
};
