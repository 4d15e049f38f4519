/* The lines of source files, which a trace names but does not hold. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "cli/output/terminal.h"

/* Set the first two, and zero the rest. */
struct nsp_source_texts {
    int64_t recorded_unix_ns;
    const char *folder; /* Tried first, with ever shorter ends of each path; may be NULL. */

    struct nsp_map files;
    struct nsp_strings missing, changed; /* Their paths. */
};

/* With tabs expanded; NULL if there is no such line. `path` may be NULL. It dies with
 * `texts`. */
const char *nsp_source_text(struct nsp_source_texts *texts, const char *path, uint32_t line);

/* Names the files that have changed since the recording, and if asked those that were not found. */
void nsp_source_texts_warn(const struct nsp_source_texts *texts,
                           const struct nsp_terminal *terminal, bool of_missing);

void nsp_source_texts_deinit(struct nsp_source_texts *texts);
