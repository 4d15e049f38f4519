/* Foresees that Perfetto's UI will run out of memory on an export, and finds a filter that helps.
 */
#pragma once

#include "export/export.h"

struct nsp_size_watch {
    const struct nsp_export *export;
    uint64_t expected_slices; /* 0 if only reading the timeline can tell. */
    uint64_t next_check;      /* The bytes of output at which to check again. */
};

/* Borrows `export`. */
struct nsp_size_watch nsp_size_watch_of(const struct nsp_export *export);

/* Takes what has been written so far. Warns at most once. */
void nsp_size_watch_check(struct nsp_size_watch *watch, uint64_t bytes, uint64_t slices);
