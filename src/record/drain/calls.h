/* A thread's open calls, as the recorder rebuilds them from frame addresses, and those that a
 * process has set aside because it switched stacks.
 *
 * Calls on one stack form a *segment*, in which addresses fall. A thread's calls are one or more
 * segments: its own stack's, and above that a coroutine's or a signal stack's. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

/* The calls that a function makes itself have frames from `least` to `least + span` bytes below its
 * own. */
struct nsp_reach {
    uint32_t least, span;
};

/* How a call stands to the one before it. */
enum nsp_link {
    NSP_LINK_NEAR,    /* On the same stack. */
    NSP_LINK_FAR,     /* Starts a segment, but may well be on the same stack. */
    NSP_LINK_FOREIGN, /* Starts a segment on another stack. */
    NSP_LINK_CHAIN,   /* Reached by a tail jump, and so has the same frame. */
};

struct nsp_call {
    uint64_t frame;
    struct nsp_reach reach; /* Its site's. */
    uint32_t site;
    uint32_t base;  /* The index of its segment's first call. */
    uint32_t jump;  /* The site of the record with which it left by a jump, or 0. */
    uint16_t link;  /* enum nsp_link */
    bool inherited; /* From the parent of a fork, which made the call. */
};
struct nsp_calls NSP_VECTOR(struct nsp_call);

/* A segment that its thread has left, perhaps for ever. */
struct nsp_parked {
    uint64_t low, high; /* Its innermost and outermost frames. */
    size_t count;
    uint64_t *steps; /* How long each call has run. */
    struct nsp_call calls[];
};

/* A zeroed one is empty. */
struct nsp_parking {
    void *tree; /* Of segments that do not overlap. */
    size_t calls;
    bool has_overflowed;
};

/* Copies a segment, and returns it for its `steps` to be filled in; NULL if there are too many. Any
 * that it overlaps must be stale, and is dropped. */
struct nsp_parked *nsp_parking_add(struct nsp_parking *parking, const struct nsp_call *calls,
                                   size_t count);

/* The lowest segment that has a frame at or above `frame`, and not far above; or NULL. */
struct nsp_parked *nsp_parking_find(const struct nsp_parking *parking, uint64_t frame);

/* Removes the segment, and returns it for the caller to free. */
struct nsp_parked *nsp_parking_take(struct nsp_parking *parking, struct nsp_parked *parked);

void nsp_parking_deinit(struct nsp_parking *parking);
