#pragma once

#include <string.h>

#include "base/map.h"

/* The same for two modules that count as one. Hosts may keep one binary in different folders. */
static inline uint64_t nsp_module_key(const char *path, const char *build_id)
{
    return nsp_map_key_with(nsp_map_key_of(*build_id ? basename(path) : path),
                            nsp_map_key_of(build_id));
}
