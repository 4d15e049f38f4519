/* For asking one opened trace several questions, where opening it anew would be dear. */
#pragma once

#include "query/trace.h"

/* Changes what cursors see, but no figures. After an error, the trace needs another focus before
 * it is used. */
struct nsp_error *nsp_trace_refocus(struct nsp_trace *trace, struct nsp_filter *filter);
