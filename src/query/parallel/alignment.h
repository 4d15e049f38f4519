/* Puts the parts of a joined trace on one clock, by their messages and collectives. */
#pragma once

#include "analysis/joined/joined.h"
#include "query/trace.h"

/* Comes before anything depends on a time. It reads the whole
 * timeline, but only if there are several clocks. */
struct nsp_error *nsp_trace_align_clocks(struct nsp_trace *trace);

/* What has been added to the clock's first guess, at the start of its first part. */
double nsp_clock_shift_ns(const struct nsp_joined *joined, size_t clock);
