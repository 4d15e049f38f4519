/* The hash map: from any 64-bit key to a nonzero 64-bit value. A zeroed one is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct nsp_map_entry {
    uint64_t key;
    uint64_t value; /* 0 marks a free entry. */
};

struct nsp_map {
    struct nsp_map_entry *entries; /* `capacity` of them. */
    size_t count, capacity;        /* The capacity is 0 or a power of two. */
};

static inline size_t nsp_map_home(const struct nsp_map *map, uint64_t key)
{
    return (size_t)((key ^ key >> 29) * 0x9e3779b97f4a7c15U >> 32) & (map->capacity - 1);
}

/* 0 if `key` is absent. */
static inline uint64_t nsp_map_get(const struct nsp_map *map, uint64_t key)
{
    if (!map->count)
        return 0;
    size_t at = nsp_map_home(map, key);
    while (map->entries[at].key != key && map->entries[at].value)
        at = (at + 1) & (map->capacity - 1);
    return map->entries[at].value;
}

/* For maps whose values are pointers. */
static inline void *nsp_map_get_pointer(const struct nsp_map *map, uint64_t key)
{
    return (void *)(uintptr_t)nsp_map_get(map, key);
}

/* The first pair at or after entries[at], or NULL. */
static inline struct nsp_map_entry *nsp_map_entry_from(const struct nsp_map *map, size_t at)
{
    while (at < map->capacity && !map->entries[at].value)
        at++;
    return at < map->capacity ? &map->entries[at] : NULL;
}

/* Declares `entry` as a pointer to each pair in turn. No key may come or go meanwhile. */
#define NSP_EACH_ENTRY(entry, map)                                                                 \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                               \
    for (struct nsp_map_entry *entry = nsp_map_entry_from(map, 0); (entry);                        \
         (entry) = nsp_map_entry_from(map, (size_t)((entry) - (map)->entries) + 1))

static inline void *nsp_entry_pointer(const struct nsp_map_entry *entry)
{
    return (void *)(uintptr_t)entry->value;
}

/* A hash of `text`, wide enough to stand for it. */
uint64_t nsp_map_key_of(const char *text);

/* A hash of the key so far and one more number, wide enough to stand for them. */
static inline uint64_t nsp_map_key_with(uint64_t key, uint64_t more)
{
    key = (key * 0xbf58476d1ce4e5b9U ^ more) * 0x9e3779b97f4a7c15U;
    return key ^ key >> 32;
}

void nsp_map_put(struct nsp_map *map, uint64_t key, uint64_t value);
void nsp_map_remove(struct nsp_map *map, uint64_t key);

/* Gives a plain copy of a map its own entries. */
void nsp_map_unshare(struct nsp_map *map);

/* Each leaves the map empty. The second is for values that are allocated. */
void nsp_map_deinit(struct nsp_map *map);
void nsp_map_free_values(struct nsp_map *map);
