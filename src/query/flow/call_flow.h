/* Reads a thread's instructions together with the calls that they ran in. */
#pragma once

#include "query/flow/flow_functions.h"

/* Instructions that ran one after another in the same call; or else a note. */
struct nsp_flow_stretch {
    uint64_t id;   /* Of its first item. */
    uint64_t step; /* When it began. */
    const struct nsp_code_run *const *runs;
    size_t run_count;
    const struct nsp_note *note;
    const char *damage; /* In place of both: the trace does not tell these instructions. */
    uint64_t instructions;
};

struct nsp_run_role;

struct nsp_call_flow {
    /* It is the stack of the latest stretch. Its events go up to that, and count its instructions.
     * The caller takes them away. */
    struct nsp_shadow_stack stack;

    /* Where a thread starts or goes on in mid-call, a scout reads ahead for the callers that it
     * returns into. The caller may clear this, to have each become the root as it appears. */
    bool looks_ahead;
    struct nsp_call_flow *scout;

    const struct nsp_trace *trace;
    size_t thread;
    const struct nsp_flow_functions *functions;
    struct nsp_flow_reader *reader;
    struct NSP_VECTOR(struct nsp_run_role) roles; /* By run. */
    struct nsp_leg leg;                           /* What is left of it. */
    const struct nsp_code_run *part, *rest;       /* Of a run that falls into another function. */
    struct nsp_pace pace;
    uint64_t step, held; /* The second is yet to pass. */
    bool has_begun, was_filtered, ended;

    struct nsp_progress *progress; /* Counts chunks; the caller may set it. */
    const struct nsp_chunk_entry *next_chunk, *chunks_end;
};

/* For a trace with `flow_functions`, which it borrows. `thread` is a number in the whole trace. */
void nsp_call_flow_init(struct nsp_call_flow *flow, const struct nsp_trace *trace, size_t thread);
void nsp_call_flow_deinit(struct nsp_call_flow *flow);

/* False at the end, when the events have closed every call. What the stretch points to lasts until
 * the next call. */
bool nsp_call_flow_next(struct nsp_call_flow *flow, struct nsp_flow_stretch *stretch);

/* The same events, for a lane. */
struct nsp_lane_source nsp_call_flow_source(const struct nsp_trace *trace, size_t thread);

/* The error for a stretch with `damage`. */
NSP_NEW_ERROR struct nsp_error *nsp_stretch_error(const struct nsp_flow_stretch *stretch);
