/* What views say of a parallel job: the clocks that were moved, the ranks that died, and the
 * messages that have no partner. */
#pragma once

#include "query/trace.h"

void nsp_add_parallel_notices(struct nsp_notices *notices, const struct nsp_trace *trace,
                              bool whole);
