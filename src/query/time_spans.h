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

/* The share of the whole timeline that reading the focused threads in `span` takes. */
double nsp_trace_share_of(const struct nsp_trace *trace, struct nsp_time_span span);

/* The widest span around `core`, within the focus, that takes about `share` more than it. */
struct nsp_time_span nsp_trace_widen(const struct nsp_trace *trace, struct nsp_time_span core,
                                     double share);
