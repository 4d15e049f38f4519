#include "itrace/sources.h"
#include "testing.h"

#define FUNCTIONS 50
#define ROWS 300

static const char *const texts[] = {NULL, "", "a.c", "/b/\xff.h", "_Z1fv"};

struct written {
    struct nsp_source_encoder encoder;
    struct nsp_source_row rows[ROWS];
    struct nsp_source_frame frames[ROWS];
};

static struct nsp_source_line random_line(uint64_t *seed)
{
    return (struct nsp_source_line){texts[test_random(seed) % NSP_LENGTH(texts)],
                                    (uint32_t)test_random(seed), test_random(seed) % 200};
}

static uint32_t random_or_none(uint64_t *seed, uint32_t count)
{
    return (uint32_t)(test_random(seed) % (count + 1)) - 1;
}

/* There is a hole before every other row. */
static struct nsp_chunk write_chunk(struct written *written, uint32_t module, uint64_t *seed)
{
    uint64_t address = test_random(seed) >> 8;
    for (uint32_t i = 0; i < ROWS; i++) {
        written->frames[i] = (struct nsp_source_frame){texts[1 + i % 4], test_random(seed),
                                                       random_or_none(seed, i), random_line(seed)};
        assert_int_equal(nsp_source_put_frame(&written->encoder, &written->frames[i]), i);
        uint64_t start = address + i % 2;
        address = start + 1 + test_random(seed) % 300;
        written->rows[i] = (struct nsp_source_row){start,
                                                   address,
                                                   module,
                                                   random_or_none(seed, FUNCTIONS),
                                                   random_or_none(seed, i),
                                                   random_line(seed)};
        nsp_source_put_row(&written->encoder, &written->rows[i]);
    }
    struct nsp_block blocks[NSP_MAX_BLOCKS];
    struct nsp_chunk chunk = {0};
    for (size_t i = nsp_source_encoder_finish(&written->encoder, blocks); i-- > 0;)
        chunk.blocks[i] = nsp_reader_over(blocks[i].bytes->items, blocks[i].bytes->count);
    return chunk;
}

static const struct nsp_catalog catalog = {.modules.count = 2, .functions.count = FUNCTIONS};

static void assert_same_line(struct nsp_source_line read, struct nsp_source_line wanted)
{
    assert_string_equal(read.file ? read.file : "none", wanted.file ? wanted.file : "none");
    assert_int_equal(read.line, wanted.line);
    assert_int_equal(read.column, wanted.column);
}

static void assert_has_row(const struct nsp_sources *sources, const struct written *written,
                           size_t index)
{
    const struct nsp_source_row *wanted = &written->rows[index];
    const struct nsp_source_row *row = nsp_sources_find(sources, wanted->module, wanted->start);
    assert_non_null(row);
    assert_ptr_equal(row, nsp_sources_find(sources, wanted->module, wanted->end - 1));
    assert_true(index % 2 == 0 || !nsp_sources_find(sources, wanted->module, wanted->start - 1));
    assert_int_equal(row->function, wanted->function);
    assert_same_line(row->at, wanted->at);
    uint32_t read = row->frame;
    for (uint32_t next = wanted->frame; next != NSP_NO_SOURCE;
         next = written->frames[next].parent) {
        const struct nsp_source_frame *frame = &sources->frames.items[read];
        assert_string_equal(frame->symbol, written->frames[next].symbol);
        assert_int_equal(frame->start, written->frames[next].start);
        assert_same_line(frame->call, written->frames[next].call);
        read = frame->parent;
    }
    assert_int_equal(read, NSP_NO_SOURCE);
}

static void rows_of_several_chunks_are_found(void **state)
{
    (void)state;
    uint64_t seed = 1;
    NSP_AUTO_FREE struct written *chunks = nsp_alloc(4, sizeof *chunks);
    NSP_CLEANUP(nsp_sources_deinit) struct nsp_sources sources = {0};
    for (uint32_t i = 0; i < 4; i++) {
        struct nsp_chunk chunk = write_chunk(&chunks[i], i % 2, &seed);
        assert_ok(nsp_sources_read(&sources, &chunk, &catalog));
        nsp_source_encoder_deinit(&chunks[i].encoder);
    }
    nsp_sources_seal(&sources);
    for (size_t i = 0; i < 4 * (size_t)ROWS; i++)
        assert_has_row(&sources, &chunks[i / ROWS], i % ROWS);
    assert_null(nsp_sources_find(&sources, NSP_NO_SOURCE, chunks->rows->start));
}

static void damage_leaves_every_number_valid(void **state)
{
    (void)state;
    size_t refused = 0;
    NSP_AUTO_FREE struct written *written = nsp_alloc(1, sizeof *written);
    for (uint64_t seed = 2, i = 0; i < 1000; i++) {
        struct nsp_chunk chunk = write_chunk(written, 1, &seed);
        struct nsp_reader *block = &chunk.blocks[i % 7];
        size_t at = test_random(&seed) % block->size;
        ((uint8_t *)block->data)[at] = (uint8_t)test_random(&seed);
        block->size = i % 3 ? block->size : at;
        NSP_CLEANUP(nsp_sources_deinit) struct nsp_sources sources = {0};
        struct nsp_error *err = nsp_sources_read(&sources, &chunk, &catalog);
        refused += err != NULL;
        nsp_error_destroy(err);
        NSP_EACH (row, &sources.rows)
            assert_true(row->module < 2 && row->function + 1 <= FUNCTIONS &&
                        row->frame + 1 <= sources.frames.count);
        NSP_EACH (frame, &sources.frames)
            assert_true(frame->symbol && frame->parent + 1 <= frame - sources.frames.items);
        nsp_source_encoder_deinit(&written->encoder);
    }
    assert_true(refused > 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_of_several_chunks_are_found),
        cmocka_unit_test(damage_leaves_every_number_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
