/* `nanospan list --probes` */
#pragma once

#include "base/error.h"

struct nsp_error *nsp_list_probes(const char *binary, bool as_config, bool as_json);
