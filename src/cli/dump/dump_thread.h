/* Which thread `dump` shows. */
#pragma once

#include "query/trace.h"

/* Of the threads that `wanted` names, or of all if it is NULL: the one that crashed, or else the
 * first, in the last program that it executed. Says so if there were others. */
struct nsp_error *nsp_dump_choose_thread(struct nsp_trace *trace, const char *wanted,
                                         const struct nsp_thread_row **out);
