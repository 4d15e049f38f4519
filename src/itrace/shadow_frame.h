/* A call, as far as the flow of instructions tells of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

/* How control left the last instruction. */
struct nsp_leaving {
    uint64_t end;         /* The address after that instruction. */
    int32_t reach;        /* From there to its target, if it is relative. */
    uint8_t flow;         /* enum nsp_flow */
    uint8_t length;       /* Of the instruction. */
    uint8_t handlers_due; /* Signals that were delivered before it had arrived anywhere. */
    bool interrupted;     /* The kernel has run since. */
};

enum nsp_link {
    NSP_LINK_BY_CALL,
    NSP_LINK_BY_JUMP, /* It shares its caller's place on the real stack, and returns for both. */
    NSP_LINK_BY_SIGNAL,
    NSP_LINK_UNSEEN,
};

struct nsp_shadow_frame {
    struct nsp_leaving from; /* So a call returns to `from.end`. */
    uint64_t began;          /* A time; while it is parked, how long it has run. */
    uint32_t function;
    uint32_t repeats; /* How many frames down the same chain of jumps has its function, or 0. */
    /* Frames that an unwinder looked up beneath it: in all, and in the last callee that had any. */
    uint32_t lookups, last_lookups;
    uint8_t link;      /* enum nsp_link */
    bool silent;       /* It has ended, or is no call, as far as the events go. */
    bool is_stub;      /* It ends when it jumps on. */
    bool has_saved;    /* It called setjmp. */
    bool has_returned; /* A signal's handler has, and the return from the signal comes next. */
};

struct nsp_shadow_frames NSP_VECTOR(struct nsp_shadow_frame);
