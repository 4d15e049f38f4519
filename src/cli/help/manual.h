/* The manual pages, which are each command's --help set in roff. */
#pragma once

#include "base/error.h"

/* Writes nanospan.1, and nanospan-COMMAND.1 for each command. */
struct nsp_error *nsp_manual_write(const char *folder);
