/* The lock under which samples are written, to be let go during slow work that does not need it. */
#pragma once

/* Zeroed if no other thread shares the recording. */
struct nsp_writer_lock {
    void (*release)(void *context);
    void (*take)(void *context);
    void *context;
};

static inline void nsp_writer_lock_release(const struct nsp_writer_lock *lock)
{
    if (lock->release)
        lock->release(lock->context);
}

static inline void nsp_writer_lock_take(const struct nsp_writer_lock *lock)
{
    if (lock->take)
        lock->take(lock->context);
}
