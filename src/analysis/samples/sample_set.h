/* A trace's samples in memory, in terms of its summary's functions and threads. */
#pragma once

#include "analysis/samples/sample_tally.h"
#include "analysis/summary.h"
#include "trace/frame_chunk.h"

struct nsp_timed_sample {
    uint64_t step, weight_ns;
    uint32_t stack;
    uint32_t thread : 31, off_cpu : 1;
};

/* Every frame of a stack or a code has a level, every level's `function` is the catalog's, and no
 * sample's stack is empty. A zeroed one is empty. */
struct nsp_sample_set {
    struct nsp_sampled_frames frames; /* Its own modules and functions are gone. */
    struct NSP_VECTOR(struct nsp_sampled_stack) stacks;
    struct nsp_sample_sums sums;
    struct NSP_VECTOR(struct nsp_timed_sample) timed; /* Only if they were asked for. */
    uint64_t count, untimed, truncated;
    struct nsp_error *damage; /* What ended the reading early, or NULL. */
};

/* Adds to the summary the modules, functions and threads that only the samples have. Its index must
 * be loaded. */
void nsp_sample_set_read(struct nsp_sample_set *set, struct nsp_summary *summary, bool with_times);

void nsp_sample_set_deinit(struct nsp_sample_set *set);

static inline const struct nsp_sampled_level *
nsp_frame_levels(const struct nsp_sample_set *set, const struct nsp_sampled_frame *frame)
{
    return frame->level_count ? set->frames.levels.items + frame->first_level : NULL;
}

/* `level` counts from the innermost. */
static inline bool nsp_level_is_inlined(const struct nsp_sampled_frame *frame, uint32_t level)
{
    return frame->inlined || level + 1 < frame->level_count;
}
