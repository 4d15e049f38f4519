/* What `annotate` shows of each function, and its two outputs. */
#pragma once

#include "cli/view.h"
#include "query/flow/address_counts.h"
#include "x86/disassemble.h"

struct nsp_annotation {
    const struct nsp_function_row *row;
    const struct nsp_address_count *addresses;
    size_t count;
    uint64_t sum;
};

struct nsp_annotations NSP_VECTOR(struct nsp_annotation);

struct nsp_annotation_style {
    bool by_line;
    const char *folder; /* Of source files, or NULL. */
};

/* Largest first. Both vectors rise by function, and are borrowed. */
struct nsp_annotations nsp_annotations_find(const struct nsp_function_rows *rows,
                                            const struct nsp_address_counts *addresses,
                                            const bool *matches);

/* Returns the other function that it leads to, or NULL; borrowed. */
const char *nsp_annotation_disassemble(struct nsp_trace *trace,
                                       const struct nsp_address_count *address,
                                       struct nsp_disassembly *text);

struct nsp_line_counts nsp_annotation_lines(const struct nsp_view *view,
                                            const struct nsp_annotation *listing);

void nsp_annotations_print(struct nsp_view *view, const struct nsp_annotation_style *settings,
                           const struct nsp_annotations *listings);
void nsp_annotations_write_json(struct nsp_view *view, const struct nsp_annotations *listings);
