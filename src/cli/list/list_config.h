/* `list --probes --config`: a file for `record --config` that turns a program's probes on. */
#pragma once

#include "binary/probes.h"

/* To standard output. */
void nsp_list_print_config(const char *binary, const struct nsp_probes *probes);
