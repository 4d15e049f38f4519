#include "fixture.h"

#include <math.h>

struct nsp_recording *start_recording(struct nsp_recording_options options,
                                      uint32_t timed_functions, uint32_t counted_functions)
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

struct nsp_recording_totals finish_recording(struct nsp_recording *recording)
{
    struct nsp_recording_totals totals;
    assert_ok(nsp_recording_finish(recording, 0, &totals));
    return totals;
}

void feed_threads(struct nsp_recording *recording, const struct event_list *threads, size_t count,
                  uint64_t seed)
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

struct nsp_summary *open_summary(void)
{
    struct nsp_summary *summary = NULL;
    assert_ok(nsp_summary_open(TRACE_PATH, NULL, &summary));
    return summary;
}

struct nsp_tree load_tree(struct nsp_summary *summary, size_t thread, enum nsp_times times)
{
    struct nsp_tree tree = {0};
    assert_ok(nsp_summary_tree(summary, thread, times, &tree));
    return tree;
}

void check_near(double got, double wanted, double tolerance, const char *file, int line)
{
    if (!(fabs(got - wanted) <= tolerance))
        fail_msg("%s:%d: got %.3f, wanted %.3f within %.3f", file, line, got, wanted, tolerance);
}
