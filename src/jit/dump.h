/* Reads a jitdump into a map of generated code, in pieces of any size, so that it can follow a file
 * as it grows. The format is in Linux's tools/perf/Documentation/jitdump-specification.txt. */
#pragma once

#include "jit/map.h"

/* How a dump's timestamps become the map's times. The caller may improve it between pieces. */
struct nsp_jit_clock {
    bool is_monotonic;  /* The map's times are on the writer's CLOCK_MONOTONIC, */
    int64_t ahead_ns;   /* which is this far ahead of them. */
    uint64_t ticks, ns; /* The TSC and the map's time at one instant; zeros if none is known. */
    double ns_per_tick;
    uint64_t begun_ns; /* When the dump was begun. It places timestamps that nothing above does. */
};

struct nsp_jitdump;

/* Borrows both. */
struct nsp_jitdump *nsp_jitdump_create(struct nsp_jit_map *map, const struct nsp_jit_clock *clock);
/* Accepts NULL. */
void nsp_jitdump_destroy(struct nsp_jitdump *dump);

/* Takes the file's next bytes. */
void nsp_jitdump_feed(struct nsp_jitdump *dump, const uint8_t *bytes, size_t size);

/* At damage that it cannot pass, so it takes no more. */
bool nsp_jitdump_has_stopped(const struct nsp_jitdump *dump);

/* Whether some times had to be placed by `begun_ns`, and may thus be a few milliseconds out. */
bool nsp_jitdump_times_are_estimated(const struct nsp_jitdump *dump);

/* Whether its writer is known to record code before that runs. */
bool nsp_jitdump_is_prompt(const struct nsp_jitdump *dump);

/* What is wrong with it, for the caller to free; NULL if nothing is. */
char *nsp_jitdump_fault(const struct nsp_jitdump *dump, bool file_ends_here);

/* V8 says nothing of inlining, which has to be worked out from the rest of the dump. So call this
 * for the code that matters, once all has been read. It does nothing to other code, or twice. */
void nsp_jitdump_find_inlining(struct nsp_jitdump *dump, const struct nsp_jit_code *code);
