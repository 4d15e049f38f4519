/* --auto: chooses the functions that are next to a runtime. */
#pragma once

#include "record/target.h"

/* Whether the library calls a runtime, and is no part of one. */
bool nsp_auto_selects_library(const struct nsp_target *target, const struct nsp_mapping *mapping);

/* Sets the flag of each function that is chosen. */
void nsp_auto_choose(const struct nsp_record_options *options,
                     const struct nsp_functions *functions, const struct nsp_flow_map *flow,
                     bool *chosen);
