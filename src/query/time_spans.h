/* Stretches of a trace's time, and how much there is to read in them. */
#pragma once

#include "query/trace.h"

struct nsp_time_span {
    uint64_t from_ns, to_ns;
};

struct nsp_time_span nsp_time_span_with_margin(struct nsp_time_span core, uint64_t margin_ns,
                                               struct nsp_time_span limits);

/* What the focus leaves of the recording. */
struct nsp_time_span nsp_trace_focused_time(const struct nsp_trace *trace);

/* The widest span around `core`, within the focus, that holds about `share` of the focused threads'
 * timeline. It is empty if `core` alone holds more than twice that. */
struct nsp_time_span nsp_trace_widen(const struct nsp_trace *trace, struct nsp_time_span core,
                                     double share);

/* The share of the whole timeline that the focused threads and time hold. */
double nsp_trace_focused_share(const struct nsp_trace *trace);
