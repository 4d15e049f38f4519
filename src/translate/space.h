/* Translates one address space's code into its cache (runtime/cache_layout.h), as its threads ask.
 * Not thread-safe. */
#pragma once

#include <sys/types.h>

#include "process/procfs.h"
#include "runtime/cache_layout.h"

/* Told what a reader of the logs will need. Each returns the number that it gave. */
struct nsp_code_sink {
    /* The code from `start` to `end` of the mapping, through which thread `tid` can be read. */
    uint32_t (*add_object)(void *context, pid_t tid, const struct nsp_mapping *mapping,
                           uint64_t start, uint64_t end);
    uint32_t (*add_place)(void *context, uint32_t object, uint64_t address);
    void (*add_bytes)(void *context, uint32_t object, uint64_t address, const uint8_t *bytes,
                      size_t size);
    void *context;
};

/* Gives a process that is stopped at its exec the runtime, in `cache`: zeroed memory of its own,
 * aligned as struct nsp_cache is. Sets the `*rip` and `*gs_base` that it is to go on with, and for
 * which rax holds its old rip and rcx NSP_VISIT_START. */
struct nsp_error *nsp_cache_install(int memory, uint64_t cache, uint64_t pool, uint64_t *rip,
                                    uint64_t *gs_base);

struct nsp_space;

/* For a cache that is empty. Takes `memory`. */
struct nsp_space *nsp_space_create(int memory, uint64_t cache, struct nsp_code_sink sink);

/* Accepts NULL. */
void nsp_space_destroy(struct nsp_space *space);

/* False once its process has ended, or run another program. */
bool nsp_space_exists(const struct nsp_space *space);

/* Answers the request in the cache, for which thread `tid` waits. */
struct nsp_error *nsp_space_serve(struct nsp_space *space, pid_t tid);
