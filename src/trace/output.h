/* Opens the place that a trace is written to. */
#pragma once

#include "base/error.h"

/* Creates a file that its owner alone can read, after renaming what was there to PATH.old. A
 * symbolic link is renamed too, not followed. Character devices and pipes are opened as they are.
 */
struct nsp_error *nsp_output_open(const char *path, int *fd);
