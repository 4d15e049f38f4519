/* Follows one stream through the code. libipt reads the packets, and answers for each branch. */
#pragma once

#include "import/libraries.h"
#include "import/piece_builder.h"
#include "import/pt_blocks.h"

#define NSP_PT_RETURNS 64 /* What the processor remembers, to compress returns. */

/* What the flows of one trace share. */
struct nsp_pt_decoding {
    struct nsp_ipt ipt;
    const struct nsp_pt_source *source;
    struct pt_config config;
    struct nsp_pt_runs runs;
    uint64_t first_tsc;    /* Tick 0. */
    bool has_unused_times; /* There are timestamps, but nothing gives their rate. */
};

/* A TSC packet has only the low 56 bits. */
static inline int64_t nsp_pt_tick(const struct nsp_pt_decoding *decoding, uint64_t tsc)
{
    return (int64_t)((tsc - decoding->first_tsc) << 8) >> 8;
}

enum nsp_pt_state {
    NSP_PT_OFF,     /* The processor is not tracing. */
    NSP_PT_ON,      /* At `ip`. */
    NSP_PT_SEEKING, /* For the next address at which there is code. */
    NSP_PT_SKIPPING /* The rest of the block. */
};

/* Start with `decoding` and `blocks.stream` set. */
struct nsp_pt_flow {
    struct nsp_pt_decoding *decoding;
    struct nsp_pt_blocks blocks;

    /* Where it stands. */
    struct nsp_pt_block block;
    bool at_block_start;
    bool is_idle; /* No branch has had a packet since the last synchronisation point. */
    enum nsp_pt_state state;
    bool has_tsc;
    uint64_t tsc;
    bool lost; /* Since the caller last cleared this, whole threads may have gone unseen. */

    /* The caller sets these at each stop. */
    struct nsp_piece_builder *builder; /* NULL for a thread that is not wanted. */
    struct nsp_space *space;
    int64_t last_tick; /* After which the block is not this thread's. */

    struct pt_query_decoder *query;
    int status;
    struct pt_event event;
    bool holds_event;               /* It has been read, but the flow has not come to it. */
    bool is_64_bit, will_be_64_bit; /* At `ip`, and at the next address in a packet. */
    uint64_t ip;
    uint64_t returns[NSP_PT_RETURNS];
    unsigned return_top, return_count;
};

/* Goes on to the next point from which another thread may be running: the start of a block, and
 * unless it is a bundle's, each return from the kernel. False at the end. */
bool nsp_pt_flow_advance(struct nsp_pt_flow *flow);

void nsp_pt_flow_deinit(struct nsp_pt_flow *flow);
