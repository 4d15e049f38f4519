/* As much of a timeline as can be drawn: its longest calls and absences. */
#pragma once

#include "query/scan.h"
#include "query/time_spans.h"

/* The kind of a mark for a wait for the recorder. Its length is exact, but it is put at the start
 * of the time between the two events that were read around it. */
#define NSP_OUTLINE_PAUSE 100

/* A call, a hit of a probe, a time off the CPU, or a wait for the recorder. */
struct nsp_outline_mark {
    uint64_t start_ns, end_ns;
    uint64_t duration_ns, error_ns; /* As its span has them, in the times that were asked for. */
    uint32_t thread, function, depth;
    uint8_t kind;  /* NSP_LEAVE, NSP_COUNT, NSP_PROBE_HIT, NSP_BLOCKED, NSP_PREEMPTED or
                      NSP_OUTLINE_PAUSE. */
    uint8_t flags; /* enum nsp_span_flags */
    bool at_seam;  /* While it is read: it may be a part, whose rest is in another piece. */
};

struct nsp_outline_marks NSP_VECTOR(struct nsp_outline_mark);

/* A zeroed one is empty. */
struct nsp_outline {
    struct nsp_outline_marks marks; /* By thread, start and depth. */
    struct nsp_time_span time;
    size_t thin_at;    /* While it grows. */
    uint64_t least_ns; /* Shorter marks may be missing. If it is 0, none is. */
};

/* At most `most` marks of all that the focus leaves, read on several CPUs. `rows` are the trace's
 * functions, whose durations say how much can be passed over unseen. The trace must have been
 * opened for NSP_NEED_TIMELINE. `guest` may be zeroed, and is let in only if calls are thinned. */
struct nsp_outline nsp_outline_trace(struct nsp_trace *trace, const struct nsp_function_rows *rows,
                                     enum nsp_times times, size_t most,
                                     struct nsp_scan_guest guest);

/* Likewise, of one thread and a short time. It ends early if that holds very many calls. */
struct nsp_outline nsp_outline_thread(struct nsp_trace *trace, size_t thread,
                                      struct nsp_time_span time, enum nsp_times times, size_t most);

/* For marks from elsewhere: it keeps the longest `most`, and the second puts them in order. */
void nsp_outline_add(struct nsp_outline *outline, struct nsp_outline_mark mark, size_t most);
void nsp_outline_finish(struct nsp_outline *outline, size_t most);

/* The function's longest whole call among the marks, or NULL. */
const struct nsp_outline_mark *nsp_outline_longest(const struct nsp_outline *outline,
                                                   uint32_t function);

void nsp_outline_deinit(struct nsp_outline *outline);
