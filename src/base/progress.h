/* How far some long work has come, for another thread to show. */
#pragma once

#include <stdint.h>

/* The fields are atomic. The functions accept NULL. */
struct nsp_progress {
    uint64_t done, total;
};

static inline void nsp_progress_begin(struct nsp_progress *progress, uint64_t total)
{
    if (!progress)
        return;
    __atomic_store_n(&progress->done, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&progress->total, total, __ATOMIC_RELAXED);
}

static inline void nsp_progress_add(struct nsp_progress *progress, uint64_t done)
{
    if (progress)
        __atomic_fetch_add(&progress->done, done, __ATOMIC_RELAXED);
}
