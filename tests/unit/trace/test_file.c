#include "trace/file.h"

#include <errno.h>

#include "scratch.h"
#include "trace/writer.h"

#define PATH "trace"

static void finish(struct nsp_writer *writer)
{
    uint64_t size = 0, bound = nsp_writer_size(writer);
    assert_ok(nsp_writer_finish(writer, &size));
    assert_in_range(size, 1, bound);
}

static struct nsp_bytes content_of(uint64_t seed)
{
    struct nsp_bytes bytes = {0};
    size_t size = test_random(&seed) % (seed % 50 ? 20 : 5000);
    uint64_t alphabet = 1 + test_random(&seed) % 256;
    while (bytes.count < size)
        nsp_put_fixed(&bytes, test_random(&seed) % alphabet, 1);
    return bytes;
}

static void chunks_are_found_through_the_indexes(void **state)
{
    (void)state;
    enum {
        CHUNKS = 20000
    };
    struct nsp_writer *writer = NULL;
    assert_ok(nsp_writer_create(PATH, &writer));
    for (uint64_t i = 0; i < CHUNKS; i++) {
        NSP_AUTO_VECTOR struct nsp_bytes bytes = content_of(i);
        struct nsp_block blocks[] = {{&bytes, NSP_PACK_REPEATS}, {&bytes, NSP_PACK_NOISE}};
        struct nsp_chunk_entry entry = {NSP_CHUNK_TIMELINE, i, i << 20, 0};
        assert_true(nsp_writer_put(writer, entry, blocks, 2, NSP_NO_LIMIT));
    }
    finish(writer);

    struct nsp_trace_file *file = NULL;
    assert_ok(nsp_trace_file_open(PATH, &file));
    assert_ok(nsp_trace_file_verify(file, NULL));
    NSP_AUTO_VECTOR struct nsp_chunk_entries directory = {0};
    NSP_AUTO_VECTOR struct nsp_chunk_entries entries = {0};
    uint64_t offset = nsp_trace_file_find_directory(file);
    assert_ok(nsp_trace_file_list(file, offset, NSP_CHUNK_DIRECTORY, &directory));
    assert_true(directory.count > 1);
    NSP_EACH (index, &directory)
        assert_ok(nsp_trace_file_list(file, index->offset, NSP_CHUNK_INDEX, &entries));
    assert_int_equal(entries.count, CHUNKS);
    for (uint64_t i = 0; i < entries.count; i++) {
        assert_int_equal(entries.items[i].track, i);
        assert_int_equal(entries.items[i].step, i << 20);
        struct nsp_chunk chunk;
        assert_ok(nsp_trace_file_read(file, entries.items[i].offset, NSP_CHUNK_TIMELINE, &chunk));
        NSP_AUTO_VECTOR struct nsp_bytes bytes = content_of(i);
        for (size_t block = 0; block < 2; block++) {
            assert_int_equal(chunk.blocks[block].size, bytes.count);
            assert_memory_equal(chunk.blocks[block].data, bytes.items, bytes.count);
        }
        assert_int_equal(chunk.blocks[2].size, 0);
    }
    nsp_trace_file_close(file);
}

static void chunk_over_the_limit_leaves_no_mark(void **state)
{
    (void)state;
    struct nsp_writer *writer = NULL;
    assert_ok(nsp_writer_create(PATH, &writer));
    uint64_t size = nsp_writer_size(writer);
    struct nsp_chunk_entry entry = {.type = NSP_CHUNK_TREE};
    assert_false(nsp_writer_put(writer, entry, NULL, 0, size));
    assert_int_equal(nsp_writer_size(writer), size);
    finish(writer);
}

static void assert_refused(const void *data, size_t size, const char *words)
{
    struct nsp_trace_file *file = NULL;
    write_whole(PATH, data, size);
    assert_error_says(nsp_trace_file_open(PATH, &file), words);
    assert_null(file);
}

static void other_files_are_refused(void **state)
{
    (void)state;
    assert_refused("", 0, "it is empty");
    assert_refused("PERFILE2 and so on", 18, "not a nanospan trace");
    assert_refused("x", 1, "not a nanospan trace");
    assert_refused("NANOSPAN\1", 9, "cut off");
    assert_refused("NANOSPAN\0\0\0\0", 12, "corrupt");
    assert_refused("NANOSPAN\2\0\0\0", 12, "format version 2");
    struct nsp_trace_file *file = NULL;
    assert_error_says(nsp_trace_file_open(".", &file), "a directory");
    assert_error_says(nsp_trace_file_open("absent", &file), "cannot open absent");
}

/* Reads a file of one chunk, whose checksum is right. */
static struct nsp_error *read_crafted(uint32_t type, const char *payload, uint32_t size, size_t cut)
{
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    nsp_put_bytes(&bytes, "NANOSPAN\1\0\0\0", NSP_TRACE_HEADER_SIZE);
    nsp_put_fixed(&bytes, type, 4);
    nsp_put_fixed(&bytes, size, 4);
    nsp_put_fixed(&bytes, nsp_chunk_checksum(type, payload, size), 8);
    nsp_put_bytes(&bytes, payload, size);
    write_whole(PATH, bytes.items, bytes.count - cut);
    struct nsp_trace_file *file = NULL;
    assert_ok(nsp_trace_file_open(PATH, &file));
    struct nsp_chunk chunk;
    struct nsp_error *err = nsp_trace_file_read(file, NSP_TRACE_HEADER_SIZE, NSP_ANY_CHUNK, &chunk);
    nsp_trace_file_close(file);
    return err;
}

static void block_sizes_are_not_trusted(void **state)
{
    (void)state;
    assert_ok(read_crafted(NSP_CHUNK_TREE, "\1\1x", 3, 0));
    assert_error_says(read_crafted(NSP_CHUNK_TREE, "\5\5x", 3, 0), "impossible size");
    assert_error_says(read_crafted(NSP_CHUNK_TREE, "\377\377\377\377\177\1x", 7, 0),
                      "impossible size");
    assert_error_says(read_crafted(NSP_CHUNK_TREE, "\5\1x", 3, 0), "does not decompress");
}

static void unknown_chunk_may_hold_anything(void **state)
{
    (void)state;
    assert_ok(read_crafted(99, "\5\5x", 3, 0));
}

static void cut_chunk_has_its_own_code(void **state)
{
    (void)state;
    struct nsp_error *err = read_crafted(NSP_CHUNK_TREE, "\1\1x", 3, 1);
    assert_true(err && err->code == ENODATA);
    assert_error_says(err, "chunk at byte 12");
}

static void huge_chunk_fails_the_file_and_keeps_what_came_before(void **state)
{
    (void)state;
    struct nsp_writer *writer = NULL;
    assert_ok(nsp_writer_create(PATH, &writer));
    NSP_AUTO_FREE uint8_t *zeros = nsp_alloc(1 << 20, 1);
    struct nsp_block blocks[(NSP_MAX_CHUNK_SIZE >> 20) + 1];
    struct nsp_bytes megabyte = {zeros, 1 << 20, 0};
    for (size_t i = 0; i < NSP_LENGTH(blocks); i++)
        blocks[i] = (struct nsp_block){.bytes = &megabyte};
    struct nsp_chunk_entry entry = {.type = NSP_CHUNK_CATALOG};
    assert_true(nsp_writer_put(writer, entry, NULL, 0, NSP_NO_LIMIT));
    assert_false(nsp_writer_put(writer, entry, blocks, NSP_LENGTH(blocks), NSP_NO_LIMIT));
    uint64_t size = 0;
    assert_error_says(nsp_writer_finish(writer, &size), "over 256 MB");
    assert_int_equal(size, NSP_TRACE_HEADER_SIZE + NSP_CHUNK_HEADER_SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_are_found_through_the_indexes),
        cmocka_unit_test(chunk_over_the_limit_leaves_no_mark),
        cmocka_unit_test(huge_chunk_fails_the_file_and_keeps_what_came_before),
        cmocka_unit_test(other_files_are_refused),
        cmocka_unit_test(block_sizes_are_not_trusted),
        cmocka_unit_test(unknown_chunk_may_hold_anything),
        cmocka_unit_test(cut_chunk_has_its_own_code),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
