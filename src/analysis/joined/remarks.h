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

enum nsp_remarking {
    NSP_ALWAYS_NAME_PARTS = 1, /* Otherwise a remark that is about every part stands alone. */
    /* Past a few remarks that are each about one part, one more names the parts of the rest. */
    NSP_KEEP_REMARKS_FEW = 2,
};

/* Appends each to `out`, after the names of its parts, and leaves `remarks` empty. `flags` are of
 * enum nsp_remarking. */
void nsp_remarks_finish(struct nsp_remarks *remarks, const struct nsp_joined *joined,
                        unsigned flags, struct nsp_strings *out);

/* Such as `old.data, ranks 0-3`. The caller frees it. */
char *nsp_parts_text(const struct nsp_joined *joined, const struct nsp_numbers *parts);
