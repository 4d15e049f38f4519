/* Works out the figures that a filter leaves, from the cheapest source that gives them exactly. */
#pragma once

#include "query/trace.h"

/* Once, for a trace whose `whole` is open. `filter` may be NULL. */
struct nsp_error *nsp_trace_narrow(struct nsp_trace *trace, struct nsp_filter *filter);
