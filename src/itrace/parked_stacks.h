/* The stacks of a thread's coroutines that are switched out, found by their return addresses. */
#pragma once

#include "base/map.h"
#include "itrace/shadow_frame.h"

/* A zeroed one is empty. Past a million frames it forgets the oldest stacks. */
struct nsp_parked_stacks {
    struct nsp_map waiting; /* From a return address to a ring of frames, at the oldest. */
    struct nsp_parked_ring *oldest;
    size_t frame_count;
};

/* Takes the frames over, and leaves the vector empty. */
void nsp_parked_stacks_put(struct nsp_parked_stacks *parked, struct nsp_shadow_frames *frames);

/* Moves the oldest stack with a frame that returns to `address` into the empty `frames`, and sets
 * *index to that frame's. False if there is none. */
bool nsp_parked_stacks_take(struct nsp_parked_stacks *parked, uint64_t address,
                            struct nsp_shadow_frames *frames, size_t *index);

void nsp_parked_stacks_deinit(struct nsp_parked_stacks *parked);
