/* Tells what a file is by its first bytes. */
#pragma once

#include <stdbool.h>

/* False unless `path` leads to a regular file that can be read. */
bool nsp_file_starts_with(const char *path, const char *magic);

bool nsp_is_trace_file(const char *path);
