/* Which flags code depends on. Thread-safe. */
#pragma once

#include "x86/listing.h"

/* Whether an `inc` just before these instructions would go unnoticed: they overwrite each flag that
 * it changes before they read one, and before control goes elsewhere. */
bool nsp_lines_allow_inc(const struct nsp_line *lines, size_t count);

/* The same for any arithmetic, which changes the carry too. */
bool nsp_lines_overwrite_flags(const struct nsp_line *lines, size_t count);
