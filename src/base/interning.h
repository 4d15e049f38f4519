/* Keeps one copy of each string in a map, so that equal strings have equal addresses.
 * nsp_map_free_values frees them. */
#pragma once

#include "base/map.h"
#include "base/memory.h"

/* NULL for NULL. */
static inline const char *nsp_intern(struct nsp_map *strings, const char *text)
{
    if (!text)
        return NULL;
    uint64_t key = nsp_map_key_of(text);
    char *kept = nsp_map_get_pointer(strings, key);
    if (!kept)
        nsp_map_put(strings, key, (uintptr_t)(kept = nsp_strdup(text)));
    return kept;
}
