/* Tells whether events were lost in a stretch of a thread's or a process's time. */
#pragma once

#include "analysis/summary.h"
#include "base/map.h"

/* Empty if the trace has none. */
struct nsp_gaps {
    struct nsp_map lists; /* By pid and tid, or by pid and 0 for the whole process. */
};

void nsp_gaps_init(struct nsp_gaps *gaps, const struct nsp_summary *summary);
void nsp_gaps_deinit(struct nsp_gaps *gaps);

/* A `tid` of 0 stands for any thread of the process. */
bool nsp_gaps_cut(const struct nsp_gaps *gaps, uint32_t pid, uint32_t tid, uint64_t start_ns,
                  uint64_t end_ns);
