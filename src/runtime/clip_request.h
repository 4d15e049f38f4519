/* How libnanospan asks the recorder for a clip: prctl(NSP_PRCTL_CLIP, &request). The kernel knows
 * no such option, so the call does nothing in an untraced process. In a traced one, the hook on
 * prctl first waits while the recorder reads the request and fills in its answer. */
#pragma once

#include <linux/limits.h>
#include <stdint.h>

/* "NSP" and a version, to be raised whenever the structs below change. */
#define NSP_PRCTL_CLIP 0x4e535001

enum nsp_clip_action {
    NSP_CLIP_START,
    NSP_CLIP_STOP,
};

struct nsp_clip_answer {
    uint64_t given;     /* Stays 0 if no recorder heard. */
    uint64_t from;      /* The step of the start, to be handed back at the stop. */
    char refusal[1024]; /* Empty on success. */
};

struct nsp_clip_request {
    struct nsp_clip_answer answer; /* First, so that it has the request's address. */
    uint64_t action;               /* enum nsp_clip_action */
    uint64_t stop_ticks;           /* The time stamp counter. */
    char path[PATH_MAX];           /* Absolute. */
};
