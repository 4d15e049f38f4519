/* Records written by hand into a real pool, read back as a call tree. A tick is a nanosecond, and
 * hooks cost nothing. */
#include "testing.h"

#include <stdio.h>

#include "analysis/summary.h"
#include "record/drain/stream.h"
#include "stored_tree.h"

enum {
    MAIN,
    A,
    B,
    C,
    FUNCTIONS,
    THREAD = 1,
    FRAME = 64
};

#define STACK UINT64_C(0x7ffc00100000)
#define OTHER_STACK UINT64_C(0x7f0000100000)

struct bench {
    char path[32];
    struct nsp_session session;
    struct nsp_nesting nesting;
    struct nsp_family family;
    struct nsp_stream stream;
    uint64_t *link; /* Where the writer is. */
    uint32_t block, position;
    struct nsp_summary *summary;
    struct nsp_tree tree;
};

static int set_up(void **state)
{
    static const char *const names[FUNCTIONS] = {"main", "a", "b", "c"};
    struct bench *bench = *state = nsp_alloc(1, sizeof *bench);
    struct nsp_session *session = &bench->session;
    strcpy(bench->path, "/tmp/nanospan-XXXXXX");
    close(mkstemp(bench->path));
    unlink(bench->path);
    assert_ok(nsp_pool_init(&session->pool));
    session->tsc.start = nsp_instant_now();
    nsp_tsc_set_step(&session->tsc, 1, 1);
    assert_ok(nsp_recording_create(
        &(struct nsp_recording_options){.path = bench->path, .clock = session->tsc.clock},
        &session->recording));
    nsp_recording_add_module(session->recording, "program", "", FUNCTIONS);
    for (size_t i = 0; i < FUNCTIONS; i++)
        NSP_PUSH(&session->sites, {.reach = {1, 4 * FRAME},
                                   .function = nsp_recording_add_function(session->recording, 0,
                                                                          names[i], i, false)});
    nsp_nesting_init(&bench->nesting, session);
    nsp_stream_init(&bench->stream, session, THREAD);
    nsp_nester_init(&bench->stream.nester, &bench->nesting, &bench->family,
                    nsp_track_begin(session->recording, 1, 1, "", 0), 0, 0);
    bench->link = &session->pool.shared->threads[THREAD].link;
    *bench->link = nsp_rt_unlinked(THREAD, 0);
    bench->position = NSP_RT_BLOCK_RECORDS;
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    NSP_RELEASE(&bench->tree);
    nsp_summary_destroy(bench->summary);
    nsp_parking_deinit(&bench->family.parking);
    NSP_RELEASE(&bench->family.members);
    nsp_nesting_deinit(&bench->nesting);
    NSP_RELEASE(&bench->session.sites);
    nsp_pool_deinit(&bench->session.pool);
    unlink(bench->path);
    free(bench);
    return 0;
}

static struct nsp_rt_record *reserve(struct bench *bench)
{
    struct nsp_rt_block *blocks = bench->session.pool.shared->blocks;
    if (bench->position == NSP_RT_BLOCK_RECORDS) {
        blocks[++bench->block].link = nsp_rt_unlinked(THREAD, 1);
        *bench->link = bench->block;
        bench->link = &blocks[bench->block].link;
        bench->position = 0;
    }
    return &blocks[bench->block].records[bench->position++];
}

static void fill(const struct bench *bench, struct nsp_rt_record *record, uint32_t kind,
                 uint32_t id, uint64_t frame, uint64_t time)
{
    time += bench->session.tsc.start.ticks;
    *record = (struct nsp_rt_record){frame | time << 48, (uint32_t)(time >> 16),
                                     kind << NSP_HOOK_SHIFT | id};
}

static void put(struct bench *bench, uint32_t kind, uint32_t id, uint64_t frame, uint64_t time)
{
    fill(bench, reserve(bench), kind, id, frame, time);
}

static void enter(struct bench *bench, uint32_t id, uint64_t frame, uint64_t time)
{
    put(bench, NSP_HOOK_ENTER, id, frame, time);
}

static void leave(struct bench *bench, uint64_t frame, uint64_t time)
{
    put(bench, NSP_HOOK_EXIT, 0, frame, time);
}

static uint64_t depth(unsigned level)
{
    return STACK - (uint64_t)level * FRAME;
}

static void finish(struct bench *bench)
{
    struct nsp_recording_totals totals;
    nsp_stream_finish(&bench->stream, true);
    nsp_nester_finish(&bench->stream.nester, 0, 0);
    nsp_track_end(bench->stream.nester.track, NULL);
    assert_ok(nsp_recording_finish(bench->session.recording, 0, &totals));
    assert_ok(nsp_summary_open(bench->path, NULL, &bench->summary));
    assert_ok(read_stored_tree(bench->summary, NSP_ALL_THREADS, NSP_TIMES_RAW, &bench->tree));
}

/* Summed over the nodes of `function` under `parent`. */
static struct nsp_figures edge(const struct bench *bench, uint32_t parent, uint32_t function)
{
    struct nsp_figures sum = {0};
    NSP_EACH (node, &bench->tree)
        if (node->function == function && node->parent != NSP_NO_PARENT &&
            bench->tree.items[node->parent].function == parent) {
            sum.calls += node->figures.calls;
            sum.total_ns += node->figures.total_ns;
            sum.total_error_ns += node->figures.total_error_ns;
        }
    return sum;
}

static void assert_edge(const struct bench *bench, uint32_t parent, uint32_t function,
                        uint64_t calls, double ns)
{
    assert_int_equal(edge(bench, parent, function).calls, calls);
    assert_float_equal(edge(bench, parent, function).total_ns, ns, 0.5);
}

static void calls_keep_their_length_on_a_cpu_whose_clock_is_behind(void **state)
{
    struct bench *bench = *state;
    enter(bench, MAIN, depth(0), 1000000);
    enter(bench, A, depth(1), 1000100);
    leave(bench, depth(1), 1000200);
    for (uint64_t time = 5000; time < 6000; time += 100) { /* Nearly a millisecond earlier. */
        enter(bench, B, depth(1), time);
        leave(bench, depth(1), time + 70);
    }
    leave(bench, depth(0), 6000);
    finish(bench);
    assert_edge(bench, MAIN, A, 1, 100);
    assert_edge(bench, MAIN, B, 10, 700);
    assert_float_equal(bench->tree.items[0].figures.total_ns, 1200, 0.5);
}

static void a_handler_that_overtakes_a_hook_is_counted_once(void **state)
{
    struct bench *bench = *state;
    enter(bench, MAIN, depth(0), 100);
    enter(bench, B, depth(50), 1000);
    leave(bench, depth(50), 6000);
    enter(bench, A, depth(1), 200); /* Read before the signal came. */
    leave(bench, depth(1), 6100);
    leave(bench, depth(0), 6200);
    finish(bench);
    assert_edge(bench, MAIN, B, 1, 5000);
    assert_edge(bench, MAIN, A, 1, 100);
}

static void a_capture_belongs_to_no_call(void **state)
{
    struct bench *bench = *state;
    enter(bench, MAIN, depth(0), 100);
    put(bench, NSP_HOOK_CAPTURE, A, depth(1), 200);
    put(bench, NSP_HOOK_WAITED, 0, 3000, 4000);
    enter(bench, A, depth(1), 5000);
    put(bench, NSP_HOOK_CAPTURE, A | NSP_HOOK_OF_RESULT, depth(1), 5030);
    leave(bench, depth(1), 9000);
    leave(bench, depth(0), 9010);
    finish(bench);
    assert_edge(bench, MAIN, A, 1, 30);
    assert_float_equal(bench->tree.items[0].figures.total_ns, 140, 0.5);
}

static void a_wait_belongs_to_no_call(void **state)
{
    struct bench *bench = *state;
    enter(bench, MAIN, depth(0), 100);
    enter(bench, A, depth(1), 200);
    put(bench, NSP_HOOK_WAITED, 0, 9000, 9250);
    leave(bench, depth(1), 9300);
    finish(bench);
    assert_edge(bench, MAIN, A, 1, 100);
    assert_float_equal(bench->summary->paused_ns, 9000, 0.5);
}

static void a_record_written_after_its_block_was_read_still_counts(void **state)
{
    struct bench *bench = *state;
    enter(bench, MAIN, depth(0), 100);
    struct nsp_rt_record *hole = reserve(bench);
    enter(bench, B, depth(50), 1000);
    for (int i = 0; i < 2000; i++)
        put(bench, NSP_HOOK_COUNT, C, depth(51), 0);
    nsp_stream_read(&bench->stream, UINT64_MAX, 100);
    assert_int_equal(bench->session.pool.held_back, 1);
    leave(bench, depth(50), 2000);
    fill(bench, hole, NSP_HOOK_ENTER, A, depth(1), 200);
    put(bench, NSP_HOOK_COUNT, C, depth(2), 0);
    leave(bench, depth(1), 2500);
    finish(bench);
    assert_int_equal(bench->session.pool.held_back, 0);
    assert_edge(bench, MAIN, B, 1, 1000);
    assert_edge(bench, MAIN, A, 1, 500);
    assert_int_equal(edge(bench, B, C).calls, 2000);
    assert_int_equal(edge(bench, A, C).calls, 1);
}

static uint64_t data_seen; /* As decimal digits. */

static void note_data(struct nsp_nester *nester, const struct nsp_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (nsp_event_is(events[i], NSP_PROBING))
            data_seen = 10 * data_seen + (events[i].kind == NSP_EVENT_DATUM ? events[i].value : 0);
    nsp_track_append(nester->track, events, count);
}

static void a_probe_keeps_its_data_though_a_handler_interrupts_them(void **state)
{
    struct bench *bench = *state;
    bench->nesting.deliver = note_data;
    bench->session.sites.items[A].is_probe = true;
    bench->session.sites.items[A].data = 2;
    enter(bench, MAIN, depth(0), 100);
    struct nsp_rt_record *late = reserve(bench);
    bench->position += 2;
    late[0] = (struct nsp_rt_record){3, 0, NSP_HOOK_DATUM};
    *reserve(bench) = (struct nsp_rt_record){1, 0, NSP_HOOK_DATUM};
    *reserve(bench) = (struct nsp_rt_record){2, 0, NSP_HOOK_DATUM};
    enter(bench, A, depth(50), 1000);
    for (int i = 0; i < NSP_RT_BLOCK_RECORDS; i++) /* As pads a block. */
        *reserve(bench) = (struct nsp_rt_record){9, 0, NSP_HOOK_DATUM};
    nsp_stream_read(&bench->stream, UINT64_MAX, 100);
    assert_int_equal(bench->session.pool.held_back, 2);
    late[1] = (struct nsp_rt_record){4, 0, NSP_HOOK_DATUM};
    nsp_stream_read(&bench->stream, UINT64_MAX, 100);
    fill(bench, &late[2], NSP_HOOK_ENTER, A, depth(1), 200);
    leave(bench, depth(0), 2500);
    finish(bench);
    assert_int_equal(data_seen, 12034);
    assert_int_equal(bench->session.pool.held_back, 0);
    assert_int_equal(bench->summary->catalog->lost_events, 0);
}

static void a_coroutine_s_time_stops_while_it_is_switched_out(void **state)
{
    struct bench *bench = *state;
    enter(bench, MAIN, depth(0), 0);
    enter(bench, A, OTHER_STACK, 100);
    put(bench, NSP_HOOK_RETURNED, 0, depth(1), 400);
    enter(bench, B, depth(1), 1000);
    leave(bench, depth(1), 5000);
    enter(bench, C, OTHER_STACK - FRAME, 6000);
    leave(bench, OTHER_STACK - FRAME, 6100);
    leave(bench, OTHER_STACK, 6200);
    finish(bench);
    assert_edge(bench, MAIN, A, 1, 500);
    assert_edge(bench, MAIN, B, 1, 4000);
    assert_edge(bench, A, C, 1, 100);
    NSP_AUTO_VECTOR struct nsp_function_rows rows =
        nsp_summary_functions(bench->summary, NSP_TIMES_CORRECTED);
    assert_float_equal(rows.items[A].figures.max_ns, 500, 0.5);
}

static void an_end_that_nobody_saw_widens_the_bound(void **state)
{
    struct bench *bench = *state;
    enter(bench, MAIN, depth(0), 0);
    enter(bench, A, depth(1), 100);
    enter(bench, B, depth(1), 5100);
    finish(bench);
    assert_edge(bench, MAIN, A, 1, 5000);
    assert_true(edge(bench, MAIN, A).total_error_ns >= 5000);
    assert_int_equal(edge(bench, MAIN, B).calls, 1);
}

/* Random calls, leaves, tail jumps, returns and longjmps, against the stack that made them. */
static void every_call_is_under_its_true_caller(void **state)
{
    enum {
        DEEPEST = 40
    };
    struct bench *bench = *state;
    uint64_t wanted[FUNCTIONS][FUNCTIONS] = {{0}};
    uint32_t stack[DEEPEST + 1] = {MAIN};
    unsigned top = 0;
    uint64_t seed = 5;
    enter(bench, MAIN, depth(0), 0);
    for (uint64_t time = 1; time < 200000; time++) {
        uint32_t callee = 1 + (uint32_t)(test_random(&seed) % 3);
        uint64_t action = test_random(&seed) % 20;
        if (action < 8 && top < DEEPEST) {
            wanted[stack[top]][callee]++;
            stack[++top] = callee;
            enter(bench, callee, depth(top), time);
        } else if (action < 11) {
            wanted[stack[top]][callee]++;
            put(bench, NSP_HOOK_COUNT, callee, depth(top + 1), 0);
        } else if (action < 15 && top) {
            wanted[stack[top]][callee]++;
            stack[top] = callee;
            put(bench, NSP_HOOK_ENTER_BY_JUMP, callee, depth(top), time);
        } else if (action < 19 && top) {
            leave(bench, depth(top--), time);
        } else {
            top -= (unsigned)(test_random(&seed) % (NSP_MIN(top, 3) + 1));
        }
    }
    finish(bench);
    for (uint32_t caller = 0; caller < FUNCTIONS; caller++)
        for (uint32_t callee = 0; callee < FUNCTIONS; callee++)
            assert_int_equal(edge(bench, caller, callee).calls, wanted[caller][callee]);
}

static void a_link_lasts_until_its_thread_has_followed_it(void **state)
{
    struct bench *bench = *state;
    enter(bench, MAIN, depth(0), 0);
    while (bench->position < NSP_RT_BLOCK_RECORDS)
        put(bench, NSP_HOOK_COUNT, A, depth(1), 0);
    const uint64_t *link = bench->link;
    reserve(bench);
    nsp_stream_read(&bench->stream, UINT64_MAX, NSP_RT_BLOCKS);
    assert_int_equal(*link, bench->block);

    bench->position = 0;
    for (int i = 0; i <= NSP_RT_BLOCK_RECORDS; i++)
        put(bench, NSP_HOOK_COUNT, A, depth(1), 0);
    nsp_stream_read(&bench->stream, UINT64_MAX, NSP_RT_BLOCKS);
    assert_true(*link >= NSP_RT_BLOCKS);
    finish(bench);
    assert_int_equal(edge(bench, MAIN, A).calls, 2 * NSP_RT_BLOCK_RECORDS);
}

static void scribbled_records_are_counted_as_lost(void **state)
{
    struct bench *bench = *state;
    uint64_t seed = 6;
    for (int i = 0; i < 100000; i++) {
        uint64_t random = test_random(&seed);
        uint32_t kind = 1 + random % 15;
        if (kind != NSP_HOOK_END)
            put(bench, kind, (uint32_t)(random >> 8) % (2 * FUNCTIONS),
                (random & 0x10 ? STACK : OTHER_STACK) -
                    (random >> 20) % 1000 * (random & 0x20 ? 8 : 8000),
                test_random(&seed) >> (random >> 58));
    }
    finish(bench);
    assert_true(bench->summary->catalog->lost_events > 10000);
    assert_int_equal(bench->summary->state, NSP_TRACE_COMPLETE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void a_stack_that_cannot_be_parked_is_warned_of(void **state)
{
    struct bench *bench = *state;
    bench->family.parking.calls = 1 << 20;
    enter(bench, MAIN, depth(0), 0);
    enter(bench, A, OTHER_STACK, 100);
    put(bench, NSP_HOOK_RETURNED, 0, depth(1), 400);
    leave(bench, OTHER_STACK, 6200);
    finish(bench);
    assert_edge(bench, MAIN, A, 1, 300);
    assert_int_equal(bench->summary->catalog->warnings.count, 1);
    assert_non_null(strstr(bench->summary->catalog->warnings.items[0], "switched out"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(calls_keep_their_length_on_a_cpu_whose_clock_is_behind),
        TEST(a_handler_that_overtakes_a_hook_is_counted_once),
        TEST(a_capture_belongs_to_no_call),
        TEST(a_wait_belongs_to_no_call),
        TEST(a_record_written_after_its_block_was_read_still_counts),
        TEST(a_link_lasts_until_its_thread_has_followed_it),
        TEST(a_probe_keeps_its_data_though_a_handler_interrupts_them),
        TEST(a_coroutine_s_time_stops_while_it_is_switched_out),
        TEST(a_stack_that_cannot_be_parked_is_warned_of),
        TEST(an_end_that_nobody_saw_widens_the_bound),
        TEST(every_call_is_under_its_true_caller),
        TEST(scribbled_records_are_counted_as_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
