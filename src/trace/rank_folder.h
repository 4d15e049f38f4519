/* The folder into which the ranks of a job write their traces. Their recorders may be on many hosts
 * and start at any time, so they agree through the file system alone, with no locks. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Makes `path` that job's folder. The first rank to come moves what was there to PATH.old, and the
 * others wait for that. */
struct nsp_error *nsp_rank_folder_join(const char *path, const char *job, bool *is_first);

/* Moves the traces in such a folder to PATH.old, and removes it. Does nothing to another path. */
struct nsp_error *nsp_rank_folder_set_aside(const char *path);

/* Frees a name that ends in .old, by removing a trace, a link, or such a folder with its traces.
 * Fails at a file that holds something else. */
struct nsp_error *nsp_old_trace_remove(const char *path);
