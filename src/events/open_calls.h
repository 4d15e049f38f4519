/* A thread's time and the calls that it is in. */
#pragma once

#include "events/thread_time.h"
#include "trace/values.h"

struct nsp_frame {
    struct nsp_cost start;
    uint64_t paused; /* The thread's paused steps at the start. */
    uint32_t node, function;
    uint32_t path; /* Its node's key in the path index. */
    uint32_t flags;
};

/* The other flags, `node` and `path` are for analysis/call_stack.c. */
enum {
    NSP_FRAME_ROOT = 1,
    NSP_FRAME_RESUMED = 2,   /* It has an entry in `earlier`. */
    NSP_FRAME_HAS_WORDS = 4, /* In `words`. Its end need do nothing about that. */
};

/* How long a call has run, in steps. */
struct nsp_run {
    uint64_t net, overhead;
};

struct nsp_frame_word {
    uint64_t depth, word;
};

/* A zeroed one is empty. */
struct nsp_open_calls {
    struct nsp_thread_time time;
    struct NSP_VECTOR(struct nsp_frame) frames; /* The first stands for the root. */
    struct NSP_VECTOR(struct nsp_run) earlier;  /* Before each resumed frame began. */
    /* Arguments, by rising depth. Those of calls that have ended stay until they are in the way. */
    struct NSP_VECTOR(struct nsp_frame_word) words;
};

static inline size_t nsp_open_calls_depth(const struct nsp_open_calls *calls)
{
    return calls->frames.count ? calls->frames.count - 1 : 0;
}

/* Keeps the run of ARGUMENT events at `event` for `frame`, which is the innermost. Returns its end.
 */
static inline const struct nsp_event *nsp_open_calls_add_words(struct nsp_open_calls *calls,
                                                               struct nsp_frame *frame,
                                                               const struct nsp_event *event,
                                                               const struct nsp_event *end)
{
    NSP_RESERVE(&calls->words, NSP_MOST_VALUE_WORDS);
    struct nsp_frame_word *words = calls->words.items;
    const uint64_t depth = (uint64_t)(frame - calls->frames.items);
    size_t first = calls->words.count, count = first;
    while (first && words[first - 1].depth >= depth)
        count -= words[--first].depth > depth;
    count = frame->flags & NSP_FRAME_HAS_WORDS ? count : first;
    frame->flags |= NSP_FRAME_HAS_WORDS;
    do
        if (count < first + NSP_MOST_VALUE_WORDS)
            words[count++] = (struct nsp_frame_word){depth, event->value};
    while (++event < end && event->kind == NSP_EVENT_ARGUMENT);
    calls->words.count = count;
    return event;
}

/* Adds an ARGUMENT event for each word of the call at `depth`. */
void nsp_open_calls_add_arguments(const struct nsp_open_calls *calls, size_t depth,
                                  struct nsp_events *events);

/* Adds the frame of the root, unless it is there. */
void nsp_open_calls_prepare(struct nsp_open_calls *calls);

/* The events must nest. */
void nsp_open_calls_apply(struct nsp_open_calls *calls, const struct nsp_hook_costs *costs,
                          const struct nsp_event *events, size_t count);

/* Looks out for calls that end after running too long. A zeroed one looks for none. */
struct nsp_watch {
    struct NSP_VECTOR(uint64_t) limits; /* By function: steps, net of overhead. */
    uint64_t start_step;                /* The thread's. */
    void (*fire)(void *context, uint32_t function, uint64_t end_step, uint64_t steps);
    void *context;
};

/* As nsp_open_calls_apply. */
void nsp_open_calls_watch(struct nsp_open_calls *calls, const struct nsp_hook_costs *costs,
                          const struct nsp_event *events, size_t count,
                          const struct nsp_watch *watch);

/* How long each of the innermost `count` calls has run; outermost first. */
void nsp_open_calls_runs(const struct nsp_open_calls *calls, size_t count, struct nsp_run *runs);

/* Adds the events that go on with a call. */
void nsp_add_resume(struct nsp_events *events, uint32_t function, struct nsp_run run);

static inline struct nsp_run nsp_run_of(struct nsp_cost cost)
{
    return (struct nsp_run){nsp_net_steps(cost), cost.steps - nsp_net_steps(cost)};
}

void nsp_open_calls_deinit(struct nsp_open_calls *calls);
