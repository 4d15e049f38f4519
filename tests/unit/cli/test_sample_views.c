#include <math.h>

#include "analysis/recording/recording_samples.h"
#include "scratch.h"
#include "trace/file.h"
#include "trace/writer.h"
#include "views.h"

#define PERIOD_NS 1000000

struct sampled {
    struct script script;
    struct nsp_sample_writer *writer;
    uint32_t module, thread;
    uint64_t step;
};

static struct sampled begin(const char *path, struct nsp_sampling sampling)
{
    struct nsp_recording_options options = script_options(0);
    options.path = path;
    struct sampled trace = {0};
    assert_ok(nsp_recording_create(&options, &trace.script.recording));
    trace.writer = nsp_recording_begin_samples(trace.script.recording, &sampling);
    trace.module = nsp_samples_module(trace.writer, "/bin/app", "ab12");
    trace.thread = nsp_samples_add_thread(trace.writer, 100, 100, "app");
    return trace;
}

static struct sampled begin_usual(const char *path)
{
    return begin(path, (struct nsp_sampling){"cpu-clock", PERIOD_NS, false});
}

static uint32_t add_frame(struct sampled *trace, struct nsp_frame_description description,
                          struct nsp_frame_level inner, struct nsp_frame_level outer)
{
    uint32_t frame = nsp_samples_add_frame(trace->writer);
    description.module = trace->module;
    description.levels = (struct nsp_frame_level[]){inner, outer};
    description.level_count = !!inner.symbol + !!outer.symbol;
    nsp_samples_describe(trace->writer, frame, &description);
    return frame;
}

#define AT(function, number)                                                                       \
    ((struct nsp_frame_level){.symbol = (function), .file = "/src/app.c", .line = (number)})
#define NONE ((struct nsp_frame_level){0})

static uint32_t plain_frame(struct sampled *trace, const char *symbol)
{
    return add_frame(trace, (struct nsp_frame_description){0}, AT(symbol, 1), NONE);
}

/* `caller` may be 0 for none. */
static void add(struct sampled *trace, size_t count, uint32_t frame, uint32_t caller)
{
    for (; count; count--)
        nsp_samples_add(trace->writer, &(struct nsp_sample){.thread = trace->thread,
                                                            .step = trace->step += PERIOD_NS / 10,
                                                            .frames = (uint32_t[]){frame, caller},
                                                            .depth = !!frame + !!caller});
}

static void end(struct sampled *trace)
{
    assert_ok(nsp_recording_finish(trace->script.recording, 0, &(struct nsp_recording_totals){0}));
}

/* main calls work, which has mix inlined. Of its compiled code's 100 samples, 70 are in mix. It has
 * 10 more as bytecode, and 5 in a second compilation at the same address whose bytes are not kept.
 */
static struct sampled begin_work(const char *path)
{
    static const uint8_t code[] = {0x31, 0xc0, 0x01, 0xf8, 0xf7, 0xf1, 0xc3};
    struct sampled trace = begin_usual(path);
    struct nsp_frame_description at = {.kind = NSP_FRAME_GENERATED, .address = 0x5000};
    uint32_t kept = at.code = nsp_samples_add_code(trace.writer, 0x5000, sizeof code);
    uint32_t caller = plain_frame(&trace, "main");
    add(&trace, 30, add_frame(&trace, at, AT("work", 20), NONE), caller);
    at.address = 0x5004;
    add(&trace, 70, add_frame(&trace, at, AT("mix", 7), AT("work", 21)), caller);
    at.address = 0x5006;
    add_frame(&trace, at, AT("work", 22), NONE);
    at.code = nsp_samples_add_code(trace.writer, 0x5000, 1 << 30);
    add(&trace, 5, add_frame(&trace, at, AT("work", 23), NONE), caller);
    struct nsp_frame_description interpreted = {.kind = NSP_FRAME_INTERPRETED};
    add(&trace, 10, add_frame(&trace, interpreted, AT("work", 20), NONE), caller);
    assert_true(nsp_samples_wants_code(trace.writer, kept));
    assert_false(nsp_samples_wants_code(trace.writer, at.code));
    nsp_samples_put_code(trace.writer, kept, code);
    return trace;
}

static void write_work(void)
{
    struct sampled trace = begin_work(NSP_DEFAULT_TRACE);
    end(&trace);
}

static void a_function_is_one_row_however_it_ran_and_is_marked(void **state)
{
    (void)state;
    write_work();
    const char *out = RUN(report, "--width", "0").out;
    assert_says(out, "115 samples in 1 thread");
    assert_says(line_with(out, " mix "), "70 +-17 70 +-17 i mix");
    assert_says(line_with(out, " work "), "45 +-14 115 +-22 b work");
    assert_lacks(out, "calls");
    assert_says(line_with(RUN(tree).out, "mix"), " i `-mix");
    assert_says(line_with(RUN(tree, "--inverted").out, "mix"), " i mix");
    assert_says(line_with(RUN(report, "--by", "line").out, "app.c:20"), "40 app.c:20 work");
    assert_says(line_with(RUN(report, "--measure", "time").out, " mix "), "70.0 ms +-17ms");
    json_t *row = row_named(parse_json(RUN(report, "--json", "-f", "work")), "functions", "work");
    assert_int_equal(integer_at(row_named(row, "callers", "main"), "samples"), 115);
    assert_int_equal(integer_at(row_named(row, "callees", "mix"), "samples"), 70);
    row = row_named(parse_json(RUN(report, "--json", "--by", "module")), "modules", "app");
    assert_int_equal(integer_at(row, "samples"), 115);
}

static void annotate_lists_each_piece_of_code(void **state)
{
    (void)state;
    write_work();
    const char *out = RUN(annotate, "work").out;
    assert_says(line_with(out, "Interpreted"), "10 Interpreted");
    assert_says(line_with(out, "xorl"), "30 5000 xorl %eax, %eax");
    assert_string_equal(line_with(out, "addl"), "5002 addl %edi, %eax");
    assert_says(out, "app.c:7  [inlined mix]");
    assert_says(line_with(out, "divl"), "70 5004 divl %ecx");
    assert_says(out, "app.c:22");
    assert_says(line_with(out, "lacks this code"), "5 Compiled at run time");
    out = RUN(annotate, "mix").out;
    assert_says(line_with(out, "Inlined into"), "70 Inlined into work");
    assert_lacks(out, "xorl");
    assert_says(RUN(annotate, "main").out, "No instruction of that function has a sample");
    json_t *row = row_named(parse_json(RUN(annotate, "work", "--json")), "functions", "work");
    assert_int_equal(json_array_size(json_object_get(row, "code")), 6);
}

static void namesakes_stay_apart_and_copies_do_not(void **state)
{
    (void)state;
    struct sampled trace = begin_usual(NSP_DEFAULT_TRACE);
    const struct {
        uint64_t entry;
        const char *file;
        uint32_t line;
        size_t samples;
    } frames[] = {{0x10, NULL, 0, 1}, {0x10, "a.c", 5, 2}, {0, "a.c", 5, 4},  {0x20, "b.c", 5, 8},
                  {0, "c.js", 1, 16}, {0, "c.js", 9, 32},  {0, "c.js", 9, 64}};
    for (size_t i = 0; i < NSP_LENGTH(frames); i++)
        add(&trace, frames[i].samples,
            add_frame(&trace, (struct nsp_frame_description){.entry = frames[i].entry},
                      (struct nsp_frame_level){.symbol = "get",
                                               .defined_in = frames[i].file,
                                               .defined_at = frames[i].line},
                      NONE),
            0);
    end(&trace);
    json_t *rows = json_object_get(parse_json(RUN(report, "--json")), "functions");
    static const json_int_t wanted[] = {96, 16, 8, 7};
    assert_int_equal(json_array_size(rows), NSP_LENGTH(wanted));
    for (size_t i = 0; i < NSP_LENGTH(wanted); i++)
        assert_int_equal(integer_at(json_array_get(rows, i), "samples"), wanted[i]);
}

static void what_has_no_name_is_unknown(void **state)
{
    (void)state;
    struct sampled trace = begin_usual(NSP_DEFAULT_TRACE);
    add(&trace, 1, 0, 0);
    add(&trace, 2, nsp_samples_add_frame(trace.writer), 0);
    add(&trace, 4, add_frame(&trace, (struct nsp_frame_description){0}, NONE, NONE), 0);
    end(&trace);
    const char *out = RUN(report).out;
    assert_says(line_with(out, "[unknown]"), "3 +-4 (unknown)");
    assert_says(line_with(out, "(unknown)"), "4 +-4 (unknown) [app]");
}

static void losses_are_said_in_every_view(void **state)
{
    (void)state;
    struct sampled trace = begin_work(NSP_DEFAULT_TRACE);
    nsp_samples_add_losses(trace.writer, (struct nsp_sample_losses){3, 1, 2000000});
    nsp_recording_anchor(trace.script.recording, 0, 0);
    nsp_samples_add_losses(trace.writer, (struct nsp_sample_losses){1, 1, 0});
    nsp_samples_add(trace.writer, &(struct nsp_sample){.truncated = true});
    end(&trace);
    const struct {
        int (*command)(int, char **);
        char *words[6];
    } views[] = {{nsp_command_report, {"report", "--width", "0"}},
                 {nsp_command_report, {"report", "--by", "line", "--width", "0"}},
                 {nsp_command_tree, {"tree", "--width", "0"}},
                 {nsp_command_info, {"info", "--width", "0"}},
                 {nsp_command_annotate, {"annotate", "work", "--width", "0"}},
                 {nsp_command_diff, {"diff", NSP_DEFAULT_TRACE, NSP_DEFAULT_TRACE, "--width", "0"}},
                 {nsp_command_export, {"export", "--format", "folded"}}};
    for (size_t i = 0; i < NSP_LENGTH(views); i++) {
        char *words[6];
        memcpy(words, views[i].words, sizeof words);
        struct outcome outcome = run_command(views[i].command, words);
        NSP_AUTO_FREE char *text = nsp_format("%s%s", outcome.out, outcome.err);
        assert_says(text, "Lost 4 samples (3.3%)");
        assert_says(text, "throttled the sampling 2 times, for 2.00 ms");
        assert_says(text, "1 stack (0.9%) is truncated");
        assert_says(text, "sampling error");
    }
}

static void views_of_calls_name_those_of_samples(void **state)
{
    (void)state;
    write_work();
    assert_says(RUN(replay).err, "holds only samples");
    assert_says(RUN(txn).err, "use report, tree or annotate");
    assert_says(RUN(explain, "work").err, "holds only samples");
    assert_says(RUN(dump).err, "annotate shows");
    assert_says(RUN(export, "--format", "folded", "--weight", "calls").err, "holds only samples");
    assert_says(RUN(report, "--sort", "p99").err, "samples have no p99");
    assert_says(RUN(report, "-t", "1ms").err, "--min-time chooses calls");
    write_sample();
    assert_says(RUN(report, "--samples").err, "holds no samples");
}

static void samples_of_other_events_have_no_times(void **state)
{
    (void)state;
    struct sampled trace = begin(NSP_DEFAULT_TRACE, (struct nsp_sampling){"page-faults", 0, false});
    add(&trace, 9, plain_frame(&trace, "touch"), 0);
    end(&trace);
    assert_null_at(row_named(parse_json(RUN(report, "--json")), "functions", "touch"), "total_ns");
    assert_says(RUN(report, "--measure", "time").err, "stand for no time");
    assert_string_equal(RUN(export, "--format", "folded").out, "touch 9\n");
}

static void a_wait_weighs_its_length_and_is_cut_by_a_range(void **state)
{
    (void)state;
    struct sampled trace =
        begin(NSP_DEFAULT_TRACE, (struct nsp_sampling){"cpu-clock", PERIOD_NS, true});
    add(&trace, 10, plain_frame(&trace, "spin"), 0);
    nsp_samples_add(trace.writer,
                    &(struct nsp_sample){.step = 2000000,
                                         .weight_ns = 500000000,
                                         .off_cpu = true,
                                         .frames = (uint32_t[]){plain_frame(&trace, "nap")},
                                         .depth = 1});
    end(&trace);
    assert_string_equal(RUN(export, "--format", "folded").out, "nap 500000000\nspin 10000000\n");
    assert_string_equal(RUN(export, "--format", "folded", "--measure", "samples").out,
                        "spin 10\nnap 1\n");
    assert_string_equal(RUN(export, "--format", "folded", "--from", "100ms", "--to", "300ms").out,
                        "nap 200000000\n");
}

static void calls_and_samples_share_their_rows(void **state)
{
    (void)state;
    struct sampled trace = {.script = script_sample(0)};
    trace.writer = nsp_recording_begin_samples(
        trace.script.recording, &(struct nsp_sampling){"cpu-clock", PERIOD_NS, false});
    trace.module = nsp_samples_module(trace.writer, "/opt/app", "abcd");
    trace.thread = nsp_samples_add_thread(trace.writer, 7, 8, "untraced");
    add(&trace, 6, plain_frame(&trace, "helper"), plain_frame(&trace, "work"));
    script_end(&trace.script, 0);
    json_t *root = parse_json(RUN(report, "--json"));
    assert_int_equal(integer_at(row_named(root, "functions", "work"), "calls"), 2);
    assert_int_equal(integer_at(row_named(root, "functions", "work"), "samples"), 6);
    assert_int_equal(integer_at(row_named(root, "functions", "main"), "samples"), 0);
    assert_null_at(row_named(root, "functions", "helper"), "calls");
    assert_null_at(row_named(root, "functions", "helper"), "self_ns");
    assert_says(RUN(report).out, "helper");
    assert_says(RUN(report, "--depth", "1", "-f", "main").out, "main");
    assert_lacks(RUN(tree).out, "helper");
    assert_says(RUN(tree).out, "--samples");
    assert_says(RUN(tree, "--samples").out, "helper");
    assert_says(RUN(report, "--by", "line").out, "app.c:1");
    assert_says(RUN(info).out, "untraced");
    assert_says(RUN(replay).out, "work");
}

static void ranks_add_up(void **state)
{
    (void)state;
    assert_int_equal(mkdir("job", 0700), 0);
    for (uint32_t rank = 0; rank < 3; rank++) {
        NSP_AUTO_FREE char *path = nsp_format("job/rank-%u", rank);
        struct sampled trace = begin_work(path);
        add(&trace, rank, plain_frame(&trace, "extra"), 0);
        nsp_samples_add_losses(trace.writer, (struct nsp_sample_losses){.lost = 1});
        end(&trace);
    }
    assert_int_equal(RUN(merge, "job", "-o", "merged").status, 0);
    for (char *const *path = (char *[]){"job", "merged", NULL}; *path; path++) {
        json_t *root = parse_json(RUN(report, "--json", "--by", "line", *path));
        assert_int_equal(integer_at(root, "lost_samples"), 3);
        assert_int_equal(integer_at(row_named(root, "functions", "work"), "samples"), 3 * 115);
        assert_int_equal(json_array_size(json_object_get(root, "lines")), 4);
        root = parse_json(RUN(report, "--json", "--rank", "2", *path));
        assert_int_equal(integer_at(root, "samples"), 117);
        root = parse_json(RUN(report, "--json", "--by", "thread", *path));
        assert_int_equal(integer_at(row_named(root, "threads", "rank 1: app"), "samples"), 116);
    }
}

enum {
    SHARERS = 60
};

/* A function's share falls with its number, as in real programs. The first has `more` besides. */
static void write_run(const char *path, uint64_t seed, uint64_t period_ns, size_t more)
{
    struct sampled trace = begin(path, (struct nsp_sampling){"cpu-clock", period_ns, false});
    uint32_t frames[SHARERS];
    for (size_t i = 0; i < SHARERS; i++) {
        NSP_AUTO_FREE char *name = nsp_format("f%zu", i);
        frames[i] = plain_frame(&trace, name);
    }
    for (uint64_t ns = 0; ns < 3000000000; ns += period_ns)
        add(&trace, 1,
            frames[(size_t)pow(SHARERS, (double)(test_random(&seed) % 1000000) / 1e6) - 1], 0);
    add(&trace, more, frames[0], 0);
    end(&trace);
}

static void diff_tells_a_change_from_the_luck_of_sampling(void **state)
{
    (void)state;
    write_run("old", 1, PERIOD_NS, 0);
    for (uint64_t seed = 2; seed < 30; seed++) {
        write_run("new", seed, seed % 2 ? PERIOD_NS : 4 * PERIOD_NS, 0);
        assert_says(RUN(diff, "old", "new", "--by", seed % 3 ? "function" : "path").out,
                    "No real change");
    }
    write_run("new", 30, PERIOD_NS, 400);
    struct outcome outcome = RUN(diff, "old", "new", "--fail-above", "5%");
    assert_int_equal(outcome.status, 3);
    assert_says(line_with(outcome.out, " f0"), "slower");
    assert_says(outcome.out, "Functions: 1 slower");
    write_sample();
    assert_says(RUN(diff, "old", NSP_DEFAULT_TRACE).err, "record both the same way");
}

static void write_flat_run(const char *path, size_t each)
{
    struct sampled trace = begin_usual(path);
    for (size_t i = 0; i < SHARERS; i++) {
        NSP_AUTO_FREE char *name = nsp_format("f%zu", i);
        add(&trace, each, plain_frame(&trace, name), 0);
    }
    end(&trace);
}

static void diff_sees_a_change_that_is_spread_too_thin_for_any_row(void **state)
{
    (void)state;
    write_flat_run("old", 10);
    write_flat_run("new", 20);
    struct outcome outcome = RUN(diff, "old", "new", "--fail-above", "5%");
    assert_int_equal(outcome.status, 3);
    assert_says(outcome.out, "The whole run is slower: +600 ms (+100%)");
    assert_says(outcome.out, "60 the same");
    assert_int_equal(RUN(diff, "new", "old", "--fail-above", "5%").status, 0);
    write_flat_run("new", 12);
    assert_says(RUN(diff, "old", "new", "--fail-above", "5%").out,
                "Undecided at --fail-above 5%: the whole run +20%");
}

/* Copies the trace with a byte of its samples or frames changed, under a checksum that holds. */
static void write_mutant(uint64_t *seed)
{
    struct nsp_trace_file *file = NULL;
    struct nsp_writer *writer = NULL;
    assert_ok(nsp_trace_file_open("sound", &file));
    assert_ok(nsp_writer_create(NSP_DEFAULT_TRACE, &writer));
    uint32_t victim = test_random(seed) % 2 ? NSP_CHUNK_FRAMES : NSP_CHUNK_SAMPLES;
    struct nsp_chunk chunk = {0};
    for (uint64_t at = NSP_TRACE_HEADER_SIZE; chunk.type != NSP_CHUNK_INDEX; at = chunk.next) {
        assert_ok(nsp_trace_file_read(file, at, NSP_ANY_CHUNK, &chunk));
        struct nsp_bytes bytes[NSP_MAX_BLOCKS] = {0};
        struct nsp_block blocks[NSP_MAX_BLOCKS];
        for (size_t i = 0; i < NSP_MAX_BLOCKS; i++) {
            nsp_put_bytes(&bytes[i], chunk.blocks[i].data, chunk.blocks[i].size);
            blocks[i] = (struct nsp_block){&bytes[i], NSP_PACK_REPEATS};
        }
        struct nsp_bytes *changed = &bytes[test_random(seed) % NSP_MAX_BLOCKS];
        if (chunk.type == victim && changed->items)
            changed->items[test_random(seed) % changed->count] ^= 1 << test_random(seed) % 8;
        if (chunk.type != NSP_CHUNK_INDEX)
            nsp_writer_put(writer, (struct nsp_chunk_entry){.type = chunk.type}, blocks,
                           NSP_MAX_BLOCKS, NSP_NO_LIMIT);
        for (size_t i = 0; i < NSP_MAX_BLOCKS; i++)
            NSP_RELEASE(&bytes[i]);
    }
    assert_ok(nsp_writer_finish(writer, &(uint64_t){0}));
    nsp_trace_file_close(file);
}

static void invalid_chunks_give_what_is_whole_and_a_warning(void **state)
{
    (void)state;
    struct sampled trace = begin_work("sound");
    end(&trace);
    size_t noticed = 0;
    for (uint64_t seed = 1, round = 0; round < 200; round++) {
        write_mutant(&seed);
        json_t *root = parse_json(RUN(report, "--json", "--by", "line"));
        noticed += notice_of(root, "corrupt") != NULL;
        assert_int_equal(json_is_true(json_object_get(root, "complete")),
                         !notice_of(root, "corrupt"));
        assert_int_equal(RUN(tree, "--inverted", "--per-thread").status, 0);
        assert_in_range(RUN(annotate, "*").status, 0, 1);
        char *formats[] = {"pprof", "perfetto", "csv", "chrome"};
        assert_in_range(RUN(export, "--format", formats[round % 4], "-o", "out").status, 0, 1);
    }
    assert_in_range(noticed, 40, 199);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_is_one_row_however_it_ran_and_is_marked),
        cmocka_unit_test(annotate_lists_each_piece_of_code),
        cmocka_unit_test(namesakes_stay_apart_and_copies_do_not),
        cmocka_unit_test(what_has_no_name_is_unknown),
        cmocka_unit_test(losses_are_said_in_every_view),
        cmocka_unit_test(views_of_calls_name_those_of_samples),
        cmocka_unit_test(samples_of_other_events_have_no_times),
        cmocka_unit_test(a_wait_weighs_its_length_and_is_cut_by_a_range),
        cmocka_unit_test(calls_and_samples_share_their_rows),
        cmocka_unit_test(ranks_add_up),
        cmocka_unit_test(diff_tells_a_change_from_the_luck_of_sampling),
        cmocka_unit_test(diff_sees_a_change_that_is_spread_too_thin_for_any_row),
        cmocka_unit_test(invalid_chunks_give_what_is_whole_and_a_warning),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_full_scratch);
}
