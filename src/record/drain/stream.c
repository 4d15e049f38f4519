#include "record/drain/stream.h"

#include "record/drain/loop_spans.h"

enum {
    NO_BLOCK = NSP_RT_BLOCKS
};

void nsp_stream_init(struct nsp_stream *stream, struct nsp_pool *pool, uint32_t thread)
{
    *stream = (struct nsp_stream){.pool = pool,
                                  .link = &pool->shared->threads[thread].link,
                                  .iterations = &pool->shared->iterations[thread].count,
                                  .has_forked = &pool->shared->threads[thread].has_forked,
                                  .block = NO_BLOCK,
                                  .resting = NO_BLOCK,
                                  .position = NSP_RT_BLOCK_RECORDS};
}

static struct nsp_rt_record *records_of(const struct nsp_stream *stream, uint64_t block)
{
    return stream->pool->shared->blocks[block].records;
}

bool nsp_stream_first_step(const struct nsp_stream *stream, const struct nsp_nesting *nesting,
                           uint64_t *step)
{
    uint64_t block = NSP_LOAD(*stream->link);
    for (size_t i = 0; block < NSP_RT_BLOCKS && i < NSP_RT_BLOCK_RECORDS; i++)
        if (nsp_record_step(nesting, &records_of(stream, block)[i], step))
            return true;
    return false;
}

static void release_block(struct nsp_stream *stream, uint32_t block, uint32_t used)
{
    NSP_EACH (hole, &stream->holes)
        if (hole->block == block)
            return;
    if (block != stream->block && block != stream->resting && block != NO_BLOCK)
        nsp_pool_return_block(stream->pool, block, used);
}

/* A child that a signal handler forked fills its parent's hole, to which the parent then writes
 * too. So a thread that forks keeps each full block until it has filled the next. */
static void rest_block(struct nsp_stream *stream, uint32_t block)
{
    uint32_t rested = stream->resting;
    stream->pool->held_back -= rested != NO_BLOCK;
    bool rests = NSP_LOAD(*stream->has_forked) && stream->pool->held_back < NSP_RT_HELD_BACK / 2;
    stream->resting = rests ? block : NO_BLOCK;
    stream->pool->held_back += stream->resting != NO_BLOCK;
    release_block(stream, rested, NSP_RT_BLOCK_RECORDS);
    release_block(stream, block, NSP_RT_BLOCK_RECORDS);
}

static void forget_hole(struct nsp_stream *stream, size_t index)
{
    struct nsp_hole *hole = &stream->holes.items[index];
    uint32_t block = hole->block;
    memmove(hole, hole + 1, (--stream->holes.count - index) * sizeof *hole);
    stream->pool->held_back--;
    release_block(stream, block, NSP_RT_BLOCK_RECORDS);
}

static void skip_hole(struct nsp_stream *stream)
{
    /* A handler that leaves by siglongjmp never lets its hole be filled. */
    if (stream->holes.count && stream->pool->held_back >= NSP_RT_HELD_BACK) {
        if (stream->nester.family->switches) /* One that switches stacks may come back to it. */
            nsp_recording_add_lost(stream->nester.nesting->session->recording, 1);
        forget_hole(stream, 0);
    }
    NSP_PUSH(&stream->holes, {stream->block, stream->position++, stream->nester.calls.count});
    stream->pool->held_back++;
}

/* Feeds the late records whose handlers have returned. Returns whether any is still to be fed. */
static bool feed_late_records(struct nsp_stream *stream, bool all)
{
    bool waiting = false;
    for (size_t i = stream->holes.count; i-- > 0;) {
        const struct nsp_hole *hole = &stream->holes.items[i];
        const struct nsp_rt_record *record = &records_of(stream, hole->block)[hole->at];
        if (!NSP_LOAD(record->site))
            continue;
        if (all || stream->nester.calls.count <= hole->depth) {
            nsp_nester_feed(&stream->nester, record, 1);
            forget_hole(stream, i);
        } else {
            waiting = true;
        }
    }
    return waiting;
}

/* Where the records from `step` on begin. Those that are yet to be written may be among them. */
static uint32_t find_limit(const struct nsp_stream *stream, uint64_t step, bool closed)
{
    const struct nsp_rt_record *records = records_of(stream, stream->block);
    uint64_t time = 0;
    for (uint32_t i = stream->position; step != UINT64_MAX && i < NSP_RT_BLOCK_RECORDS; i++)
        if (NSP_LOAD(records[i].site)
                ? nsp_record_step(stream->nester.nesting, &records[i], &time) && time > step
                : !closed)
            return i;
    return NSP_RT_BLOCK_RECORDS;
}

/* Reads up to position `limit`, and past holes if nothing more will be added to the block. */
static void read_block(struct nsp_stream *stream, uint32_t limit, bool closed)
{
    const struct nsp_rt_record *records = records_of(stream, stream->block);
    while (stream->position < limit && !stream->nester.ended) {
        /* A hole is filled before any record that follows its handler is written. */
        size_t count = stream->holes.count ? 0 : limit - stream->position;
        while (stream->position + count < limit && NSP_LOAD(records[stream->position + count].site))
            count++;
        if (stream->holes.count && feed_late_records(stream, false))
            count = NSP_MIN(count, 1);
        if (count && NSP_LOAD(records[stream->position].site))
            stream->position += nsp_nester_feed(&stream->nester, records + stream->position, count);
        else if (closed)
            skip_hole(stream);
        else
            break;
    }
}

bool nsp_stream_read(struct nsp_stream *stream, uint64_t step, size_t most_blocks)
{
    if (stream->reading)
        return false;
    stream->reading = true;
    for (; most_blocks && !stream->nester.ended; most_blocks--) {
        uint64_t next = NSP_LOAD(*stream->link);
        bool closed = next < NSP_RT_BLOCKS;
        if (stream->block != NO_BLOCK)
            read_block(stream, find_limit(stream, step, closed), closed);
        if (!closed || stream->position < NSP_RT_BLOCK_RECORDS)
            break;
        uint32_t full = stream->block;
        stream->block = (uint32_t)next;
        stream->link = &stream->pool->shared->blocks[next].link;
        stream->position = 0;
        rest_block(stream, full);
    }
    stream->reading = false;
    return !most_blocks;
}

void nsp_stream_finish(struct nsp_stream *stream, bool dead)
{
    uint32_t used = 0;
    if (stream->nester.track) {
        nsp_stream_read(stream, UINT64_MAX, NSP_RT_BLOCKS); /* A scribbled chain may be a ring. */
        stream->reading = true;
        /* It may have died in a signal handler, with records after a hole. */
        used = stream->nester.ended ? stream->position : NSP_RT_BLOCK_RECORDS;
        while (used > stream->position && !records_of(stream, stream->block)[used - 1].site)
            used--;
        read_block(stream, used, dead);
        feed_late_records(stream, true);
        nsp_loops_add_iterations(&stream->nester, NSP_LOAD(*stream->iterations));
    } else if (NSP_LOAD(*stream->link) < NSP_RT_BLOCKS) {
        stream->block = (uint32_t)(*stream->link % NSP_RT_BLOCKS);
    }
    uint32_t last = stream->block;
    while (dead && stream->holes.count)
        forget_hole(stream, 0);
    rest_block(stream, NO_BLOCK);
    stream->block = NO_BLOCK;
    if (dead)
        release_block(stream, last, stream->nester.ended ? used : NSP_RT_BLOCK_RECORDS);
    NSP_RELEASE(&stream->holes);
}
