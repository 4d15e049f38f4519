/* Translates one address space's code into its cache (runtime/cache_layout.h), as its threads ask.
 * Not thread-safe. */
#pragma once

#include <sys/types.h>

#include "process/procfs.h"
#include "runtime/cache_layout.h"

/* What the sink knows of a code object. */
struct nsp_code_origin {
    uint32_t number;
    uint32_t file; /* These two are the sink's own. */
    uint64_t bias;
    uint64_t loader_hook; /* The address at which the recorder must hear of libraries, or 0. */
};

/* Told what a reader of the logs will need. Each returns the number that it gave. */
struct nsp_code_sink {
    /* The code from `start` to `end` of the mapping, through which thread `tid` can be read. */
    struct nsp_code_origin (*add_object)(void *context, pid_t tid,
                                         const struct nsp_mapping *mapping, uint64_t start,
                                         uint64_t end);
    uint32_t (*add_place)(void *context, uint32_t object, uint64_t address);
    void (*add_bytes)(void *context, uint32_t object, uint64_t address, const uint8_t *bytes,
                      size_t size);
    /* Takes the recorder's own hooks out of bytes that were read from the process. */
    void (*unpatch)(void *context, const struct nsp_code_origin *origin, uint64_t address,
                    uint8_t *bytes, size_t size);
    void *context;
};

/* Gives a process that is stopped at its exec the runtime, in `cache`: zeroed memory of its own,
 * aligned as struct nsp_cache is. Sets the `*rip` and `*gs_base` that it is to go on with, and for
 * which rax holds its old rip and rcx NSP_VISIT_START. */
struct nsp_error *nsp_cache_install(int memory, uint64_t cache, uint64_t pool, uint64_t *rip,
                                    uint64_t *gs_base);

/* After that: has only the calls that enter by a hook run translated. `settings` is the address of
 * the process's struct nsp_rt_settings. */
struct nsp_error *nsp_cache_make_partial(int memory, uint64_t cache, uint64_t settings);

struct nsp_space;

/* Names the contents of a cache, as of the last answer in it. A fork has its parent's. 0 if it is
 * empty. */
uint64_t nsp_cache_read_stamp(int memory, uint64_t cache);
uint64_t nsp_space_stamp(const struct nsp_space *space);

/* For a cache with the same stamp, or with -1 for `memory`, only to be copied in turn. Takes
 * `memory`. */
struct nsp_space *nsp_space_copy(const struct nsp_space *space, int memory);

/* For a cache of which nothing is known. Takes `memory`. */
struct nsp_space *nsp_space_create(int memory, uint64_t cache, bool is_partial,
                                   struct nsp_code_sink sink);

/* Accepts NULL. */
void nsp_space_destroy(struct nsp_space *space);

/* False once its process has ended, or run another program. */
bool nsp_space_exists(const struct nsp_space *space);

/* Answers the request in the cache, for which thread `tid` waits, and gives it a new stamp. If
 * the process has forked, first sets `*as_forked` to a copy. */
struct nsp_error *nsp_space_serve(struct nsp_space *space, pid_t tid, uint64_t stamp,
                                  struct nsp_space **as_forked);
