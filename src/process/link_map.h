/* The dynamic loader's list of what it has loaded, which <link.h> lays out for debuggers. */
#pragma once

#include "process/procfs.h"

struct nsp_load_order NSP_VECTOR(const struct nsp_mapping *);

/* Appends one of `maps` for each library, in the order that the loader searches them. `debug_slot`
 * is the address of the executable's DT_DEBUG value. Appends none while the list is changing. */
void nsp_link_map_read(int memory, uint64_t debug_slot, const struct nsp_maps *maps,
                       struct nsp_load_order *libraries);

/* Moves `*last` on to the end of the list, from the entry at that address, or if it is 0, from the
 * start. Returns an address in the highest file that came after that entry, or else 0. */
uint64_t nsp_link_map_follow(int memory, uint64_t debug_slot, uint64_t *last);

/* Whether the loader is adding or removing files, and so will give notice again. */
bool nsp_link_map_is_changing(int memory, uint64_t debug_slot);
