/* Where the parts of a trace lie: in a folder of `rank-N` files, or one after another in a merged
 * file. Each part is a whole trace of its own. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "trace/file.h"

#define NSP_RANK_PREFIX "rank-"

/* Owns the strings. A zeroed one is empty. */
struct nsp_trace_places NSP_VECTOR(struct nsp_trace_place);

/* Appends the parts of the trace at `path`, which is its own one part if it is an ordinary file.
 * Sets *is_joined, unless NULL, if it is not. */
struct nsp_error *nsp_trace_places_add(struct nsp_trace_places *places, const char *path,
                                       bool *is_joined);
void nsp_trace_places_deinit(struct nsp_trace_places *places);

/* N, if the last component of `name` is `rank-N`; else -1. */
int64_t nsp_rank_of_name(const char *name);

/* Whether `file` is the trace at `path`, or holds a part of it. */
bool nsp_trace_includes(const char *path, const struct stat *file);

/* Writes a merged file. Write errors stay in the stream, and end it early. */
struct nsp_error *nsp_trace_places_merge(const struct nsp_trace_places *places, FILE *stream,
                                         struct nsp_progress *progress, uint64_t *size);
