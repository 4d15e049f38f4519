#include "fixture.h"

#include "analysis/recording/recording.h"
#include "trace/random_events.h"

#define PATH "trace"

enum {
    THREADS = 3,
    EVENTS = 3000,
};

struct nsp_trace *open_sample(struct sample sample)
{
    struct nsp_recording *recording = NULL;
    struct nsp_recording_options options = {.path = PATH,
                                            .command = (char *[]){"app", NULL},
                                            .clock = {.step_ns = 10, .invariant = true},
                                            .overhead = {.timed_ns = 12, .sparse_ns = 12}};
    assert_ok(nsp_recording_create(&options, &recording));
    uint32_t module = nsp_recording_add_module(recording, "/opt/app", "", FUNCTIONS);
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        char plain[] = {'f', (char)('0' + i), '\0'};
        nsp_recording_add_function(recording, module, sample.symbols ? sample.symbols[i] : plain, i,
                                   i >= TIMED_FUNCTIONS);
    }
    struct event_source source = {sample.seed, TIMED_FUNCTIONS, FUNCTIONS - TIMED_FUNCTIONS, 0,
                                  sample.depth};
    for (uint32_t thread = 0; thread < THREADS; thread++) {
        struct nsp_track *track = nsp_track_begin(recording, 10, 10 + thread, "app", thread);
        NSP_AUTO_VECTOR struct event_list events = random_events(&source, EVENTS);
        nsp_track_append(track, events.items, events.count);
        nsp_track_end(track, "app");
    }
    assert_ok(nsp_recording_finish(recording, 0, &(struct nsp_recording_totals){0}));
    struct nsp_trace *trace = NULL;
    assert_ok(nsp_trace_open_narrowed(
        PATH, NULL, NSP_NEED_FUNCTIONS | NSP_NEED_TREE | NSP_NEED_TIMELINE, NULL, &trace));
    return trace;
}

struct nsp_bytes exported(const struct nsp_export_format *format, struct nsp_export export)
{
    char *text = NULL;
    size_t size = 0;
    export.stream = open_memstream(&text, &size);
    assert_ok(format->write(&export));
    assert_int_equal(fclose(export.stream), 0);
    return (struct nsp_bytes){(uint8_t *)text, size, size};
}
