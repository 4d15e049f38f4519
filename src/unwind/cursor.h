/* A thread's registers in one of its frames, and the copy of its stack. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "binary/eh_registers.h"

struct nsp_stack_copy {
    uint64_t start; /* The address of its first byte. */
    const uint8_t *bytes;
    size_t size;
    bool was_short; /* Something beyond its end has been asked for. */
};

struct nsp_unwind_cursor {
    uint64_t registers[NSP_DWARF_REGISTERS];
    uint32_t known; /* A bit for each of them. */
    bool is_return; /* The instruction pointer is a return address, so it lies after its call. */
    struct nsp_stack_copy *stack;
};

enum nsp_unwound {
    NSP_STEP_DONE,    /* The cursor is at the caller. */
    NSP_STEP_ROOT,    /* There is no caller. */
    NSP_STEP_STUCK,   /* There is one, but it cannot be found. */
    NSP_STEP_UNKNOWN, /* Nothing is known of this code, and the cursor is as it was. */
};

static inline bool nsp_unwind_read(const struct nsp_unwind_cursor *cursor, uint64_t address,
                                   uint64_t *word)
{
    struct nsp_stack_copy *stack = cursor->stack;
    uint64_t offset = address - stack->start;
    if (stack->size < sizeof *word || offset > stack->size - sizeof *word) {
        stack->was_short |= address >= stack->start;
        return false;
    }
    memcpy(word, stack->bytes + offset, sizeof *word);
    return true;
}

static inline bool nsp_unwind_knows(const struct nsp_unwind_cursor *cursor, unsigned number)
{
    return number < NSP_DWARF_REGISTERS && cursor->known >> number & 1;
}

static inline void nsp_unwind_set(struct nsp_unwind_cursor *cursor, unsigned number, uint64_t value)
{
    cursor->registers[number] = value;
    cursor->known |= 1U << number;
}

/* An address within the instruction that the frame is at. */
static inline uint64_t nsp_unwind_address(const struct nsp_unwind_cursor *cursor)
{
    return cursor->registers[NSP_DWARF_RIP] - cursor->is_return;
}

/* Steps by the chain of frame pointers, as if the frame were fully set up. */
enum nsp_unwound nsp_unwind_by_frame_pointer(struct nsp_unwind_cursor *cursor);

/* Steps out of a frame whose return address lies `depth` bytes above the stack pointer, and which
 * has changed no register that its caller keeps. */
enum nsp_unwound nsp_unwind_by_depth(struct nsp_unwind_cursor *cursor, uint64_t depth);
