/* Random samples, written and read back, against a naive model of them. */
#include "analysis/recording/recording_samples.h"
#include "base/map.h"
#include "scratch.h"
#include "trace/format.h"
#include "views.h"

enum {
    FUNCTIONS = 9,
    MISSING = FUNCTIONS, /* The model's number for the missing callers. */
    LINES = 4,
    FRAMES = 40,
    THREADS = 3,
    DEEPEST = 12,
    MOST_LEVELS = 3,
    PERIOD_NS = 1000000,
    STEP_NS = 10,
};

struct frame {
    uint32_t number, count;
    uint32_t functions[MOST_LEVELS], lines[MOST_LEVELS]; /* Innermost first. */
};

struct sample {
    uint64_t ns, weight_ns;
    uint32_t thread, depth, frames[DEEPEST];
    bool truncated, off_cpu;
};

struct model {
    struct frame frames[FRAMES];
    struct NSP_VECTOR(struct sample) samples;
};

static const char *const names[] = {"f0", "f1", "f2", "f3", "f4",
                                    "f5", "f6", "f7", "f8", "(missing callers)"};

static void describe(struct nsp_sample_writer *writer, const struct frame *frame, bool whole)
{
    struct nsp_frame_level levels[MOST_LEVELS];
    for (size_t i = 0; i < frame->count; i++)
        levels[i] = (struct nsp_frame_level){.symbol = names[frame->functions[i]],
                                             .file = whole ? "/src/a.c" : NULL,
                                             .line = whole ? frame->lines[i] : 0};
    size_t count = whole ? frame->count : 1;
    nsp_samples_describe(
        writer, frame->number,
        &(struct nsp_frame_description){.module = nsp_samples_module(writer, "/bin/a", "ab"),
                                        .address = 0x1000 + frame->number,
                                        .entry = 0x100 + frame->functions[frame->count - 1],
                                        .levels = levels + frame->count - count,
                                        .level_count = count});
}

static struct sample next_sample(const struct model *model, uint64_t *seed)
{
    struct sample sample = {0};
    if (model->samples.count && test_random(seed) % 8)
        sample = model->samples.items[test_random(seed) % model->samples.count];
    sample.thread = test_random(seed) % THREADS;
    sample.ns = (model->samples.count + test_random(seed) % 5) * PERIOD_NS;
    sample.off_cpu = test_random(seed) % 7 == 0;
    sample.weight_ns = sample.off_cpu ? 1 + test_random(seed) % 5000 : PERIOD_NS;
    sample.truncated ^= test_random(seed) % 20 == 0;
    sample.depth -= (uint32_t)(test_random(seed) % (sample.depth + 1) / 2);
    while (!sample.depth || (sample.depth < DEEPEST && test_random(seed) % 2))
        sample.frames[sample.depth++] = test_random(seed) % FRAMES;
    return sample;
}

static struct model write_model(uint64_t seed, size_t count, struct nsp_keeping keep)
{
    struct nsp_recording_options options = script_options(0);
    options.keep = keep;
    struct nsp_recording *recording = NULL;
    assert_ok(nsp_recording_create(&options, &recording));
    struct nsp_sample_writer *writer = nsp_recording_begin_samples(
        recording, &(struct nsp_sampling){"cpu-clock", PERIOD_NS, true});
    struct model model = {0};
    for (struct frame *frame = model.frames; frame < model.frames + FRAMES; frame++) {
        frame->number = nsp_samples_add_frame(writer);
        frame->count = 1 + test_random(&seed) % MOST_LEVELS;
        for (size_t i = 0; i < frame->count; i++) {
            frame->functions[i] = test_random(&seed) % FUNCTIONS;
            frame->lines[i] = 1 + test_random(&seed) % LINES;
        }
        describe(writer, frame, false);
    }
    for (uint32_t i = 0; i < THREADS; i++)
        assert_int_equal(nsp_samples_add_thread(writer, 100, 100 + i, "worker"), i);
    while (model.samples.count < count) {
        struct sample sample = next_sample(&model, &seed);
        NSP_PUSH(&model.samples, sample);
        uint32_t frames[DEEPEST];
        for (size_t i = 0; i < sample.depth; i++)
            frames[sample.depth - 1 - i] = model.frames[sample.frames[i]].number;
        nsp_samples_add(writer, &(struct nsp_sample){sample.thread, sample.ns / STEP_NS,
                                                     sample.weight_ns, sample.off_cpu,
                                                     sample.truncated, frames, sample.depth});
        if (test_random(&seed) % 300 == 0)
            nsp_recording_anchor(recording, 0, 0);
    }
    for (size_t i = 0; i < FRAMES; i++)
        describe(writer, &model.frames[i], true);
    assert_ok(nsp_recording_finish(recording, 0, &(struct nsp_recording_totals){0}));
    return model;
}

struct filter {
    char *words[4];
    int thread, hidden, root; /* Each is -1 for none. */
    size_t depth;
    uint64_t from_ns, to_ns;
};

struct path {
    uint32_t functions[DEEPEST * MOST_LEVELS + 1];
    size_t count;
    uint32_t line; /* 0 if the innermost function is hidden. */
};

static struct path path_of(const struct model *model, const struct sample *sample,
                           const struct filter *filter)
{
    struct path all = {{MISSING}, sample->truncated, 0}, shown = {0};
    if ((filter->thread >= 0 && (int)sample->thread != filter->thread) ||
        sample->ns < filter->from_ns || (filter->to_ns && sample->ns >= filter->to_ns))
        return shown;
    for (size_t i = 0; i < sample->depth; i++)
        for (size_t level = model->frames[sample->frames[i]].count; level-- > 0;)
            all.functions[all.count++] = model->frames[sample->frames[i]].functions[level];
    bool rooted = filter->root < 0;
    for (size_t i = 0; i < all.count; i++) {
        rooted |= (int)all.functions[i] == filter->root;
        if (!rooted || (int)all.functions[i] == filter->hidden ||
            (filter->depth && shown.count == filter->depth))
            continue;
        shown.functions[shown.count++] = all.functions[i];
        if (i + 1 == all.count)
            shown.line = model->frames[sample->frames[sample->depth - 1]].lines[0];
    }
    return shown;
}

struct sums {
    json_int_t total, self, total_ns, self_ns, off_cpu_ns, lines[LINES + 1];
};

static void check_report(const struct model *model, const struct filter *filter)
{
    struct sums sums[FUNCTIONS + 1] = {0};
    json_int_t count = 0, truncated = 0;
    NSP_EACH (sample, &model->samples) {
        struct path path = path_of(model, sample, filter);
        truncated += sample->truncated;
        if (!path.count)
            continue;
        count++;
        json_int_t ns = (json_int_t)sample->weight_ns;
        bool seen[FUNCTIONS + 1] = {0};
        for (size_t i = 0; i < path.count; i++)
            seen[path.functions[i]] = true;
        for (size_t i = 0; i <= FUNCTIONS; i++) {
            sums[i].total += seen[i];
            sums[i].total_ns += seen[i] * ns;
            sums[i].off_cpu_ns += seen[i] && sample->off_cpu ? ns : 0;
        }
        struct sums *own = &sums[path.functions[path.count - 1]];
        own->self++;
        own->self_ns += ns;
        own->lines[path.line]++;
    }
    char *const *words = filter->words;
    json_t *root =
        parse_json(RUN(report, "--json", "--by", "line", words[0], words[1], words[2], words[3]));
    assert_int_equal(integer_at(root, "samples"), count);
    assert_int_equal(integer_at(root, "truncated_stacks"), truncated);
    size_t rows = 0, index = 0;
    json_t *row = NULL;
    json_array_foreach(json_object_get(root, "lines"), index, row)
    {
        assert_string_equal(string_at(row, "file"), "/src/a.c");
        sums[string_at(row, "function")[1] - '0'].lines[integer_at(row, "line")] -=
            integer_at(row, "self_samples");
    }
    for (size_t i = 0; i <= FUNCTIONS; i++) {
        for (size_t line = 1; line <= LINES; line++)
            assert_int_equal(sums[i].lines[line], 0);
        if (!sums[i].total)
            continue;
        rows++;
        row = row_named(root, "functions", names[i]);
        assert_null_at(row, "calls");
        assert_int_equal(integer_at(row, "samples"), sums[i].total);
        assert_int_equal(integer_at(row, "self_samples"), sums[i].self);
        assert_int_equal(integer_at(row, "total_ns"), sums[i].total_ns);
        assert_int_equal(integer_at(row, "self_ns"), sums[i].self_ns);
        assert_int_equal(integer_at(row, "off_cpu_ns"), sums[i].off_cpu_ns);
    }
    assert_int_equal(json_array_size(json_object_get(root, "functions")), rows);
}

static uint64_t extend(uint64_t key, const char *name)
{
    return key * 1000003 + nsp_map_key_of(name);
}

static void check_tree(const struct model *model, const struct filter *filter, bool per_thread)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map totals = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map selves = {0};
    NSP_EACH (sample, &model->samples) {
        struct path path = path_of(model, sample, filter);
        uint64_t key = per_thread ? 100 + sample->thread : 0;
        for (size_t i = 0; i < path.count; i++) {
            key = extend(key, names[path.functions[i]]);
            nsp_map_put(&totals, key, nsp_map_get(&totals, key) + 1);
        }
        if (path.count)
            nsp_map_put(&selves, key, nsp_map_get(&selves, key) + 1);
    }
    char *const *words = filter->words;
    json_t *nodes =
        json_object_get(parse_json(RUN(tree, "--json", per_thread ? "--per-thread" : "--all",
                                       words[0], words[1], words[2], words[3])),
                        "nodes");
    assert_int_equal(json_array_size(nodes), totals.count);
    NSP_AUTO_FREE uint64_t *keys = nsp_alloc(totals.count, sizeof *keys);
    for (size_t i = 0; i < totals.count; i++) {
        json_t *node = json_array_get(nodes, i), *parent = json_object_get(node, "parent");
        uint64_t above = json_is_integer(parent) ? keys[json_integer_value(parent)]
                         : per_thread            ? (uint64_t)integer_at(node, "tid")
                                                 : 0;
        keys[i] = extend(above, string_at(node, "name"));
        assert_int_equal(integer_at(node, "samples"), nsp_map_get(&totals, keys[i]));
        assert_int_equal(integer_at(node, "self_samples"), nsp_map_get(&selves, keys[i]));
    }
}

static const struct filter everything = {.thread = -1, .hidden = -1, .root = -1};

static void views_match_the_model_under_every_filter(void **state)
{
    (void)state;
    const struct filter filters[] = {
        everything,
        {{"--thread", "101"}, 1, -1, -1, 0, 0, 0},
        {{"-x", "f2"}, -1, 2, -1, 0, 0, 0},
        {{"--under", "f3", "--depth", "4"}, -1, -1, 3, 4, 0, 0},
        {{"--from", "100ms", "--to", "250ms"}, -1, -1, -1, 0, 100000000, 250000000},
    };
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct model model = write_model(seed, 400, (struct nsp_keeping){0});
        for (size_t i = 0; i < NSP_LENGTH(filters); i++) {
            check_report(&model, &filters[i]);
            check_tree(&model, &filters[i], (seed + i) % 2);
        }
        NSP_RELEASE(&model.samples);
    }
}

static void a_profile_keeps_the_figures_without_the_times(void **state)
{
    (void)state;
    struct model model = write_model(7, 1000, (struct nsp_keeping){.profile = true});
    check_report(&model, &everything);
    check_tree(&model, &everything, true);
    assert_says(RUN(report, "--from", "1ms").err, "--profile");
    NSP_RELEASE(&model.samples);
}

static void the_size_limit_drops_times_and_then_callers_but_no_sample(void **state)
{
    (void)state;
    enum {
        COUNT = 100000,
        LIMIT = 128 << 10
    };
    struct model model = write_model(8, COUNT, (struct nsp_keeping){.max_size = LIMIT});
    struct stat status;
    assert_int_equal(stat(NSP_DEFAULT_TRACE, &status), 0);
    assert_in_range(status.st_size, LIMIT / 2, LIMIT);
    json_int_t selves[FUNCTIONS] = {0};
    NSP_EACH (sample, &model.samples)
        selves[model.frames[sample->frames[sample->depth - 1]].functions[0]]++;
    json_t *root = parse_json(RUN(report, "--json"));
    for (size_t i = 0; i < FUNCTIONS; i++)
        assert_int_equal(integer_at(row_named(root, "functions", names[i]), "self_samples"),
                         selves[i]);
    assert_says(notice_of(root, "incomplete"), "size limit");
    assert_says(notice_of(parse_json(RUN(report, "--json", "--from", "1ms")), "timeline_stopped"),
                "kept no time");
    NSP_RELEASE(&model.samples);
}

static void check_cut_off(struct nsp_keeping keep)
{
    struct model model = write_model(9, 3000, keep);
    NSP_AUTO_VECTOR struct nsp_bytes file = read_whole(NSP_DEFAULT_TRACE);
    write_whole(NSP_DEFAULT_TRACE, file.items, file.count / 2);
    json_t *root = parse_json(RUN(report, "--json"));
    assert_non_null(notice_of(root, "cut_off"));
    json_int_t count = integer_at(root, "samples"), selves[FUNCTIONS] = {0};
    assert_in_range(count, 1, 2999);
    for (const struct sample *sample = model.samples.items; count--; sample++) {
        const struct frame *frame = &model.frames[sample->frames[sample->depth - 1]];
        selves[frame->functions[frame->count - 1]]++;
    }
    for (size_t i = 0; i < FUNCTIONS; i++)
        if (selves[i])
            assert_int_equal(integer_at(row_named(root, "functions", names[i]), "self_samples"),
                             selves[i]);
    NSP_RELEASE(&model.samples);
}

static void a_cut_off_file_has_its_first_samples_with_their_names(void **state)
{
    (void)state;
    check_cut_off((struct nsp_keeping){0});
    check_cut_off((struct nsp_keeping){.profile = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_match_the_model_under_every_filter),
        cmocka_unit_test(a_profile_keeps_the_figures_without_the_times),
        cmocka_unit_test(the_size_limit_drops_times_and_then_callers_but_no_sample),
        cmocka_unit_test(a_cut_off_file_has_its_first_samples_with_their_names),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
