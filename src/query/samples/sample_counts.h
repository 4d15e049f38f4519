/* The samples of each source line and instruction, in what a trace's focus leaves. A sample in a
 * hidden function counts for nothing. */
#pragma once

#include "query/flow/address_counts.h"

/* A line of inlined code is under the function that it was written in. The caller releases them. */
struct nsp_line_counts nsp_count_sampled_lines(const struct nsp_trace *trace);

/* The instructions of each function for which `chosen` is set, wherever it was compiled or inlined,
 * with what was inlined into it. Those of code whose bytes the trace has are all there; of other
 * code, only the sampled ones, without bytes. The caller releases the vector. */
struct nsp_address_counts nsp_count_sampled_addresses(const struct nsp_trace *trace,
                                                      const bool *chosen);

/* The function whose code starts at that address, in the module of `from`; or NSP_NO_SOURCE. */
uint32_t nsp_sampled_function_at(const struct nsp_trace *trace, uint32_t from, uint64_t address);
