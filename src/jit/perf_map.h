/* Reads perf-PID.map, whose lines are "START SIZE name", into a map of generated code. */
#pragma once

#include "base/bytes.h"
#include "jit/map.h"

/* A zeroed one with a `map` is at the start of its file. */
struct nsp_perf_map {
    struct nsp_jit_map *map;
    struct nsp_bytes unfinished; /* A line whose end has yet to come. */
    size_t lines, bad_lines, first_bad_line;
    bool has_stopped; /* At a line that is too long to be one. It takes no more. */
};

/* Takes the file's next bytes. Its lines have no times: `ns` is when these may have been written,
 * at the earliest. */
void nsp_perf_map_feed(struct nsp_perf_map *reader, const uint8_t *bytes, size_t size, uint64_t ns);

/* Reads a last line that has no end, and frees what the reader holds. Returns what was wrong with
 * the file, for the caller to free, or NULL. */
char *nsp_perf_map_finish(struct nsp_perf_map *reader, uint64_t ns);
