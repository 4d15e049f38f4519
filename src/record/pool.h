/* The recorder's side of the shared pool (runtime/layout.h). */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"
#include "runtime/layout.h"

/* How /proc/PID/maps starts the name of any version's pool. */
#define NSP_POOL_PREFIX "/memfd:nanospan"

struct nsp_pool {
    struct nsp_rt_pool *shared;
    int fd, segment; /* If the first is -1, the second is its System V id. */
    bool is_lossy;   /* Its threads never wait. */
    uint32_t owner;  /* The id that it holds for the recorder. */
    uint32_t most_blocks;
    uint32_t issued;    /* Blocks below this number are in circulation. */
    uint32_t held_back; /* No fewer than the blocks that streams hold back. */
    /* Offered together, since each offer takes a cache line from the threads. */
    uint64_t returned;
    uint32_t returned_word;
    uint64_t claimed[NSP_RT_BLOCKS / 64]; /* The blocks that streams have. */
    bool is_abandoned;                    /* Atomic. */
    /* Kept here, where no traced process can redirect it. */
    struct robust_list_head robust_head;
    struct robust_list robust_entry;
};

/* The pool serves until nsp_pool_abandon, or until the calling thread dies. It must not move. */
struct nsp_error *nsp_pool_init(struct nsp_pool *pool);
void nsp_pool_deinit(struct nsp_pool *pool);

/* That name in full, which differs if the runtime does. The caller frees it. */
char *nsp_pool_name(void);

/* Tells every traced process to stop recording and run on. */
void nsp_pool_abandon(struct nsp_pool *pool);

/* Puts fresh blocks into circulation until there are `count`, or all of them. */
void nsp_pool_issue(struct nsp_pool *pool, uint32_t count);

/* For the stream whose link names `block`. False if there is no such block, or a stream has it. */
bool nsp_pool_claim_block(struct nsp_pool *pool, uint64_t block);

/* False if a process had written over the word that names the recorder, which is then put right. */
bool nsp_pool_check_owner(struct nsp_pool *pool);

/* Clears the block's first `used` records for nsp_pool_feed to offer. */
void nsp_pool_return_block(struct nsp_pool *pool, uint32_t block, uint32_t used);
void nsp_pool_return_thread(struct nsp_pool *pool, uint32_t thread);

/* Offers the blocks that were returned, and wakes the threads that wait for one. */
void nsp_pool_feed(struct nsp_pool *pool);

/* Lets the threads of a lossy pool take blocks again. */
void nsp_pool_reopen(struct nsp_pool *pool);

struct nsp_thread_numbers NSP_VECTOR(uint32_t);

/* Empties one of the pool's sets of threads, and makes `threads` the list of what it held. */
void nsp_pool_take_threads(uint64_t *set, struct nsp_thread_numbers *threads);

/* Async-signal-safe. */
void nsp_bell_ring(uint32_t *bell);

/* Returns when *word is no longer `value`, after `microseconds`, or on a signal. */
void nsp_futex_wait(uint32_t *word, uint32_t value, long microseconds);
void nsp_futex_wake(uint32_t *word);
