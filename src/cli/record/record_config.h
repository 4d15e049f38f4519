/* `record --config`: an INI file whose names are the long options. */
#pragma once

#include "base/vector.h"
#include "cli/command.h"

#define NSP_CONFIG_SECTION "record"

/* Gives each line to `syntax->take`, as if it stood on the command line. The values live on in
 * `values`. An error names the file and line. */
struct nsp_error *nsp_config_read(const char *path, const struct nsp_syntax *syntax, void *settings,
                                  struct nsp_strings *values);
