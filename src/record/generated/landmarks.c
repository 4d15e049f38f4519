#include "record/generated/landmarks.h"

#include "jit/python_table.h"

#define SEVENTH_ARGUMENT 16 /* Above the stub's saved rbp and its return address. */

static bool read_landmark(const struct nsp_unwind_cursor *cursor,
                          struct nsp_python_landmark *landmark)
{
    uint64_t at = 0;
    return nsp_unwind_read(cursor, cursor->registers[NSP_DWARF_RSP] + SEVENTH_ARGUMENT, &at) &&
           nsp_unwind_read(cursor, at + offsetof(struct nsp_python_landmark, stack_end),
                           &landmark->stack_end) &&
           nsp_unwind_read(cursor, at + offsetof(struct nsp_python_landmark, stubs),
                           &landmark->stubs) &&
           nsp_unwind_read(cursor, at + offsetof(struct nsp_python_landmark, count),
                           &landmark->count);
}

/* Out of the stub, and out of the adapter's function that called it. */
static enum nsp_unwound step_over(struct nsp_unwind_cursor *cursor)
{
    nsp_unwind_set(cursor, NSP_DWARF_RBP, cursor->registers[NSP_DWARF_RSP]);
    enum nsp_unwound step = nsp_unwind_by_frame_pointer(cursor);
    return step == NSP_STEP_DONE ? nsp_unwind_by_frame_pointer(cursor) : step;
}

enum nsp_unwound nsp_landmark_step(struct nsp_jit_hit hit, struct nsp_unwind_cursor *cursor,
                                   struct nsp_stack_frames *frames)
{
    if (!cursor->is_return || hit.code->kind != NSP_JIT_PYTHON ||
        strcmp(hit.code->function.name, NSP_PYTHON_LANDMARK) != 0)
        return NSP_STEP_UNKNOWN;
    const struct nsp_stack_frame own = frames->items[--frames->count];
    struct nsp_python_landmark landmark;
    if (!read_landmark(cursor, &landmark))
        return NSP_STEP_STUCK;
    if (landmark.stack_end <= cursor->stack->start + cursor->stack->size)
        return step_over(cursor);
    for (uint64_t i = landmark.count, word = 0; i--;) {
        if (!nsp_unwind_read(cursor, landmark.stubs + i * sizeof(uint32_t), &word))
            return NSP_STEP_STUCK;
        NSP_PUSH(frames, {.is_return = true, .address = own.address + (uint32_t)word});
    }
    NSP_PUSH(frames, own);
    return NSP_STEP_ROOT;
}
