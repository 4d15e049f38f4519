#include "process/link_map.h"

#include <link.h>

#include "process/memory.h"

static bool fetch(int memory, uint64_t address, void *data, size_t size)
{
    struct nsp_error *err = nsp_memory_read(memory, address, data, size);
    nsp_error_destroy(err);
    return !err;
}

static bool fetch_debug(int memory, uint64_t debug_slot, struct r_debug *debug)
{
    uint64_t address = 0;
    return fetch(memory, debug_slot, &address, sizeof address) &&
           fetch(memory, address, debug, sizeof *debug);
}

bool nsp_link_map_is_changing(int memory, uint64_t debug_slot)
{
    struct r_debug debug;
    return fetch_debug(memory, debug_slot, &debug) && debug.r_state != RT_CONSISTENT;
}

uint64_t nsp_link_map_follow(int memory, uint64_t debug_slot, uint64_t *last)
{
    enum {
        LONGEST = 1 << 20 /* Or it has been scribbled on. */
    };
    struct r_debug debug;
    struct link_map entry;
    uint64_t known = *last, at = known, highest = 0;
    if (!at && fetch_debug(memory, debug_slot, &debug))
        at = (uintptr_t)debug.r_map;
    *last = 0;
    for (size_t count = 0; count < LONGEST && fetch(memory, at, &entry, sizeof entry); count++) {
        if (count && known)
            highest = NSP_MAX(highest, (uintptr_t)entry.l_ld);
        if (!entry.l_next) {
            *last = at;
            return highest;
        }
        at = (uintptr_t)entry.l_next;
    }
    return 0;
}

void nsp_link_map_read(int memory, uint64_t debug_slot, const struct nsp_maps *maps,
                       struct nsp_load_order *libraries)
{
    struct r_debug debug;
    struct link_map entry;
    if (!fetch_debug(memory, debug_slot, &debug) || debug.r_state != RT_CONSISTENT ||
        !fetch(memory, (uintptr_t)debug.r_map, &entry, sizeof entry)) /* The executable's own. */
        return;
    /* Each has a mapping, so a list that is longer has been scribbled on. */
    for (size_t left = maps->count;
         left && fetch(memory, (uintptr_t)entry.l_next, &entry, sizeof entry); left--) {
        uint64_t dynamic = (uintptr_t)entry.l_ld;
        const struct nsp_mapping *mapping =
            &maps->items[nsp_last_at_most(maps->items, maps->count, sizeof *maps->items, dynamic)];
        if (mapping->inode && dynamic >= mapping->start && dynamic < mapping->end)
            NSP_PUSH(libraries, mapping);
    }
}
