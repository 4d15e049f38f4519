/* Who held the lock that a thread waited for, from other threads' calls with the same address. */
#pragma once

#include "query/explain/ledger.h"

enum nsp_lock_knowledge {
    NSP_LOCK_NONE,       /* The wait was in no call that takes a lock. */
    NSP_LOCK_NO_ADDRESS, /* That call's arguments were not recorded. */
    NSP_LOCK_NO_HOLDER,  /* No other thread was seen to release it. */
    NSP_LOCK_HOLDER,
};

struct nsp_lock {
    enum nsp_lock_knowledge knowledge;
    uint32_t function; /* That takes it. */
    uint64_t address;
    /* The thread that held it for the longest part of the wait, the function that released it and
     * that thread's longest call in that part. The last two may be NSP_NO_FUNCTION. */
    uint32_t thread, releaser, busy_function;
    uint64_t held_ns, busy_ns;
};

/* `wait` is a stretch in which a thread was blocked. It is looked for from `from_ns`, before the
 * call began. The trace's filter does not apply. */
struct nsp_error *nsp_find_lock(struct nsp_trace *trace, uint64_t from_ns, struct nsp_stretch wait,
                                struct nsp_lock *lock);

/* False if a wait in that function's own code, or in a segment's, cannot be for a lock. */
bool nsp_may_take_lock(struct nsp_trace *trace, uint32_t function);
