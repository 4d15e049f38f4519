#include "trace/timeline.h"

#include "random_events.h"
#include "scratch.h"
#include "trace/writer.h"

#define PATH "trace"

static struct nsp_error *decode_chunk(const struct nsp_chunk *chunk, size_t function_count,
                                      struct nsp_timeline *timeline, struct event_list *events)
{
    NSP_TRY(nsp_timeline_open(timeline, chunk, function_count));
    events->count = 0;
    for (size_t count = 1; count; events->count += count) {
        NSP_RESERVE(events, 700);
        count = nsp_timeline_read(timeline, events->items + events->count, 700);
    }
    return timeline->invalid ? nsp_error_create("invalid") : NULL;
}

static void round_trip(uint64_t seed, uint32_t function_count)
{
    struct event_source source = {seed, function_count - 1, 1, 0, 10};
    NSP_AUTO_VECTOR struct event_list events = random_events(&source, 5000);
    const uint64_t edges[] = {106, 107, 108, 110, 111, 112, 238, 239, UINT32_MAX, UINT64_MAX};
    for (size_t i = 0; i < NSP_LENGTH(edges); i++) {
        NSP_PUSH(&events, (struct nsp_event){edges[i], function_count - 1, NSP_EVENT_ENTER});
        NSP_PUSH(&events, (struct nsp_event){edges[i], 0, NSP_EVENT_LEAVE});
    }
    for (int probe = 0; probe < 1000; probe++) {
        NSP_PUSH(&events, {random_gap(&source.seed), test_random(&source.seed) % function_count,
                           NSP_EVENT_PROBE});
        for (uint64_t data = test_random(&source.seed) % 7; data; data--)
            NSP_PUSH(&events, {test_random(&source.seed) >> probe % 64, 0, NSP_EVENT_DATUM});
        NSP_PUSH(&events, {1, test_random(&source.seed) % function_count, NSP_EVENT_ENTER});
        for (uint64_t words = test_random(&source.seed) % 12; words; words--)
            NSP_PUSH(&events, {test_random(&source.seed) >> probe % 64, 0, NSP_EVENT_ARGUMENT});
        NSP_PUSH(&events, {(uint64_t)probe % 300, 0, NSP_EVENT_LEAVE});
    }
    struct nsp_timeline_head head = {seed, 20, 21, "worker", seed & 1, UINT64_C(1) << 40, 9};
    struct nsp_timeline_encoder encoder = {.width = nsp_timeline_width(function_count)};
    nsp_timeline_add_frame(&encoder, (struct nsp_timeline_frame){1, {300, 4, 5}, 6, 7, 8, 0, 1},
                           &(struct nsp_event){.value = seed});
    for (size_t done = 0, count = 0; done < events.count; done += count) {
        count = test_random(&source.seed) % 600;
        count = NSP_MIN(count, events.count - done);
        nsp_timeline_add_events(&encoder, events.items + done, count);
    }
    struct nsp_writer *writer = NULL;
    uint64_t size = 0;
    assert_ok(nsp_writer_create(PATH, &writer));
    struct nsp_block blocks[NSP_MAX_BLOCKS];
    size_t block_count = nsp_timeline_finish(&encoder, &head, blocks);
    nsp_writer_put(writer, (struct nsp_chunk_entry){.type = NSP_CHUNK_TIMELINE}, blocks,
                   block_count, NSP_NO_LIMIT);
    nsp_timeline_encoder_clear(&encoder);
    assert_ok(nsp_writer_finish(writer, &size));
    assert_int_equal(nsp_timeline_size(&encoder), 0);
    nsp_timeline_encoder_deinit(&encoder);

    struct nsp_trace_file *file = NULL;
    struct nsp_chunk chunk;
    NSP_CLEANUP(nsp_timeline_deinit) struct nsp_timeline read = {0};
    assert_ok(nsp_trace_file_open(PATH, &file));
    assert_ok(nsp_trace_file_read(file, NSP_TRACE_HEADER_SIZE, NSP_CHUNK_TIMELINE, &chunk));
    NSP_AUTO_VECTOR struct event_list decoded = {0};
    assert_ok(decode_chunk(&chunk, function_count, &read, &decoded));
    assert_true(read.head.track == seed && read.head.pid == 20 && read.head.tid == 21);
    assert_true(read.head.last == head.last && read.head.step == head.step);
    assert_true(read.head.depth == 9);
    assert_string_equal(read.head.name, "worker");
    assert_int_equal(read.frames.count, 1);
    assert_true(read.frames.items[0].cost.steps == 300 && read.frames.items[0].paused == 6);
    assert_true(read.frames.items[0].earlier_net == 7 &&
                read.frames.items[0].earlier_overhead == 8);
    assert_true(read.frames.items[0].word_count == 1 && read.arguments.items[0].value == seed);
    assert_int_equal(decoded.count, events.count);
    assert_memory_equal(decoded.items, events.items, events.count * sizeof *events.items);
    nsp_trace_file_close(file);
}

static void events_round_trip_at_every_width(void **state)
{
    (void)state;
    const uint32_t counts[] = {2, 256, 257, 65536, 65537, 1U << 24, (1U << 24) + 1, UINT32_MAX};
    for (uint64_t seed = 0; seed < 5 * NSP_LENGTH(counts); seed++)
        round_trip(seed, counts[seed % NSP_LENGTH(counts)]);
}

/* No frames are listed, function numbers take one byte, and there are ten functions. */
static struct nsp_error *decode(const char *tokens, const char *functions, const char *values,
                                struct event_list *events)
{
    NSP_CLEANUP(nsp_timeline_deinit) struct nsp_timeline timeline = {0};
    static const char head[] = "\0\1\1\0\0\0\1name";
    struct nsp_chunk chunk = {.blocks = {nsp_reader_over(head, sizeof head),
                                         {0},
                                         nsp_reader_over(tokens, strlen(tokens)),
                                         nsp_reader_over(functions, strlen(functions)),
                                         nsp_reader_over(values, strlen(values))}};
    return decode_chunk(&chunk, 10, &timeline, events);
}

static void extensions_keep_their_time(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct event_list events = {0};
    assert_ok(decode("\xfe\xff\xe5\xe3", "", "\x30\2ab\1c\2de\4", &events));
    struct nsp_event wanted[] = {{0x30, 0, NSP_EVENT_TICK},
                                 {0, 0, NSP_EVENT_TOUCH},
                                 {0, 0, NSP_EVENT_OVERHEAD},
                                 {5, 0, NSP_EVENT_TICK}};
    assert_int_equal(events.count, NSP_LENGTH(wanted));
    assert_memory_equal(events.items, wanted, sizeof wanted);
}

static void data_are_differences_from_the_same_probes_last(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct event_list events = {0};
    assert_ok(decode("\xf9\x6f\x6f\xf9\x6f\xfa\x6e\x6d", "\1\2\1", "\x11\x25\3", &events));
    const uint64_t wanted[] = {0, 10, 20, 0, 3, 1, 11, 19};
    assert_int_equal(events.count, NSP_LENGTH(wanted));
    for (size_t i = 0; i < events.count; i++)
        assert_int_equal(events.items[i].value, wanted[i]);
}

static void invalid_events_are_refused(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct event_list events = {0};
    assert_ok(decode("\x71\1", "\x09", "", &events));
    assert_error_says(decode("\x71\1\1", "\x09", "", &events), "invalid"); /* Closes too much. */
    assert_error_says(decode("\x71\1", "\x0a", "", &events), "invalid");   /* No such function. */
    assert_error_says(decode("\x71\1", "", "", &events), "invalid");
    assert_error_says(decode("\x71\x67", "\x09", "", &events), "invalid"); /* No excess. */
    NSP_CLEANUP(nsp_timeline_deinit) struct nsp_timeline timeline = {0};
    assert_error_says(nsp_timeline_open(&timeline, &(struct nsp_chunk){0}, 10), "invalid");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_round_trip_at_every_width),
        cmocka_unit_test(extensions_keep_their_time),
        cmocka_unit_test(data_are_differences_from_the_same_probes_last),
        cmocka_unit_test(invalid_events_are_refused),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
