/* Unwinds and names code that no ELF file describes. The resolver calls it on one thread, in time
 * order, and it may use the sample writer in any call. */
#pragma once

#include "machine/machine.h"
#include "machine/perf_samples.h"
#include "unwind/cursor.h"

struct nsp_stack_frame {
    uint32_t frame; /* The writer's; or 0, to have `address` located. */
    bool is_return;
    uint64_t address;     /* As it was in the instruction pointer. */
    bool replaces_callee; /* The frame before it is left out of the stack. */
};

struct nsp_stack_frames NSP_VECTOR(struct nsp_stack_frame); /* Innermost first. */

/* Any function may be NULL. */
struct nsp_code_source {
    void *context;
    /* The machine has just changed so. A process that is being recorded is normally still there. */
    void (*changed)(void *context, const struct nsp_change *change);
    /* Comes before each batch of samples, and after the last. Every sample from before `ns` has
     * been unwound. */
    void (*catch_up)(void *context, uint64_t ns);
    /* May move a cursor that is not at a return address to an equivalent place, in any code. */
    void (*adjust)(void *context, const struct nsp_raw_sample *sample,
                   struct nsp_unwind_cursor *cursor);
    /* For code with no unwind rules, in a file or not: moves the cursor to the caller. `frames`
     * ends with the frame that it is at, which may be replaced by any number of others. After
     * NSP_STEP_UNKNOWN, which changes nothing, comes the next source, and then the frame pointer.
     * A step that is stuck because the stack's copy was short may be repeated with more of it. */
    enum nsp_unwound (*step)(void *context, const struct nsp_raw_sample *sample,
                             struct nsp_unwind_cursor *cursor, struct nsp_stack_frames *frames);
    /* The writer's frame for an address outside all ELF files, or 0. */
    uint32_t (*locate)(void *context, uint32_t pid, uint64_t ns, uint64_t address, bool is_return);
    /* The last call, when the writer has every sample. */
    void (*finish)(void *context);
};
