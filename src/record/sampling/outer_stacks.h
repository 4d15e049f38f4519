/* Completes a stack that is deeper than its sample's copy, from the running thread's memory.
 *
 * That is read some milliseconds off. It is used only if the outermost return addresses of the
 * copy are still in their places, which makes it likely, but not sure, that those above are too. */
#pragma once

#include "base/bytes.h"
#include "unwind/cursor.h"

enum {
    NSP_WITNESSES = 4
};

/* The stack pointers of the latest frames that were found. A zeroed one has none. */
struct nsp_witnesses {
    uint64_t stack_pointers[NSP_WITNESSES];
    size_t count;
};

static inline void nsp_witnesses_add(struct nsp_witnesses *witnesses, uint64_t stack_pointer)
{
    witnesses->stack_pointers[witnesses->count++ % NSP_WITNESSES] = stack_pointer;
}

/* One thread's. A zeroed one is empty. */
struct nsp_outer_stack {
    struct nsp_stack_snapshot {
        uint64_t start, round;
        struct nsp_bytes bytes;
        bool is_whole; /* The memory ends there. */
        bool has_served, has_failed;
    } latest, earlier; /* The second has served. */
};

/* Replaces `copy` with a reading that agrees with it and reaches further, if there is one. Memory
 * is read anew once in each `round`. */
bool nsp_outer_stack_extend(struct nsp_outer_stack *outer, uint32_t tid, uint64_t round,
                            const struct nsp_witnesses *witnesses, struct nsp_stack_copy *copy);

/* Says whether the reading that `copy` has become led to the stack's root. Returns whether another
 * try might do better. */
bool nsp_outer_stack_judge(struct nsp_outer_stack *outer, const struct nsp_stack_copy *copy,
                           bool has_served);

void nsp_outer_stack_deinit(struct nsp_outer_stack *outer);

/* Returns how many bytes could be read: they end with the stack's mapping, or later. */
size_t nsp_stack_read(uint32_t tid, uint64_t address, void *bytes, size_t size);
