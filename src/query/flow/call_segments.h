/* A thread's calls as LLDB's trees of segments: stretches of items that ran in one call, or in one
 * inlined copy of a function. Nothing is held but the path in hand, so the thread is read twice. */
#pragma once

#include "query/flow/instructions.h"

struct nsp_segment_end {
    uint64_t id, address;
    uint32_t object;
};

struct nsp_segment {
    struct nsp_segment_end first, last;
    bool is_gap; /* Then only the ids are valid. */
};

/* A call that is opened while no other is starts a tree. Inside it come `untraced` or `segment`,
 * each with at most one call after it, and `untraced` only at the start. */
struct nsp_segment_visitor {
    void (*open)(void *context);
    /* It was running already. `inlined` is NULL unless it is a copy inside `function`. */
    void (*untraced)(void *context, uint32_t function, const struct nsp_source_frame *inlined);
    /* False ends the visit early. */
    bool (*segment)(void *context, const struct nsp_segment *segment);
    void (*close)(void *context);
    void *context;
};

/* For a trace that was opened with NSP_NEED_TIMELINE. `thread` is a number in the whole trace. */
void nsp_visit_segments(const struct nsp_trace *trace, size_t thread,
                        const struct nsp_segment_visitor *visitor);
