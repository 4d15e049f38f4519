/* How often each instruction, and each source line, ran in what a trace's focus leaves. */
#pragma once

#include "itrace/sources.h"
#include "query/trace.h"

/* A line as compiled into one function. That of inlined code is the innermost. */
struct nsp_line_count {
    const char *file; /* NULL if the line is unknown. */
    uint32_t line, function;
    const char *inlined; /* The symbol of the function that it is from, if that was inlined. */
    uint64_t count;
    uint64_t ns; /* That its samples stand for. */
};

/* One instruction. Its copies in several processes count together. */
struct nsp_address_count {
    uint64_t address; /* As its module was linked. */
    uint64_t count;
    const uint8_t *bytes;       /* May be NULL for samples. */
    struct nsp_line_count line; /* Its count is left to nsp_count_lines. */
    uint32_t function;          /* The catalog's. */
    uint32_t object;            /* One that holds it; of samples, their code or 0. */
    uint32_t host;              /* Of samples: the outermost function of its frame. */
    uint8_t kind;               /* Of samples: enum nsp_frame_kind. */
    uint8_t length;
};

/* By function and address. It borrows from the trace. */
struct nsp_address_counts NSP_VECTOR(struct nsp_address_count);

/* Hidden calls count for nothing. It is an error if the trace has no instructions, or if the filter
 * has a least time. Without figures, the summary gets their sum. The caller releases *out. */
struct nsp_error *nsp_count_addresses(struct nsp_trace *trace, struct nsp_address_counts *out);

/* By falling count. */
struct nsp_line_counts NSP_VECTOR(struct nsp_line_count);

/* The caller releases the vector. */
struct nsp_line_counts nsp_count_lines(const struct nsp_address_count *addresses, size_t count);

/* Joins the entries of each line, and sorts them by their count, or by their time. */
void nsp_sum_lines(struct nsp_line_counts *lines, bool by_time);
