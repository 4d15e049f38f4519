/* Damages a trace in ways that its checksums do not show. */
#pragma once

#include "recordings.h"
#include "trace/timeline.h"
#include "trace/writer.h"

#define ORIGINAL_PATH "original"

/* Copies the original with right checksums, an unknown chunk after each, and about one byte in
 * `rarity` changed; none if that is 0. Returns the size. */
static inline uint64_t rewrite(uint64_t seed, uint64_t rarity)
{
    struct nsp_trace_file *file = NULL;
    struct nsp_writer *writer = NULL;
    assert_ok(nsp_trace_file_open(ORIGINAL_PATH, &file));
    assert_ok(nsp_writer_create(TRACE_PATH, &writer));
    struct nsp_chunk chunk;
    for (uint64_t at = NSP_TRACE_HEADER_SIZE; at < nsp_trace_file_size(file); at = chunk.next) {
        assert_ok(nsp_trace_file_read(file, at, NSP_ANY_CHUNK, &chunk));
        if (chunk.type >= NSP_CHUNK_INDEX)
            continue;
        struct nsp_bytes copies[NSP_MAX_BLOCKS] = {0};
        struct nsp_block blocks[NSP_MAX_BLOCKS];
        for (size_t i = 0; i < NSP_MAX_BLOCKS; i++) {
            nsp_put_bytes(&copies[i], chunk.blocks[i].data, chunk.blocks[i].size);
            NSP_EACH (byte, &copies[i])
                if (rarity && test_random(&seed) % rarity == 0)
                    *byte = (uint8_t)test_random(&seed);
            blocks[i] = (struct nsp_block){&copies[i], NSP_PACK_REPEATS};
        }
        NSP_CLEANUP(nsp_timeline_deinit) struct nsp_timeline timeline = {0};
        if (chunk.type == NSP_CHUNK_TIMELINE)
            assert_ok(nsp_timeline_open(&timeline, &chunk, SIZE_MAX));
        nsp_writer_put(
            writer,
            (struct nsp_chunk_entry){chunk.type, timeline.head.track, timeline.head.step, 0},
            blocks, NSP_MAX_BLOCKS, NSP_NO_LIMIT);
        nsp_writer_put(writer, (struct nsp_chunk_entry){.type = 1000}, blocks, 1, NSP_NO_LIMIT);
        for (size_t i = 0; i < NSP_MAX_BLOCKS; i++)
            NSP_RELEASE(&copies[i]);
    }
    uint64_t size = 0;
    assert_ok(nsp_writer_finish(writer, &size));
    nsp_trace_file_close(file);
    return size;
}
