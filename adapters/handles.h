/* Things by their handles. One handle may have several, the newest first. Not thread-safe. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

/* The first member of each. */
struct handled {
    struct handled *next;
    uint64_t handle;
};

/* A zeroed one is empty. */
struct handles {
    struct handled **buckets, *only; /* The latter serves until there are any. */
    size_t count, mask;
};

#define HANDLE(handle) ((uint64_t)(uintptr_t)(handle))

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U + 1;
    return (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9U;
}

static inline struct handled **handles_bucket(struct handles *table, uint64_t handle)
{
    return table->mask ? &table->buckets[handle * 0x9e3779b97f4a7c15U >> 32 & table->mask]
                       : &table->only;
}

/* From the link `at` on: the link to the next with that handle, or else to NULL. */
static inline struct handled **handles_next(struct handled **at, uint64_t handle)
{
    while (*at && (*at)->handle != handle)
        at = &(*at)->next;
    return at;
}

static inline struct handled **handles_find(struct handles *table, uint64_t handle)
{
    return handles_next(handles_bucket(table, handle), handle);
}

static inline void handles_remove(struct handles *table, struct handled **at)
{
    *at = (*at)->next;
    table->count--;
}

void handles_add(struct handles *table, struct handled *item);
