#include "record/drain/stream.h"

#include "record/drain/loop_spans.h"

enum {
    NO_BLOCK = NSP_RT_BLOCKS,
    /* Each signal that interrupts another's first hook adds that hook's few records. */
    MOST_HOLES_IN_A_ROW = 256,
};

void nsp_stream_init(struct nsp_stream *stream, struct nsp_session *session, uint32_t thread)
{
    struct nsp_pool *pool = &session->pool;
    *stream = (struct nsp_stream){.session = session,
                                  .pool = pool,
                                  .thread = thread,
                                  .next = NO_BLOCK,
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

/* Whether the thread has gone on to another block, which is then `next` whatever becomes of the
 * link. */
static bool has_next(struct nsp_stream *stream)
{
    if (stream->next != NO_BLOCK)
        return true;
    uint64_t link = NSP_LOAD(*stream->link);
    if (nsp_pool_claim_block(stream->pool, link))
        stream->next = (uint32_t)link;
    else if (link >> 32 != nsp_rt_unlinked(stream->thread, 0) >> 32)
        nsp_session_note_damage(stream->session, 0);
    return stream->next != NO_BLOCK;
}

bool nsp_stream_first_step(struct nsp_stream *stream, const struct nsp_nesting *nesting,
                           uint64_t *step)
{
    if (!has_next(stream))
        return false;
    const struct nsp_rt_block *block = &stream->pool->shared->blocks[stream->next];
    bool is_full = NSP_LOAD(block->link) < NSP_RT_BLOCKS;
    for (size_t i = 0; i < NSP_RT_BLOCK_RECORDS; i++)
        if (nsp_record_step(nesting, &block->records[i], step))
            return true;
    if (is_full) /* Or it would never be read, and would take every block. */
        *step = nsp_tsc_now(&stream->session->tsc);
    return is_full;
}

static void release_block(struct nsp_stream *stream, uint32_t block, uint32_t used)
{
    NSP_EACH (hole, &stream->holes)
        if (hole->block == block)
            return;
    if (block != stream->block && block != stream->resting && block != NO_BLOCK)
        nsp_pool_return_block(stream->pool, block, used);
}

/* Whether the thread may yet use the full block before its present one. */
static bool may_look_back(const struct nsp_stream *stream)
{
    /* Until its cursor has moved, a signal handler finds the way on by that block's link. */
    if (!NSP_LOAD(records_of(stream, stream->block)[0].site))
        return true;
    /* A child that a handler forked fills its parent's hole, to which the parent then writes too.
     */
    return NSP_LOAD(*stream->has_forked) && stream->pool->held_back < NSP_RT_HELD_BACK / 2;
}

/* Gives back a full block, or else keeps it until the next is full too. */
static void rest_block(struct nsp_stream *stream, uint32_t block)
{
    uint32_t rested = stream->resting;
    stream->pool->held_back -= rested != NO_BLOCK;
    stream->resting = block != NO_BLOCK && may_look_back(stream) ? block : NO_BLOCK;
    stream->pool->held_back += stream->resting != NO_BLOCK;
    release_block(stream, rested, NSP_RT_BLOCK_RECORDS);
    release_block(stream, block, NSP_RT_BLOCK_RECORDS);
}

static void forget_hole(struct nsp_stream *stream, size_t index)
{
    uint32_t block = stream->holes.items[index].block;
    NSP_ERASE(&stream->holes, index, 1);
    stream->pool->held_back--;
    release_block(stream, block, NSP_RT_BLOCK_RECORDS);
}

/* Passes a stretch that a process has wiped, since no signal leaves so many holes. */
static bool skip_wiped(struct nsp_stream *stream)
{
    const struct nsp_rt_record *records = records_of(stream, stream->block) + stream->position;
    uint32_t count = 0;
    while (stream->position + count < NSP_RT_BLOCK_RECORDS && !NSP_LOAD(records[count].site))
        count++;
    if (count <= MOST_HOLES_IN_A_ROW)
        return false;
    nsp_session_note_damage(stream->session, count);
    stream->position += count;
    return true;
}

static void skip_hole(struct nsp_stream *stream)
{
    if (stream->next != NO_BLOCK && skip_wiped(stream))
        return;
    /* A handler that leaves by siglongjmp never lets its hole be filled. */
    if (stream->holes.count && stream->pool->held_back >= NSP_RT_HELD_BACK) {
        if (stream->nester.family->switches) /* One that switches stacks may come back to it. */
            nsp_recording_add_lost(stream->session->recording, 1);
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
        bool closed = has_next(stream);
        if (stream->block != NO_BLOCK)
            read_block(stream, find_limit(stream, step, closed), closed);
        if (!closed || stream->position < NSP_RT_BLOCK_RECORDS)
            break;
        uint32_t full = stream->block;
        stream->block = stream->next;
        stream->next = NO_BLOCK;
        stream->link = &stream->pool->shared->blocks[stream->block].link;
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
        nsp_stream_read(stream, UINT64_MAX, NSP_RT_BLOCKS);
        stream->reading = true;
        /* It may have died in a signal handler, with records after a hole. */
        used = stream->nester.ended ? stream->position : NSP_RT_BLOCK_RECORDS;
        while (used > stream->position && !records_of(stream, stream->block)[used - 1].site)
            used--;
        read_block(stream, used, dead);
        feed_late_records(stream, true);
        nsp_loops_add_iterations(&stream->nester, NSP_LOAD(*stream->iterations));
    }
    if (dead && has_next(stream))
        nsp_pool_return_block(stream->pool, stream->next, NSP_RT_BLOCK_RECORDS);
    uint32_t last = stream->block;
    while (dead && stream->holes.count)
        forget_hole(stream, 0);
    rest_block(stream, NO_BLOCK);
    stream->block = NO_BLOCK;
    if (dead)
        release_block(stream, last, stream->nester.ended ? used : NSP_RT_BLOCK_RECORDS);
    NSP_RELEASE(&stream->holes);
}
