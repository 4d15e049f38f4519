/* Small recordings with fixed constants. */
#pragma once

#include "analysis/recording/recording.h"
#include "scratch.h"
#include "trace/random_events.h"

#define TRACE_PATH "trace"
#define STEP_NS 10.0
#define TIMED_NS 12.5
#define TIMED_ERROR_NS 3.125
#define UNTIMED_NS 2.5
#define UNTIMED_ERROR_NS 1.25

#define ENTER(gap, function) ((struct nsp_event){gap, function, NSP_EVENT_ENTER})
#define LEAVE(gap) ((struct nsp_event){gap, 0, NSP_EVENT_LEAVE})
#define APPEND(track, ...)                                                                         \
    nsp_track_append(track, (struct nsp_event[]){__VA_ARGS__},                                     \
                     sizeof((struct nsp_event[]){__VA_ARGS__}) / sizeof(struct nsp_event))

/* Fills in the clock, the overhead and, if it is NULL, the path. Timed functions come first. */
static inline struct nsp_recording *start_recording(struct nsp_recording_options options,
                                                    uint32_t timed_functions,
                                                    uint32_t counted_functions)
{
    static char *const command[] = {"./program", "argument", NULL};
    options.path = options.path ? options.path : TRACE_PATH;
    options.command = command;
    options.clock = (struct nsp_clock){STEP_NS, true};
    options.overhead = (struct nsp_overhead){TIMED_NS,         TIMED_ERROR_NS, UNTIMED_NS,
                                             UNTIMED_ERROR_NS, TIMED_NS,       TIMED_ERROR_NS};
    struct nsp_recording *recording = NULL;
    assert_ok(nsp_recording_create(&options, &recording));
    uint32_t count = timed_functions + counted_functions;
    uint32_t module = nsp_recording_add_module(recording, "/bin/program", "ab12", count);
    for (uint32_t i = 0; i < count; i++) {
        NSP_AUTO_FREE char *name = nsp_format("f%u", i);
        assert_int_equal(
            nsp_recording_add_function(recording, module, name, i, i >= timed_functions), i);
    }
    return recording;
}

static inline struct nsp_recording_totals finish_recording(struct nsp_recording *recording)
{
    struct nsp_recording_totals totals;
    assert_ok(nsp_recording_finish(recording, 0, &totals));
    return totals;
}

/* Gives each list a track, with its index as the tid, and feeds them in turn in seeded batches. */
static inline void feed_threads(struct nsp_recording *recording, const struct event_list *threads,
                                size_t count, uint64_t seed)
{
    NSP_AUTO_FREE struct {
        struct nsp_track *track;
        size_t done;
    } *feeds = nsp_alloc(count, sizeof *feeds);
    for (size_t i = 0; i < count; i++)
        feeds[i].track = nsp_track_begin(recording, 1, (uint32_t)i, "starting", 0);
    for (size_t running = count; running;) {
        size_t i = test_random(&seed) % count, batch = test_random(&seed) % 700;
        if (!feeds[i].track)
            continue;
        batch = NSP_MIN(batch, threads[i].count - feeds[i].done);
        if (batch)
            nsp_track_append(feeds[i].track, threads[i].items + feeds[i].done, batch);
        feeds[i].done += batch;
        if (test_random(&seed) % 8 == 0)
            nsp_recording_anchor(recording, 0, 0);
        if (feeds[i].done == threads[i].count) {
            nsp_track_end(feeds[i].track, "worker");
            feeds[i].track = NULL;
            running--;
        }
    }
}
