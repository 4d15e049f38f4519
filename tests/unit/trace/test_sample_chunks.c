#include <inttypes.h>

#include "random_events.h"
#include "scratch.h"
#include "trace/frame_chunk.h"
#include "trace/sample_chunk.h"

enum {
    CHUNKS = 6,
    PER_CHUNK = 300,
    ALL = CHUNKS * PER_CHUNK
};

/* Mostly small, and now and then of any size. */
static uint64_t any_number(uint64_t *seed)
{
    return test_random(seed) >> (test_random(seed) % 4 ? 54 : test_random(seed) % 64);
}

static struct nsp_chunk chunk_of(const struct nsp_block *blocks, size_t count)
{
    struct nsp_chunk chunk = {0};
    for (size_t i = 0; i < count; i++)
        chunk.blocks[i] = nsp_reader_over(blocks[i].bytes->items, blocks[i].bytes->count);
    return chunk;
}

/* Returns the size of the chunk's strings. */
static size_t pass_frames(struct nsp_frame_encoder *encoder, struct nsp_sampled_frames *read)
{
    struct nsp_block blocks[NSP_FRAME_BLOCKS];
    nsp_frame_encoder_finish(encoder, blocks);
    struct nsp_chunk chunk = chunk_of(blocks, NSP_FRAME_BLOCKS);
    assert_ok(nsp_sampled_frames_read(read, &chunk));
    nsp_frame_encoder_clear(encoder);
    return chunk.blocks[0].size;
}

struct described {
    uint64_t start, entry, address;
    uint32_t code;
    char symbol[40];
};

static struct described describe_any(struct nsp_frame_encoder *encoder, uint64_t *seed,
                                     const struct described *before, uint32_t frame)
{
    struct described made = *before;
    if (test_random(seed) % 2) {
        made.start = any_number(seed) << test_random(seed) % 2 * 4;
        made.code = test_random(seed) % 8 ? nsp_frame_put_code(encoder, made.start) : 0;
    }
    made.entry = test_random(seed) % 4 ? made.start : any_number(seed) * (test_random(seed) % 2);
    made.address = made.start + any_number(seed);
    /* Only the first can be made from the entry. */
    const char *prefixes[] = {"sub_", "sub_0", "_Z"};
    snprintf(made.symbol, sizeof made.symbol, "%s%" PRIx64, prefixes[test_random(seed) % 3],
             made.entry + (test_random(seed) % 8 == 0));
    struct nsp_frame_level levels[] = {{.symbol = "inner", .file = "a.h", .line = frame},
                                       {made.symbol, "a.c", 7, "b.c", frame % 3}};
    nsp_frame_put_description(
        encoder, frame,
        &(struct nsp_frame_description){
            .module = nsp_frame_put_module(encoder, frame % 2 ? "odd" : "even", NULL),
            .address = made.address,
            .entry = made.entry,
            .code = made.code,
            .levels = levels,
            .level_count = 2});
    return made;
}

static void frames_come_back_as_described(void **state)
{
    (void)state;
    for (uint64_t seed = 1, round = 0; round < 10; round++) {
        NSP_CLEANUP(nsp_frame_encoder_deinit) struct nsp_frame_encoder encoder = {0};
        NSP_CLEANUP(nsp_sampled_frames_deinit) struct nsp_sampled_frames read = {0};
        static struct described all[ALL + 1];
        for (uint32_t i = 1; i <= ALL; i++) {
            all[i] = describe_any(&encoder, &seed, &all[i - 1], i);
            if (i % PER_CHUNK == 0)
                pass_frames(&encoder, &read);
        }
        for (uint32_t i = 1; i <= ALL; i++) {
            const struct nsp_sampled_frame *frame = &read.frames.items[i];
            const struct nsp_sampled_level *levels = &read.levels.items[frame->first_level];
            const struct nsp_sampled_function *outer = &read.functions.items[levels[1].function];
            assert_true(frame->address == all[i].address && frame->code == all[i].code);
            assert_true(!frame->code || read.codes.items[frame->code - 1].start == all[i].start);
            assert_string_equal(read.functions.items[levels[0].function].symbol, "inner");
            assert_int_equal(levels[0].line, i);
            assert_string_equal(outer->symbol, all[i].symbol);
            assert_true(outer->entry == all[i].entry && outer->line == i % 3);
            assert_string_equal(read.modules.items[outer->module].path, i % 2 ? "odd" : "even");
        }
    }
}

static void a_name_costs_little_where_an_earlier_chunk_has_its_like(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_frame_encoder_deinit) struct nsp_frame_encoder encoder = {0};
    NSP_CLEANUP(nsp_sampled_frames_deinit) struct nsp_sampled_frames read = {0};
    static char name[300000];
    uint64_t seed = 1;
    for (size_t i = 0; i + 1 < sizeof name; i++)
        name[i] = (char)('a' + test_random(&seed) % 26);
    nsp_frame_put_module(&encoder, name, NULL);
    size_t first = pass_frames(&encoder, &read);
    assert_int_equal(pass_frames(&encoder, &read), 0);
    nsp_frame_put_module(&encoder, name + 1, NULL);
    assert_in_range(pass_frames(&encoder, &read), 1, first / 100);
    assert_string_equal(read.modules.items[1].path, name + 1);
}

static void put_any_sample(struct nsp_sample_encoder *encoder, uint64_t *seed,
                           struct nsp_sampled_stacks *model, struct nsp_sample_entry *entry)
{
    *entry = (struct nsp_sample_entry){.step = any_number(seed),
                                       .count = 1,
                                       .weight_ns = test_random(seed) % 2,
                                       .thread = test_random(seed) % 3,
                                       .stack = test_random(seed) % model->stacks.count,
                                       .timed = true,
                                       .off_cpu = test_random(seed) % 4 == 0};
    uint32_t frames[8], caller = model->stacks.items[entry->stack].frame;
    size_t count = test_random(seed) % NSP_LENGTH(frames);
    for (size_t i = 0; i < count; i++) {
        uint32_t above = i ? frames[i - 1] : caller;
        uint32_t choices[] = {test_random(seed) % 6, above - (above > 0),
                              encoder->guesses.highest + test_random(seed) % 70};
        frames[i] = choices[test_random(seed) % NSP_LENGTH(choices)];
    }
    nsp_sample_put_entry(encoder, entry, (struct nsp_stack_growth){caller, frames, count});
    for (size_t i = 0; i < count; i++) {
        NSP_PUSH(&model->stacks, {entry->stack, frames[i]});
        entry->stack = (uint32_t)model->stacks.count - 1;
    }
}

static void samples_and_their_stacks_come_back(void **state)
{
    (void)state;
    for (uint64_t seed = 1, round = 0; round < 10; round++) {
        NSP_CLEANUP(nsp_sample_encoder_deinit) struct nsp_sample_encoder encoder = {0};
        NSP_CLEANUP(nsp_sampled_stacks_deinit) struct nsp_sampled_stacks model = {0}, known = {0};
        struct nsp_sample_decoder decoder = {.known = &known};
        encoder.period = any_number(&seed);
        NSP_PUSH(&model.stacks, {0});
        for (uint32_t thread = 0; thread < 3; thread++)
            nsp_sample_put_thread(&encoder, thread, 1, thread, "worker");
        for (int i = 0; i < CHUNKS; i++) {
            struct nsp_sample_entry written[PER_CHUNK], read[PER_CHUNK + 1];
            for (size_t j = 0; j < PER_CHUNK; j++)
                put_any_sample(&encoder, &seed, &model, &written[j]);
            struct nsp_block blocks[NSP_SAMPLE_BLOCKS];
            nsp_sample_encoder_finish(&encoder, blocks);
            struct nsp_chunk chunk = chunk_of(blocks, NSP_SAMPLE_BLOCKS);
            nsp_sample_decoder_open(&decoder, &chunk);
            assert_int_equal(nsp_sample_decoder_read(&decoder, read, PER_CHUNK + 1), PER_CHUNK);
            for (size_t j = 0; j < PER_CHUNK; j++) {
                assert_true(read[j].step == written[j].step && read[j].stack == written[j].stack);
                assert_true(read[j].thread == written[j].thread &&
                            read[j].off_cpu == written[j].off_cpu);
            }
            nsp_sample_encoder_clear(&encoder);
        }
        assert_int_equal(known.stacks.count, model.stacks.count);
        assert_memory_equal(known.stacks.items, model.stacks.items,
                            model.stacks.count * sizeof *model.stacks.items);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_come_back_as_described),
        cmocka_unit_test(a_name_costs_little_where_an_earlier_chunk_has_its_like),
        cmocka_unit_test(samples_and_their_stacks_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
