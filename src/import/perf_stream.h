/* The kernel's records in a perf.data file, unpacked and in time order. */
#pragma once

#include "base/progress.h"
#include "machine/perf_file.h"

/* `record` lasts for the call if it is a sample, and otherwise as long as `kept`. A sample's `ns`
 * is filled in. */
typedef void nsp_perf_taker(void *context, const struct perf_event_attr *event,
                            const struct nsp_perf_record *record);

struct nsp_perf_kept NSP_VECTOR(void *); /* The caller frees each. */

/* `file` must have its whole header. Stops at damage, which it then holds. `event` is NULL for
 * what is not a sample. `progress` may be NULL. */
void nsp_perf_stream(struct nsp_perf_file *file, struct nsp_perf_kept *kept,
                     struct nsp_progress *progress, nsp_perf_taker *take, void *context);
