/* Follows one thread's chain of blocks. Needs the session's lock.
 *
 * A signal can come between a record's reservation and its writing, and its handler can fill block
 * after block or never return. So a block with such a *hole* is read past it, but is held back from
 * reuse until the hole is filled. */
#pragma once

#include "record/drain/nesting.h"

struct nsp_hole {
    uint32_t block, at;
    size_t depth; /* Of the thread's calls when the signal came. */
};

struct nsp_stream {
    struct nsp_nester nester; /* First, so that a nester leads to its stream. */
    struct nsp_session *session;
    struct nsp_pool *pool;
    uint32_t thread;
    const uint64_t *link;       /* To the block after `block`. */
    const uint64_t *iterations; /* Those that the thread has not handed in. */
    uint32_t block;             /* NSP_RT_BLOCKS before the first. */
    uint32_t next;              /* Likewise, until that link is found to be set. */
    uint32_t position;
    struct NSP_VECTOR(struct nsp_hole) holes;
    const uint32_t *has_forked; /* In the pool. */
    uint32_t resting;           /* A block that has been read, but is not given back yet. */
    bool reading;
};

void nsp_stream_init(struct nsp_stream *stream, struct nsp_session *session, uint32_t thread);

/* When its first record was written; false if it has none yet. */
bool nsp_stream_first_step(struct nsp_stream *stream, const struct nsp_nesting *nesting,
                           uint64_t *step);

/* Feeds the nester the records from before `step`, in at most `most_blocks` blocks. Returns whether
 * more blocks wait. */
bool nsp_stream_read(struct nsp_stream *stream, uint64_t step, size_t most_blocks);

/* Reads all that is left. Its blocks are reused only if the thread is known to be `dead`. */
void nsp_stream_finish(struct nsp_stream *stream, bool dead);
