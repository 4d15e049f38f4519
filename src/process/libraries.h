/* The libraries that a file would load. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/* Appends their real paths, as the system's own loader finds them with our environment. That maps
 * the files and runs none of their code. Those that it does not find are left out. */
struct nsp_error *nsp_libraries_find(const char *path, struct nsp_strings *libraries);
