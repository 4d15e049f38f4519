#include "base/map.h"

#include <xxhash.h>

#include <assert.h>

#include "base/memory.h"

static struct nsp_map_entry *find(const struct nsp_map *map, uint64_t key)
{
    size_t at = nsp_map_home(map, key);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static void grow(struct nsp_map *map)
{
    struct nsp_map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 8;
    map->entries = nsp_alloc(map->capacity, sizeof *map->entries);
    NSP_EACH_ENTRY (entry, &old)
        *find(map, entry->key) = *entry;
    free(old.entries);
}

void nsp_map_put(struct nsp_map *map, uint64_t key, uint64_t value)
{
    assert(value);
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct nsp_map_entry *entry = find(map, key);
    map->count += !entry->value;
    *entry = (struct nsp_map_entry){key, value};
}

void nsp_map_remove(struct nsp_map *map, uint64_t key)
{
    if (!nsp_map_get(map, key))
        return;
    size_t mask = map->capacity - 1;
    size_t gap = (size_t)(find(map, key) - map->entries);
    /* Pull back each later entry that the gap would cut off from its home. */
    for (size_t at = (gap + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        if (((at - nsp_map_home(map, map->entries[at].key)) & mask) >= ((at - gap) & mask)) {
            map->entries[gap] = map->entries[at];
            gap = at;
        }
    }
    map->entries[gap] = (struct nsp_map_entry){0};
    map->count--;
}

void nsp_map_unshare(struct nsp_map *map)
{
    map->entries = nsp_duplicate(map->entries, map->capacity * sizeof *map->entries);
}

void nsp_map_deinit(struct nsp_map *map)
{
    free(map->entries);
    *map = (struct nsp_map){0};
}

uint64_t nsp_map_key_of(const char *text)
{
    return XXH3_64bits(text, strlen(text));
}

void nsp_map_free_values(struct nsp_map *map)
{
    NSP_EACH_ENTRY (entry, map)
        free(nsp_entry_pointer(entry));
    nsp_map_deinit(map);
}
