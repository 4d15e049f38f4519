/* Follows threads through their calls of runtimes. */
#pragma once

#include "query/parallel/span_kinds.h"

/* Adds the threads from `first` up to `end`, which are all those of their processes if they pass
 * messages, to an activity that has no calls yet. Returns the first damage that it met and went on
 * from. Several may run at once, on activities that share only their `threads`. */
struct nsp_error *nsp_activity_read(struct nsp_activity *activity,
                                    const struct nsp_span_kind *kinds, size_t first, size_t end);
