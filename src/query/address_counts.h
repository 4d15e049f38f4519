/* How often each instruction, and each source line, ran in what a trace's focus leaves. */
#pragma once

#include "itrace/sources.h"
#include "query/trace.h"

/* One instruction. Its copies in several processes count together. */
struct nsp_address_count {
    uint64_t address; /* As its module was linked. */
    uint64_t count;
    const uint8_t *bytes;
    const struct nsp_source_row *source; /* May be NULL. */
    uint32_t function;                   /* The catalog's. */
    uint32_t object;                     /* One that holds it. */
    uint8_t length;
};

/* By function and address. It borrows from the trace. */
struct nsp_address_counts NSP_VECTOR(struct nsp_address_count);

/* Hidden calls count for nothing. It is an error if the trace has no instructions, or if the filter
 * has a least time. Without figures, the summary gets their sum. The caller releases *out. */
struct nsp_error *nsp_count_addresses(struct nsp_trace *trace, struct nsp_address_counts *out);

/* A line as compiled into one function. That of inlined code is the innermost. */
struct nsp_line_count {
    const char *file; /* NULL if the line is unknown. */
    uint32_t line, function;
    const char *inlined; /* The symbol of the function that it is from, if that was inlined. */
    uint64_t count;
};

/* By falling count. */
struct nsp_line_counts NSP_VECTOR(struct nsp_line_count);

/* The caller releases the vector. */
struct nsp_line_counts nsp_count_lines(const struct nsp_trace *trace,
                                       const struct nsp_address_count *addresses, size_t count);

/* Where an instruction is from, with a count of 0. */
struct nsp_line_count nsp_line_of_address(const struct nsp_trace *trace,
                                          const struct nsp_address_count *address);
