#include <math.h>
#include <sys/resource.h>

#include "scratch.h"
#include "trace/random_events.h"
#include "trace/records.h"
#include "views.h"

enum {
    TIMED = 6,
    FUNCTIONS = TIMED + 2,
};

struct rank {
    uint32_t rank, size;
    double step_ns, hook_ns;
    size_t events;
    int status;
};

/* Each rank numbers the same functions in its own order, and all have pid 100. */
static void write_rank(const char *folder, struct rank rank)
{
    mkdir(folder, 0700);
    NSP_AUTO_FREE char *path = nsp_format("%s/rank-%u", folder, rank.rank);
    struct nsp_recording_options options = script_options(rank.hook_ns);
    options.path = path;
    options.clock.step_ns = rank.step_ns;
    struct nsp_recording *recording = NULL;
    assert_ok(nsp_recording_create(&options, &recording));
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    nsp_put_host(&records, &(struct nsp_trace_host){"node", "boot", "job", 5000000000, 1000});
    nsp_put_rank(&records, (struct nsp_trace_rank){0, rank.rank, rank.size});
    nsp_recording_add_record(recording, &records);
    nsp_recording_anchor(recording, 0, 7000000 + 1000000 * (uint64_t)rank.rank);
    uint32_t module = nsp_recording_add_module(recording, "/bin/solver", "ab12", FUNCTIONS);
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        uint32_t which = i < TIMED ? (i + rank.rank) % TIMED : i;
        NSP_AUTO_FREE char *name = nsp_format("f%u", which);
        nsp_recording_add_function(recording, module, name, which, i >= TIMED);
    }
    struct event_source source = {rank.rank + 1, TIMED, FUNCTIONS - TIMED, 0, 4};
    NSP_AUTO_VECTOR struct event_list events = random_events(&source, rank.events);
    struct nsp_track *track = nsp_track_begin(recording, 100, 100, "solver", 0);
    nsp_track_append(track, events.items, events.count / 2);
    nsp_recording_anchor(recording, 0, 7000000 + 1000000 * (uint64_t)rank.rank);
    nsp_track_append(track, events.items + events.count / 2, events.count - events.count / 2);
    nsp_track_end(track, NULL);
    assert_ok(nsp_recording_finish(recording, rank.status, &(struct nsp_recording_totals){0}));
}

static void write_ranks(const char *folder, uint32_t count, size_t events)
{
    for (uint32_t rank = 0; rank < count; rank++)
        write_rank(folder, (struct rank){rank, count, 10, 5, events, 0});
}

struct sums {
    double calls[FUNCTIONS], total_ns[FUNCTIONS], max_ns[FUNCTIONS];
};

static void add_report(struct sums *sums, struct outcome outcome)
{
    json_t *root = parse_json(outcome);
    assert_int_equal(json_array_size(json_object_get(root, "functions")), FUNCTIONS);
    for (size_t i = 0; i < FUNCTIONS; i++) {
        json_t *row = row_named(root, "functions", (char[]){'f', (char)('0' + i), 0});
        sums->calls[i] += (double)integer_at(row, "calls");
        sums->total_ns[i] += json_number_value(json_object_get(row, "total_ns"));
        sums->max_ns[i] = fmax(sums->max_ns[i], json_number_value(json_object_get(row, "max_ns")));
    }
}

static void assert_same_sums(const struct sums *expected, struct outcome outcome, double most_ns)
{
    struct sums got = {0};
    add_report(&got, outcome);
    for (size_t i = 0; i < FUNCTIONS; i++) {
        assert_true(got.calls[i] == expected->calls[i]);
        assert_true(fabs(got.total_ns[i] - expected->total_ns[i]) <= most_ns);
        assert_true(fabs(got.max_ns[i] - expected->max_ns[i]) <= most_ns);
    }
}

static void unlike_hosts_add_up_in_stored_figures_and_in_the_timeline(void **state)
{
    (void)state;
    const double steps_ns[] = {1, 10.001, 3.3, 10}, hooks_ns[] = {4, 90, 20, 40};
    struct sums expected = {0};
    for (uint32_t rank = 0; rank < 4; rank++) {
        write_rank("job", (struct rank){rank, 4, steps_ns[rank], hooks_ns[rank], 20000, 0});
        NSP_AUTO_FREE char *path = nsp_format("job/rank-%u", rank);
        add_report(&expected, RUN(report, "--json", path));
    }
    assert_same_sums(&expected, RUN(report, "--json", "job"), 30);
    /* Each event is rounded to a joined step. Other hosts' hook costs would add far more. */
    assert_same_sums(&expected, RUN(report, "--json", "job", "--to", "1h"), 4000);
    assert_int_equal(RUN(merge, "job", "-o", "one").status, 0);
    assert_same_sums(&expected, RUN(report, "--json", "one"), 30);
    assert_same_sums(&expected, RUN(report, "--json", "one", "--to", "1h"), 4000);

    struct sums of_two = {0};
    add_report(&of_two, RUN(report, "--json", "job/rank-1"));
    add_report(&of_two, RUN(report, "--json", "job/rank-3"));
    assert_same_sums(&of_two, RUN(report, "--json", "job", "--rank", "1,3-9"), 4000);
}

static void merged_file_reads_as_its_folder_does(void **state)
{
    (void)state;
    write_ranks("same", 3, 3000);
    assert_int_equal(RUN(merge, "same/rank-0", "same/rank-1", "-o", "half").status, 0);
    assert_says(RUN(merge, "half", "same/rank-2", "-o", "one").err, "of 3 traces");
    int (*const views[])(int, char **) = {nsp_command_report, nsp_command_tree, nsp_command_replay};
    for (size_t i = 0; i < NSP_LENGTH(views); i++) {
        NSP_AUTO_FREE char *expected =
            nsp_strdup(run_command(views[i], (char *[]){"view", "--json", "same", NULL}).out);
        assert_says(expected, "\"complete\": true");
        assert_string_equal(run_command(views[i], (char *[]){"view", "--json", "one", NULL}).out,
                            expected);
    }
}

static void threads_are_labelled_told_apart_and_placed_by_their_clock(void **state)
{
    (void)state;
    write_ranks("three", 3, 100);
    json_t *root = parse_json(RUN(info, "--json", "three"));
    json_t *thread = row_named(root, "threads", "rank 2: solver");
    assert_int_equal(integer_at(thread, "pid"), 20000100);
    assert_int_equal(integer_at(thread, "start_ns"), 2000000);
    root = parse_json(RUN(info, "--json", "three", "--thread", "solver", "--rank", "0-1"));
    assert_int_equal(json_array_size(json_object_get(root, "threads")), 2);
    assert_says(RUN(tree, "three", "--rank", "7").err, "no thread of rank 7; it has ranks 0-2");
    const char *const bad[] = {"", "1,", "3-1", "-1", "1-", "a", "1 2"};
    for (size_t i = 0; i < NSP_LENGTH(bad); i++)
        assert_says(RUN(tree, "three", "--rank", (char *)bad[i]).err, "is not a list of ranks");
    json_int_t calls = integer_at(parse_json(RUN(tree, "--json", "three/rank-1")), "calls");
    assert_int_equal(integer_at(parse_json(RUN(tree, "--json", "three", "--rank", "1")), "calls"),
                     calls);
}

static void troubled_ranks_are_named_and_the_rest_opens(void **state)
{
    (void)state;
    write_ranks("bad", 8, 3000);
    write_rank("bad", (struct rank){4, 8, 10, 5, 3000, 139});
    assert_int_equal(unlink("bad/rank-1") | unlink("bad/rank-6") | unlink("bad/rank-7"), 0);
    write_whole("bad/rank-2", "", 0);
    NSP_AUTO_VECTOR struct nsp_bytes bytes = read_whole("bad/rank-3");
    write_whole("bad/rank-3", bytes.items, bytes.count / 2);
    assert_says(RUN(merge, "bad", "-o", "one").err, "ranks 1, 6-7");
    int (*const views[])(int, char **) = {nsp_command_report, nsp_command_tree, nsp_command_replay,
                                          nsp_command_info};
    for (size_t i = 0; i < 2 * NSP_LENGTH(views); i++) {
        struct outcome outcome =
            run_command(views[i / 2], (char *[]){"view", i % 2 ? "bad" : "one", NULL});
        assert_int_equal(outcome.status, 0);
        assert_says(outcome.out, "The files of ranks 1, 6-7 are missing.");
        assert_says(outcome.out,
                    "In rank 2: It is left out, as bad/rank-2 is not a nanospan trace");
        assert_says(outcome.out, "In rank 3: The trace is cut off");
        assert_says(outcome.out, "In rank 4: The program was killed by SIGSEGV.");
    }
}

static void many_troubled_ranks_make_a_short_warning(void **state)
{
    (void)state;
    write_ranks("full", 2, 200);
    for (int rank = 2; rank < 300; rank++) {
        NSP_AUTO_FREE char *path = nsp_format("full/rank-%d", rank);
        write_whole(path, "", 0);
    }
    const char *warning = notice_of(parse_json(RUN(report, "--json", "full")), "corrupt");
    assert_says(warning, "In rank 9: It is left out");
    assert_says(warning, "In ranks 10-299: More is wrong");
    assert_in_range(strlen(warning), 1, 1000);
}

static void damaged_merged_file_never_crashes_a_view(void **state)
{
    (void)state;
    write_ranks("small", 3, 200);
    assert_int_equal(RUN(merge, "small", "-o", "one").status, 0);
    NSP_AUTO_VECTOR struct nsp_bytes bytes = read_whole("one");
    uint64_t seed = 1;
    for (size_t round = 0; round < 60; round++) {
        size_t at = round < 20 ? 12 + 3 * round : test_random(&seed) % bytes.count;
        bytes.items[at] ^= 0x10;
        write_whole("hurt", bytes.items, round % 2 ? at : bytes.count);
        bytes.items[at] ^= 0x10;
        struct outcome outcome = RUN(replay, "--json", "hurt");
        if (outcome.status)
            assert_says(outcome.err, "hurt");
        else
            assert_says(outcome.out, "\"complete\": false");
    }
}

static void no_command_overwrites_a_part(void **state)
{
    (void)state;
    write_ranks("kept", 2, 100);
    assert_int_equal(link("kept/rank-1", "alias"), 0);
    assert_says(RUN(merge, "kept", "-o", "alias").err, "one of the traces to be merged");
    assert_says(RUN(merge, "kept/rank-0", "alias", "-o", "kept/rank-1").err, "one of the traces");
    assert_says(RUN(export, "kept", "--format", "csv", "-o", "kept/rank-0").err, "trace itself");
    assert_says(RUN(merge, "kept", "alias", "-o", "out").err, "alias is named twice");
    write_whole("text", "hello, world", 12);
    assert_says(RUN(merge, "kept", "text", "-o", "out").err, "text is not a nanospan trace");
    assert_int_equal(access("out", F_OK), -1);
    assert_says(RUN(report, ".").err, "no rank-N files");
}

static void more_ranks_open_than_files_may(void **state)
{
    (void)state;
    write_ranks("many", 100, 20);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, limit.rlim_max}), 0);
    assert_says(RUN(merge, "many", "-o", "one").err, "of 100 traces");
    assert_says(RUN(replay, "--json", "many").out, "\"complete\": true");
    assert_says(RUN(tree, "--json", "many").out, "\"complete\": true");
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unlike_hosts_add_up_in_stored_figures_and_in_the_timeline),
        cmocka_unit_test(merged_file_reads_as_its_folder_does),
        cmocka_unit_test(threads_are_labelled_told_apart_and_placed_by_their_clock),
        cmocka_unit_test(troubled_ranks_are_named_and_the_rest_opens),
        cmocka_unit_test(many_troubled_ranks_make_a_short_warning),
        cmocka_unit_test(damaged_merged_file_never_crashes_a_view),
        cmocka_unit_test(no_command_overwrites_a_part),
        cmocka_unit_test(more_ranks_open_than_files_may),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_full_scratch);
}
