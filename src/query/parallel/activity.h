/* What the threads of a parallel program did with their runtimes: read from the whole timeline,
 * whatever the filter, with sends matched to receives. Times are steps. Its memory grows with the
 * number of messages and collectives. */
#pragma once

#include "query/trace.h"
#include "trace/parallel.h"

#define NSP_NONE UINT32_MAX /* In place of an index. */

enum nsp_doing {
    NSP_COMPUTING,
    NSP_COMMUNICATING, /* Or any other work of a runtime. */
    NSP_WAITING,
    NSP_DOINGS
};

/* A call in which a thread may have waited for another, or let another go on. */
struct nsp_runtime_call {
    uint64_t start, end;
    uint64_t polled; /* Spent since the thread's previous one in calls that only tested. */
    uint32_t thread, path;
    bool is_transfer; /* Its time is counted as communication. If not, it is waiting already. */
};

enum nsp_operation_kind {
    NSP_SEND,
    NSP_RECEIVE,
    NSP_COLLECTIVE,
    NSP_TEAM_BARRIER, /* Its `comm` is its OpenMP region, and its `tag` its number there. */
    NSP_TEAM_JOIN,    /* The end of a region, which lasts until the last thread has come. */
};

/* One thread's side of a message or a meeting. */
struct nsp_operation {
    uint64_t start, end;
    uint64_t bytes;
    int64_t comm;
    int32_t peer, tag;
    uint32_t start_call, end_call; /* Either may be NSP_NONE. */
    uint32_t partner;              /* The other side of a message, or NSP_NONE. */
    uint32_t mark;                 /* The function of the event that sent or received it. */
    uint8_t kind;                  /* enum nsp_operation_kind */
    bool is_cancelled;
    bool holds_all; /* A collective that no member leaves before all have come. */
};

/* A collective or a barrier. */
struct nsp_meeting {
    size_t first, count; /* Among the `members`, which are in the order that they came. */
};

struct nsp_thread_activity {
    uint64_t steps[NSP_DOINGS]; /* In the filter's range of time. */
    uint64_t first, last;       /* Its life, but after MPI_Init and before MPI_Finalize. */
    size_t first_call, call_count;
    bool uses_runtime, initialises, finalizes, is_pooled;
};

struct nsp_activity_path {
    uint32_t parent, function; /* The parent of an outermost call is NSP_NONE. */
};

struct nsp_message_counts {
    uint64_t matched, bytes;
    uint64_t lone_sends, lone_receives;
};

struct nsp_activity {
    struct nsp_trace *trace;
    struct nsp_thread_activity *threads;              /* By number. */
    struct NSP_VECTOR(struct nsp_runtime_call) calls; /* By thread, then by time. */
    struct NSP_VECTOR(struct nsp_operation) operations;
    struct NSP_VECTOR(struct nsp_activity_path) paths;
    struct NSP_VECTOR(struct nsp_meeting) meetings;
    struct NSP_VECTOR(uint32_t) members; /* Operations. */
    struct nsp_message_counts messages;
    char *lone_example; /* A message with no partner, in words; or NULL. */
};

/* Whether any function is a runtime's, and whether any passes messages. */
bool nsp_trace_has_runtimes(const struct nsp_trace *trace);
bool nsp_trace_has_messages(const struct nsp_trace *trace);

/* Why the order of messages cannot be told from this timeline, or NULL. */
const char *nsp_trace_order_doubt(const struct nsp_trace *trace);

/* Read on first use. It dies with the trace, whose index must be loaded. */
const struct nsp_activity *nsp_trace_activity(struct nsp_trace *trace);

/* For when the clocks change. It keeps its last two members, and is read again on its next use. */
void nsp_activity_forget_times(struct nsp_activity *activity);

/* Accepts NULL. */
void nsp_activity_destroy(struct nsp_activity *activity);

static inline const struct nsp_trace_thread *nsp_thread_of_call(const struct nsp_activity *activity,
                                                                uint32_t call)
{
    return &activity->trace->whole->catalog->threads.items[activity->calls.items[call].thread];
}

/* The receive of a send that was matched, or NULL. */
static inline const struct nsp_operation *nsp_receive_of(const struct nsp_activity *activity,
                                                         const struct nsp_operation *operation)
{
    return operation->kind == NSP_SEND && operation->partner != NSP_NONE
               ? &activity->operations.items[operation->partner]
               : NULL;
}

/* The part of a stretch of time that lies in the filter's range. */
static inline uint64_t nsp_steps_in_focus(const struct nsp_focus *focus, uint64_t from, uint64_t to)
{
    from = NSP_MAX(from, focus->from);
    to = NSP_MIN(to, focus->to);
    return to - NSP_MIN(from, to);
}

/* Whether `send` was matched, with both ends in the focus. `is_chosen` is its thread set. */
static inline bool nsp_message_is_in_focus(const struct nsp_activity *activity,
                                           const bool *is_chosen, const struct nsp_operation *send)
{
    const struct nsp_operation *receive = nsp_receive_of(activity, send);
    return receive && send->start >= activity->trace->focus.from &&
           receive->end < activity->trace->focus.to &&
           is_chosen[activity->calls.items[send->start_call].thread] &&
           is_chosen[activity->calls.items[receive->end_call].thread];
}

/* Fills in the partners, meetings and counts. */
void nsp_activity_match(struct nsp_activity *activity);
