/* A process's /tmp/perf-PID.map, which may appear at any time, and is read while it grows. */
#pragma once

#include "jit/perf_map.h"
#include "record/generated/author.h"

/* A zeroed one has not been found. */
struct nsp_followed_map {
    struct nsp_perf_map reader; /* Its `map` is NULL until then, and is the caller's to destroy. */
    int fd;
    uint64_t offset;
    uint64_t read_ns, fed_ns; /* Of the last reading, and the time that its lines were given. */
    bool is_refused;
};

/* Looks for it, unless it has been found. */
void nsp_followed_map_open(struct nsp_followed_map *followed, struct nsp_author *author);

void nsp_followed_map_read(struct nsp_followed_map *followed, const struct nsp_author *author,
                           uint64_t now);

/* Warns of its faults. At most once. */
void nsp_followed_map_close(struct nsp_followed_map *followed, struct nsp_author *author);
