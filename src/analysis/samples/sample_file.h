/* Reads the samples of one file, which may be a part of a joined trace. */
#pragma once

#include "analysis/joined/joined.h"
#include "analysis/samples/sample_names.h"
#include "analysis/samples/sample_set.h"

struct nsp_sample_source {
    struct nsp_summary *own;     /* The file's, with its index loaded. */
    const struct nsp_part *part; /* NULL unless it is one. */
    bool with_times;
};

/* Fills the empty `set`, in terms of `summary`, whose catalog is that of `names`. */
void nsp_sample_file_read(struct nsp_sample_set *set, struct nsp_sample_source source,
                          struct nsp_summary *summary, struct nsp_sample_names *names);
