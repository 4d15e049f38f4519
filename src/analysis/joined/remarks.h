/* Sentences about parts, each said once however many parts it is about. */
#pragma once

#include "analysis/joined/joined.h"
#include "analysis/ranks.h"

struct nsp_remark {
    char *text;
    struct nsp_numbers parts;
};

/* A zeroed one is empty. */
struct nsp_remarks {
    struct NSP_VECTOR(struct nsp_remark) list;
    struct nsp_map places;
};

void nsp_remarks_add(struct nsp_remarks *remarks, const char *text, size_t part);

/* Appends each to `out`, after the names of its parts, and leaves `remarks` empty. With
 * `always_name` false, one that is about every part stands alone. */
void nsp_remarks_finish(struct nsp_remarks *remarks, const struct nsp_joined *joined,
                        bool always_name, struct nsp_strings *out);

/* Such as `ranks 0-3, old.data`. The caller frees it. */
char *nsp_parts_text(const struct nsp_joined *joined, const struct nsp_numbers *parts);
