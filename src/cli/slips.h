/* What someone probably meant, who typed another tool's word or put a name in the wrong place. */
#pragma once

#include "base/error.h"

/* The command line that does what `word` does in other tools, or NULL. */
const char *nsp_slip_of_command(const char *word);

/* What to do with the file at `path`, if it is of a kind that another command takes; or NULL. The
 * caller frees it. */
char *nsp_slip_of_file(const char *path);

/* For an option whose value must be a folder. */
struct nsp_error *nsp_require_folder(const char *path);
