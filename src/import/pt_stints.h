/* Which thread had a CPU when. */
#pragma once

#include "import/pt_flow.h"

/* From one thread's switch in to its switch out. Where either is missing, it reaches to the record
 * next to it. */
struct nsp_stint {
    int64_t start, end; /* Ticks. */
    uint32_t pid, tid;
    bool has_start, has_end;
    bool begun, has_data; /* For the user. */
};

struct nsp_stints NSP_VECTOR(struct nsp_stint);

/* Sorts the stream's switches, and pairs them. The stints are in order, and the caller's. */
struct nsp_stints nsp_stints_of(const struct nsp_pt_decoding *decoding,
                                struct nsp_pt_stream *stream);

/* The first that ends after `tick`, or NULL. */
struct nsp_stint *nsp_stints_find(const struct nsp_stints *stints, int64_t tick);

/* In perf's clock, which wraps. */
uint64_t nsp_tsc_to_ns(const struct nsp_tsc_conversion *conversion, uint64_t tsc);
uint64_t nsp_ns_to_tsc(const struct nsp_tsc_conversion *conversion, uint64_t ns);
